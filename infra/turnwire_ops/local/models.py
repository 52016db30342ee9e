"""The models that `local:` names: fetched once, kept in the cache, and served by Ollama or vLLM.

with LocalModel(ModelConfig(local="smollm2"), log=Path("ollama.log")) as model:
    model.config  # has api, url, name, dialect and context_tokens
"""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from turnwire.errors import SetupError
from turnwire_ops.local.cache import cache_folder, filling
from turnwire_ops.local.ollama import DEFAULT_CONTEXT_TOKENS, Ollama
from turnwire_ops.local.vllm import Vllm
from turnwire_ops.terminal import err
from turnwire_schemas.base import JsonObject
from turnwire_schemas.config import DialectName, ModelConfig

GB = 10**9


@dataclass(frozen=True, slots=True)
class Recipe:
    """How to make an Ollama model from its publisher's own weights."""

    repository: str
    dialect: DialectName
    download_gb: float
    caveat: str = ""

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2].lower()

    @property
    def peak_gb(self) -> float:
        """The weights, their conversion, and the quantised result."""
        return 2.4 * self.download_gb


_NEVER_RUN = "Turnwire's authors have never run this model. `smollm2` is the tested one."

RECIPES = {
    "smollm2": Recipe("HuggingFaceTB/SmolLM2-1.7B-Instruct", "smollm2", 3.4),
    "lfm2.5": Recipe("LiquidAI/LFM2.5-1.2B-Instruct", "lfm2.5", 2.4, _NEVER_RUN),
}
"""Any other name is pulled from Ollama's library."""


class LocalModel:
    """Fetches the model if the cache lacks it, and serves it while it is entered."""

    def __init__(self, model: ModelConfig, *, log: Path) -> None:
        assert model.local
        self._wanted = model
        recipe = RECIPES.get(model.local)
        self._dialect = recipe and recipe.dialect
        self._served: JsonObject
        self.server: Ollama | Vllm
        if model.engine == "vllm":
            name = recipe.repository if recipe else model.local
            window = [f"--max-model-len={model.context_tokens}"] if model.context_tokens else []
            self.server = Vllm(name, [*window, *model.engine_args], log=log)
            self._served = {"api": "openai", "name": name}
        else:
            tokens = model.context_tokens or DEFAULT_CONTEXT_TOKENS
            self.server = Ollama(_store(model.local, recipe), log=log, context_tokens=tokens)
            name = recipe.name if recipe else model.local
            self._served = {"api": "ollama", "name": name, "context_tokens": tokens}
        self.config = self.resolve(model)

    def serves(self, model: ModelConfig) -> bool:
        """Whether `model` differs from this one only in what the server does not care about."""
        fields = {"local", "engine", "engine_args", "context_tokens"}
        return model.model_dump(include=fields) == self._wanted.model_dump(include=fields)

    def resolve(self, model: ModelConfig) -> ModelConfig:
        """`model` as the generator sees it."""
        found = {"local": None, "url": [self.server.url], "dialect": model.dialect or self._dialect}
        return model.model_copy(update=self._served | found)

    def __enter__(self) -> Self:
        self.server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.process.stop()


def _store(name: str, recipe: Recipe | None) -> Path:
    """A folder that holds this one model. It appears only once it is complete."""
    folder = cache_folder(f"models/{quote(name, safe='')}")
    store, work = folder / "store", folder / "work"
    with filling(folder):
        if not store.exists():
            if recipe:
                _build(recipe, work)
            else:
                ollama = Ollama(work / "store", log=work / "ollama.log")
                ollama.run("pull", {"model": name}, description=f"Pulling {name}")
            _remove_unused_blobs(work / "store")
            (work / "store").rename(store)
            shutil.rmtree(work)
    return store


def _build(recipe: Recipe, work: Path) -> None:
    download, store = work / "download", work / "store"
    shutil.rmtree(store, ignore_errors=True)
    (store / "blobs").mkdir(parents=True)
    _announce(recipe, work)
    _download(recipe, download)

    # Linking the files into the store spares the copy that uploading them would make.
    digests = {}
    for file in filter(Path.is_file, download.iterdir()):
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        (store / "blobs" / f"sha256-{digest}").hardlink_to(file)
        digests[file.name] = f"sha256:{digest}"

    request = {"model": recipe.name, "files": digests, "quantize": "q4_K_M"}
    ollama = Ollama(store, log=work / "ollama.log")
    ollama.run("create", request, description="Converting the model")


def _announce(recipe: Recipe, work: Path) -> None:
    err.print(
        f"Preparing {recipe.repository}, once: a {recipe.download_gb} GB download and a few "
        f"minutes. It needs {recipe.peak_gb:.0f} GB in {work.parent} meanwhile, and keeps about "
        f"{recipe.download_gb / 3:.1f} GB. {recipe.caveat}"
    )
    downloaded = sum(file.stat().st_size for file in work.rglob("*") if file.is_file())
    if (free_gb := (shutil.disk_usage(work).free + downloaded) / GB) < recipe.peak_gb:
        raise SetupError(
            f"{work.parent} has only {free_gb:.1f} GB free. Set XDG_CACHE_HOME to a larger disk."
        )


def _download(recipe: Recipe, folder: Path) -> None:
    # Slow to import, and needed only once.
    from huggingface_hub import snapshot_download

    wanted = ["config.json", "generation_config.json", "model*.safetensors", "*token*.json"]
    try:
        snapshot_download(
            recipe.repository,
            local_dir=folder,
            allow_patterns=[*wanted, "chat_template.jinja"],
            ignore_patterns="*/*",
        )
    except Exception as error:  # The hub's, its HTTP client's or the file system's.
        cause = str(error).strip().partition("\n")[0]
        message = f"Could not download {recipe.repository}: {cause} {recipe.caveat}"
        raise SetupError(message.strip()) from None


def _remove_unused_blobs(store: Path) -> None:
    """Ollama itself keeps the intermediate files for hours."""
    used = set()
    for file in filter(Path.is_file, (store / "manifests").rglob("*")):
        manifest = json.loads(file.read_text())
        used |= {layer["digest"] for layer in (manifest["config"], *manifest["layers"])}
    for blob in (store / "blobs").iterdir():
        if blob.name.replace("-", ":") not in used:
            blob.unlink()
