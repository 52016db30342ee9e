"""How a prompt becomes a request's body: for a server now, and again for a step that is past."""

import msgspec

from turnwire.errors import SetupError
from turnwire_generator.dialects import DIALECTS, Dialect, DialectChoice, Template, family_of
from turnwire_generator.dialects.hermes import Hermes
from turnwire_generator.dialects.native import Native
from turnwire_generator.dialects.templated import Templated
from turnwire_generator.models.api import Api
from turnwire_generator.models.extras import handed_back
from turnwire_generator.models.needs import Needs
from turnwire_generator.models.ollama import OllamaApi
from turnwire_generator.models.openai import OpenAiApi
from turnwire_generator.models.sight import with_latest_images
from turnwire_generator.prompt import Prompt
from turnwire_schemas.base import JsonObject
from turnwire_schemas.config import OUTPUT_LIMITS, DialectName, ModelConfig

_NO_NEEDS = Needs()
_NOWHERE = {"url": "http://unrecorded.invalid", "name": "unrecorded"}
"""A setup keeps no address, and nothing is sent here."""


class Requests:
    """What follows from a model's settings alone. It does no I/O.

    Raises:
        SetupError: The settings contradict each other.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.family = family = family_of(f"{config.name} {config.local or ''}")
        self.dialect_name = name = config.dialect or family.dialect
        self._dialect = _dialect(name, family.template, json_calls=config.json_calls)
        told = config.template_has_tools
        has_tools = family.template_has_tools(name) if told is None else told
        self.dialects = DialectChoice(self._dialect, template_has_tools=has_tools)
        self._preferred = self.dialects.at(0)
        sampling = {
            key: value
            for key, value in (family.sampling | config.sampling).items()
            if key not in OUTPUT_LIMITS
        }
        self.apis: dict[str, Api] = {
            "openai": OpenAiApi(config.name, sampling),
            "ollama": OllamaApi(config.name, sampling, config.context_tokens),
        }
        self._config = config

    def body(
        self,
        api: Api,
        prompt: Prompt,
        dialect: Dialect,
        needs: Needs,
        *,
        limit: int | None,
        stream: bool,
    ) -> JsonObject:
        chat = dialect.render(prompt)
        messages = handed_back(chat.messages, prompt.messages, self._config.name, needs)
        if messages is not chat.messages:
            chat = chat._replace(messages=messages)
        return api.request(prompt, chat, needs, limit=limit, stream=stream)

    def adapted(
        self, api: Api, prompt: Prompt, dialect: Dialect, needs: Needs, limit: int | None
    ) -> JsonObject:
        """What a server made this request differ in from the settings. `as_sent` reads it."""
        changes: JsonObject = {}
        if api is not self.apis[self._config.api]:
            changes["api"] = "ollama"
        if dialect is not self._preferred:
            changes["form"] = _form_of(dialect)
        if needs != _NO_NEEDS:
            changes["needs"] = msgspec.to_builtins(needs, order="deterministic")
        if limit is None and self._config.output_limit(prompt.max_output_tokens):
            changes["no_limit"] = True
        return changes

    def form(self, name: str | None) -> Dialect:
        dialect = self._dialect
        if name is None:
            return self._preferred
        if name == "written":
            return Hermes(dialect.template) if isinstance(dialect, Native) else dialect
        return Templated(dialect, tool_choice="none" if name == "unparsed" else None)


def as_sent(prompt: Prompt, settings: JsonObject) -> JsonObject:
    """The body that a model with a setup's `settings` was sent, whether it was streamed or not."""
    changes = settings.get("adapted", {})
    own = {name: value for name, value in settings.items() if name in ModelConfig.model_fields}
    config = ModelConfig.model_validate(_NOWHERE | own)
    requests = Requests(config)
    if "images" in changes or not config.vision:
        prompt = with_latest_images(prompt, changes.get("images", 0))
    body = requests.body(
        requests.apis[changes.get("api", config.api)],
        prompt,
        requests.form(changes.get("form")),
        msgspec.convert(changes.get("needs", {}), Needs),
        limit=None if changes.get("no_limit") else config.output_limit(prompt.max_output_tokens),
        stream=False,
    )
    body.pop("stream", None)
    plain: JsonObject = msgspec.json.decode(msgspec.json.encode(body))  # Parts of it were `Raw`.
    return plain


def _form_of(dialect: Dialect) -> str:
    if not isinstance(dialect, Templated):
        return "written"
    return "unparsed" if dialect.render(Prompt("", (), ())).tool_choice else "templated"


def _dialect(name: DialectName, template: Template, *, json_calls: bool) -> Dialect:
    if not json_calls:
        return DIALECTS[name](template)
    if not name.startswith("lfm2"):
        raise SetupError(f"`json_calls` is for the LFM dialects, not for {name}.")
    return DIALECTS[name](template, json_calls=True)
