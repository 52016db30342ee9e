"""`turnwire init`"""

import os
import shlex
import textwrap
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Literal

import yaml
from pydantic import ValidationError

from turnwire.errors import SetupError
from turnwire_ops.project.server import served_models
from turnwire_ops.terminal import line, out
from turnwire_schemas.base import JsonObject, explain
from turnwire_schemas.config import ModelConfig

_FILES = ["turnwire.yaml", "library_tools.py", "test_library.py", ".gitignore"]


def init(
    directory: Path,
    /,
    *,
    url: str | None = None,
    model: str | None = None,
    api: Literal["openai", "ollama"] = "openai",
    api_key_env: str | None = None,
) -> None:
    """Write a project that works with no edits and no GPU. It overwrites nothing.

    Args:
        directory: Where to write it.
        url: Your model server. Without one, `turnwire dev` runs a small model itself.
        model: The model's name. By default the server's first, or `smollm2`.
        api: What the server speaks.
        api_key_env: The variable that holds the server's key.
    """
    # A repository that is there already keeps its own .gitignore.
    names = [name for name in _FILES if not (directory / name).exists()]
    if taken := [name for name in _FILES if name not in names and name != ".gitignore"]:
        raise SetupError(f"{directory / taken[0]} exists already. Choose another folder.")
    section = _served(url, model, api, api_key_env) if url else {"local": model or "smollm2"}
    model_yaml = textwrap.indent(yaml.safe_dump(section, sort_keys=False), "    ")

    templates = files("turnwire_ops.project") / "template"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name in names:
            template = Template((templates / f"{name.lstrip('.')}.txt").read_text("utf-8"))
            (directory / name).write_text(template.substitute(model=model_yaml), "utf-8")
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}") from None

    chosen = section.get("name") or section["local"]
    out.print(line(f"Wrote {', '.join(names)}, for the model {chosen}. Next:"))
    out.print(line(f"  cd {shlex.quote(str(directory))}"))
    out.print("  turnwire dev")
    out.print('  turnwire chat "When is the central branch open?"   # in another terminal')


def _served(url: str, name: str | None, api: str, api_key_env: str | None) -> JsonObject:
    section = {"api": api, "url": url, "name": name or "?", "api_key_env": api_key_env}
    try:
        ModelConfig.model_validate(section)
    except ValidationError as error:
        raise SetupError(explain(error)) from None
    if not name:
        section |= served_models(url, os.environ.get(api_key_env or ""))[0]
    return {key: value for key, value in section.items() if value}
