"""A real vision model on vLLM, and a blind one on Ollama. Run it with `make test-vision`."""

import io
from pathlib import Path

import pytest
from PIL import Image as Pillow
from PIL import ImageDraw

from tests.deploy.system import running
from tests.vllm.real_server import vllm_variables
from turnwire import Image, TurnError
from turnwire_schemas.config import Config

pytestmark = [pytest.mark.kafka, pytest.mark.model, pytest.mark.timeout(1800)]

SMOLVLM = {
    "local": "HuggingFaceTB/SmolVLM-256M-Instruct",
    "engine": "vllm",
    "engine_args": [
        *("--dtype=float32", "--enforce-eager", "--skip-mm-profiling"),
        '--limit-mm-per-prompt={"image":1}',
    ],
    "context_tokens": 2048,
}


def circle(color: str) -> Image:
    canvas, file = Pillow.new("RGB", (800, 200), "white"), io.BytesIO()
    ImageDraw.Draw(canvas).ellipse((320, 20, 480, 180), fill=color)
    canvas.save(file, "PNG")
    return Image(file.getvalue())


def config(model: dict) -> Config:
    main = model | {"sampling": {"max_tokens": 24, "temperature": 0}}
    return Config.model_validate({"models": {"main": main}, "agents": {"a": {"model": "main"}}})


async def test_vllm_describes_each_picture_though_it_takes_one_a_prompt(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
):
    for name, value in vllm_variables().items():
        monkeypatch.setenv(name, value)
    async with running(config(SMOLVLM), tmp_path, {}) as system:
        for color in ("red", "blue"):
            question = [circle(color), "What is in this picture?"]
            reply = await system.client.ask(question, conversation_id="c")
            print(f"\n{color}: {reply.content!r}, {reply.usage}")
            assert color in reply.content.lower()


async def test_a_picture_for_a_blind_model_on_ollama_fails_only_its_message(tmp_path: Path):
    async with running(config({"local": "smollm2"}), tmp_path, {}) as system:
        with pytest.raises(TurnError, match="image") as failure:
            print(await system.client.ask([circle("red"), "What is this?"], conversation_id="c"))
        print(f"\n{failure.value}")
        assert (await system.client.ask("Say hello.", conversation_id="c")).content
