"""Asks a model server what it serves."""

import json
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from turnwire.errors import SetupError
from turnwire_schemas.base import JsonObject


def served_models(url: str, api_key: str | None) -> list[JsonObject]:
    """Each model's `name` and, where the server tells it as vLLM does, `context_tokens`."""
    base = urlsplit(url)
    request = Request(base._replace(path=f"{base.path.rstrip('/') or '/v1'}/models").geturl())
    if api_key:
        request.add_unredirected_header("Authorization", f"Bearer {api_key}")
    try:
        with urlopen(request, timeout=10) as response:
            models = [
                {"name": model["id"], "context_tokens": model.get("max_model_len")}
                for model in json.load(response)["data"]
            ]
    except (OSError, HTTPException) as error:
        problem = str(error)
    except (ValueError, KeyError, TypeError):
        problem = "its answer is not a list of models"
    else:
        if models:
            return models
        problem = "it serves none"
    raise SetupError(f"Could not ask the server for its model: {problem}. Name one with --model.")
