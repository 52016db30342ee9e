"""Asks model servers over HTTP: OpenAI-compatible ones such as vLLM, and Ollama."""

from turnwire_generator.models.errors import ModelError
from turnwire_generator.models.model import Model

__all__ = ["Model", "ModelError"]
