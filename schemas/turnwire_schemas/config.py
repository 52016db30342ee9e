"""`turnwire.yaml`. It holds no secrets, only the names of the variables that do."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    model_validator,
)

from turnwire_schemas.base import JsonObject, Record, unknown
from turnwire_schemas.limits import MAX_RECORD_BYTES, MAX_RESULT_BYTES, MIN_RECORD_BYTES, Limits
from turnwire_schemas.names import (
    ADMIN,
    DEFAULT_NAMESPACE,
    GENERATOR,
    Name,
    Names,
    client_principal,
    executor_principal,
    results_principal,
)
from turnwire_schemas.topic_settings import as_text, setting_problem

DAY_S = 24 * 3600
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "num_predict")
HANDOFF_PREFIX = "transfer_to_"
_AGENT_AS_TOOL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,51}")

DialectName = Literal["lfm2.5", "lfm2", "hermes", "qwen3-xml", "smollm2", "native"]
Override = Literal["temperature", "top_p", "max_tokens", "stop"]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Url = Annotated[str, StringConstraints(pattern=r"^https?://[^\s/]+\S*$")]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, StringConstraints(pattern=r"^[ -~]*$")]
ToolPattern = Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]+\.\S+$")]
"""`executor.tool`, where `tool` may hold `*`."""
AsList = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Section(Record):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        for key in data.keys() - cls.model_fields.keys():
            raise ValueError(unknown("key", str(key), cls.model_fields))
        # A key with nothing after it is how YAML looks once its entries are commented out.
        return {key: value for key, value in data.items() if value is not None}


class Price(Section):
    """For a million tokens, in one currency for all models."""

    input: float = Field(ge=0, allow_inf_nan=False)
    """For input tokens."""
    cached: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """Input that the server had in its cache. By default, as `input`."""
    output: float = Field(ge=0, allow_inf_nan=False)
    """For output tokens."""

    def of(self, read: int, cached: int, written: int) -> float:
        """A server counts cached tokens among those that it has read."""
        cached, cached_price = min(cached, read), self.input if self.cached is None else self.cached
        return ((read - cached) * self.input + cached * cached_price + written * self.output) / 1e6


class ModelConfig(Section):
    api: Literal["openai", "ollama"] = "openai"
    """What the server speaks: OpenAI's chat completions, or Ollama's own API."""
    url: Annotated[list[Url], AsList] = []
    """The server, or its replicas. A conversation stays on one and fails over to the others."""
    name: str = ""
    """The model's name on the server. It implies the dialect and the default sampling."""
    local: str | None = None
    """A model for `turnwire dev` to run itself, in place of `url` and `name`: `smollm2`, `lfm2.5`
    or a name from Ollama's library."""
    engine: Literal["ollama", "vllm"] = "ollama"
    """What serves a `local` model. For `vllm`, `local` may be any model that vLLM can load."""
    engine_args: list[str] = []
    """More arguments for vLLM's server."""
    dialect: DialectName | None = None
    """How it writes calls. By default this follows from `name`, or is `native`."""
    json_calls: bool = False
    """Ask an LFM model for JSON calls rather than Pythonic ones."""
    starts_in_reasoning: bool | None = None
    """Whether its template ends the prompt in `<think>`. By default this follows from `name`."""
    template_has_tools: bool | None = None
    """Whether the server's template is to write the tools. By default this follows from `name`."""
    vision: bool = True
    """Whether it can see. If not, a message with an image fails without a request to the server."""
    api_key_env: Variable | None = None
    """The variable that holds the key. It is sent as a bearer token, and to Azure as `api-key`
    too."""
    headers: dict[HeaderName, HeaderValue] = {}
    """More headers for each request."""
    headers_env: dict[HeaderName, Variable] = {}
    """Headers that are secret, each with the variable that holds its value."""
    ca_file: Path | None = None
    """The certificate authority to trust."""
    context_tokens: PositiveInt | None = None
    """The context window. Without it, old turns make way once the server refuses a prompt. A
    `local` model on Ollama gets 4096 by default."""
    max_concurrency: PositiveInt | None = None
    """Calls at once from each generator: by default 1024, or 4 for Ollama."""
    priority: bool = False
    """Send each call's `priority`, for a vLLM that runs with `--scheduling-policy priority`. It is
    the running calls of its client plus those of its user, divided by the client's weight."""
    timeout_s: PositiveFloat = 300
    """How long the server may stay silent before the call is tried again. A reply that is not
    streamed must be whole by then."""
    sampling: JsonObject = {}
    """More fields for each request, over the defaults that follow from `name`. Null removes one, as
    in `{cache_salt: null}`."""
    price: Price | None = None
    """With it, the metrics have costs beside tokens."""

    @model_validator(mode="after")
    def _has_a_server(self) -> Self:
        if not self.local and not (self.url and self.name):
            raise ValueError("needs `url` and `name`, or `local`")
        if not all(isinstance(self.sampling.get(name), int | None) for name in OUTPUT_LIMITS):
            raise ValueError("`sampling.max_tokens` must be a whole number")
        for name in self.headers:
            if name.lower().endswith(("authorization", "api-key", "subscription-key")):
                raise ValueError(
                    f"the header {name} is a secret: name its variable in `headers_env`"
                )
        return self

    def output_limit(self, budget: int | None = None) -> int | None:
        """The most tokens that it may write, within what is left of a turn's budget."""
        if budget is None and not self.sampling:
            return None
        limits = [*map(self.sampling.get, OUTPUT_LIMITS), None if budget is None else budget or 1]
        return min([limit for limit in limits if limit and limit > 0], default=None)

    def with_files_in(self, folder: Path) -> Self:
        """For a process that does not run in the folder where its relative paths start."""
        return self.model_copy(update={"ca_file": self.ca_file and folder / self.ca_file})

    @property
    def concurrency(self) -> int:
        return self.max_concurrency or (4 if self.api == "ollama" else 1024)


class ApprovalRule(Section):
    tool: ToolPattern
    """`executor.tool`, where `tool` may hold `*`."""
    when: str | None = None
    """A CEL expression over `args`, `context` and the turn's earlier `calls`. By default, true."""
    approvers: Annotated[list[str], AsList] = []
    """The groups that may decide. By default, anyone may."""
    editable: bool = True
    """Whether an approver may change the arguments. False also forbids an edit that would make the
    rule hold. A background call whose rules look at `calls` can never be edited."""


def _as_rules(rules: Any) -> Any:
    listed = rules if isinstance(rules, list) else [rules]
    return [{"tool": rule} if isinstance(rule, str) else rule for rule in listed]


class HooksConfig(Section):
    """Each is a list of `executor.hook`, run in its order."""

    message: Annotated[list[ToolPattern], AsList] = []
    """On all that a client writes into the history, and on a sub-agent's task."""
    result: Annotated[list[ToolPattern], AsList] = []
    """On results, and on notes about calls."""
    reply: Annotated[list[ToolPattern], AsList] = []
    """On all text that the model writes."""
    allow_images: bool = False
    """Let images past the `message` and `result` hooks, which see only their placeholders."""


class AgentConfig(Section):
    model: Annotated[list[str], Field(min_length=1), AsList]
    """A name under `models`, or several. The next is used while one is down."""
    description: str = ""
    """What the agents that can delegate or hand over to it read."""
    instructions: str = ""
    """The system prompt. Clients can read it in past prompts, so keep secrets out of it."""
    tools: Annotated[list[ToolPattern], AsList] = []
    """The allow-list: `executor.tool`, where `tool` may hold `*`. The model sees the bare name."""
    delegates: Annotated[list[str], AsList] = []
    """Agents that it can give a task. The model sees each as a tool of that name."""
    handoffs: Annotated[list[str], AsList] = []
    """Agents that it can hand the conversation to. The model sees `transfer_to_<agent>`."""
    pin: dict[str, str] = {}
    """`executor.tool.argument` to the context field that the argument must equal."""
    require_approval: Annotated[
        list[ApprovalRule],
        BeforeValidator(_as_rules, json_schema_input_type=str | list[str | ApprovalRule]),
    ] = []
    """Tools that need approval whatever they declare, each as a pattern or a rule."""
    hooks: HooksConfig | None = None
    """Hooks on messages, results and replies."""
    summarize: bool | str = True
    """Summarise turns that no longer fit. A model's name picks the model that writes the summary,
    and false drops the turns instead."""
    overrides: list[Override] = list(get_args(Override))
    """What a request's `sampling` may give."""
    approval_timeout_s: PositiveFloat = Field(default=DAY_S, le=365 * DAY_S)
    """How long a call waits for a person before it expires."""
    client_timeout_s: PositiveFloat = Field(default=DAY_S, le=365 * DAY_S)
    """How long a call of a client tool waits for its result."""
    background_after_s: float | None = Field(default=None, ge=0, le=365 * DAY_S)
    """A call that has waited this long for approval or a deferred result lets its turn go on."""
    deadline_s: PositiveFloat = 900
    """For a request without its own. It runs from the turn's first model call, and starts again
    after an approval, a client tool, a deferred result, a handoff or a call whose timeout would
    outlast it."""
    max_steps: PositiveInt = 10
    """Model calls in a turn. Calls that are made in the last step do not run."""
    max_repeats: PositiveInt = 3
    """In how many steps of a turn the model may make the very same call. The next is refused, and
    the one after that fails the turn."""
    max_turn_tokens: PositiveInt | None = None
    """Input and output tokens, over all steps of a turn and its sub-agents. It is checked after
    each step, so each step that is running can overshoot it."""
    max_offered_tools: PositiveInt = 20
    """With more tools than this, the model gets the most relevant and can search for the rest."""
    keywords: dict[ToolPattern, Annotated[list[str], AsList]] = {}
    """`executor.tool` to more words that a search finds it by. The model does not see them."""

    @property
    def executors(self) -> list[str]:
        return sorted({pattern.partition(".")[0] for pattern in self.tools})

    @property
    def all_models(self) -> list[str]:
        return [*self.model, self.summarize] if isinstance(self.summarize, str) else self.model

    @property
    def all_hooks(self) -> list[str]:
        return [*self.hooks.message, *self.hooks.result, *self.hooks.reply] if self.hooks else []


class McpOAuthConfig(Section):
    issuer: Url
    """The authorization server, exactly as its metadata spells it. The secret goes to no other,
    whatever the MCP server says. If this and `url` are HTTPS, the token endpoint must be too,
    unless it is on loopback."""
    client_id: str
    """The client to log in as."""
    client_secret_env: Variable
    """The variable that holds the client's secret."""
    scopes: Annotated[list[str], AsList] = []
    """What to ask for. By default, the issuer decides."""
    resource: str | None = None
    """What the tokens are for. By default, the MCP server's `url`."""


class McpConfig(Section):
    command: list[str] = []
    """A server to start and talk to over standard input and output. It gets the executor's
    variables, less Turnwire's own."""
    url: Url | None = None
    """A streamable HTTP server."""
    token_env: Variable | None = None
    """The variable that holds the bearer token for `url`."""
    oauth: McpOAuthConfig | None = None
    """Client credentials with which to get the tokens for `url`."""
    trust_hints: bool = False
    """Believe `readOnlyHint` and `idempotentHint`. Otherwise every tool needs approval."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` or `url`")
        if self.oauth and (self.command or self.token_env):
            raise ValueError("`oauth` needs `url`, and takes the place of `token_env`")
        return self

    @property
    def secrets(self) -> dict[str, str]:
        """The variables that hold its credentials, by the key that names each."""
        if self.oauth:
            return {"oauth.client_secret_env": self.oauth.client_secret_env}
        return {"token_env": self.token_env} if self.token_env else {}


class ExecutorConfig(Section):
    module: Annotated[list[str], AsList] = []
    """One or several, each importable or a `.py` file beside this one. `module:name` takes one
    function, list or object from it. Left out if another team runs the executor."""
    mcp: McpConfig | None = None
    """An MCP server to serve, in place of `module`."""
    secrets: Annotated[list[Variable], AsList] = []
    """The names of the only secret variables that its process is given. Their values are masked in
    all that it writes."""
    env: dict[Variable, str] = {}
    """Settings that are not secret."""
    context: Annotated[list[str], AsList] = []
    """The context fields that it may receive."""
    replicas: int = Field(default=1, ge=0)
    """How many `turnwire dev` starts."""
    partitions: PositiveInt | None = None
    """Of its calls and claims, and so its most replicas. By default, the namespace's count. It is
    fixed once provisioned."""
    max_result_bytes: int = Field(default=256 * 1024, ge=256, le=MAX_RESULT_BYTES)
    """A longer result is cut, and both the model and the client are told. It is at most 2 MiB, and
    is lowered to an eighth of `kafka.max_record_bytes`."""
    results_principal: bool = False
    """Also provision `results.<name>`, which may only write its results, as for a webhook."""


def split_source(source: str) -> tuple[str, str]:
    """Split `module:name` or `file.py:name`. The name is empty for a whole module."""
    module, colon, name = source.rpartition(":")
    return (module, name) if colon and not source.endswith(".py") else (source, "")


class ClientConfig(Section):
    agents: Annotated[list[str], AsList] | None = None
    """The agents that it may use, its default first. By default, all."""
    weight: float = Field(default=1, ge=0.001, le=1000)
    """Its share of a busy model's tokens, relative to the other clients that wait."""
    max_open_turns: PositiveInt | None = None
    """Turns that are open or queued. A message beyond that fails with `overloaded`. Each generator
    rounds its part up. Scheduled messages, turns that tell of a background call and the turns of a
    partition that moves count, but are never refused."""
    tokens_per_minute: PositiveInt | None = None
    """Input and output tokens. Beyond that, open turns wait and new messages fail. A minute's worth
    can be used at once, and it refills evenly. Running calls can overshoot it, and the client then
    waits the excess off. A server that reports no usage counts one token a call."""


class GeneratorConfig(Section):
    replicas: int = Field(default=1, ge=0)
    """How many `turnwire dev` starts."""
    max_queued: int = Field(default=1000, ge=0)
    """Requests that may wait behind one conversation's open turn. As many may be scheduled."""
    conversation_ttl_s: PositiveFloat | None = None
    """Erase a conversation once it has been idle this long. A message's `ttl_s` can shorten it."""
    catalog_wait_s: PositiveFloat = 15
    """How long a turn waits for an executor that has never announced its tools, or for an agent
    that this generator does not know."""


class OperatorConfig(Section):
    role: Literal["view", "approve"] = "view"
    """`view` reads every conversation. `approve` also decides, settles, forks and chats."""
    groups: Annotated[list[str], AsList] = []
    """The groups that a rule's `approvers` can name."""


def _links_to_a_trace(url: str) -> str:
    if not (url.startswith(("http://", "https://")) and "{trace_id}" in url):
        raise ValueError("it must be an http or https URL with {trace_id} in it")
    return url


class GatewayConfig(Section):
    operators: dict[Name, OperatorConfig] = {}
    """The people who may use the console, each with a token of their own."""
    trace_url: Annotated[str, AfterValidator(_links_to_a_trace)] | None = None
    """Where the console links a trace id to. `{trace_id}` in it stands for the id."""


class KafkaConfig(Section):
    """What `turnwire provision` creates."""

    users: dict[str, str] = {}
    """A principal's Kafka user, where it is not `<ns>.<principal>`."""
    replication_factor: PositiveInt | None = None
    """By default 3, or the number of brokers if that is less."""
    retention_s: PositiveInt = 7 * DAY_S
    """Of requests, events, calls, results and dead letters. Claims are kept twice as long."""
    tokens_retention_s: PositiveInt = 600
    """Of streamed tokens, and of the answers to reads."""
    max_record_bytes: int = Field(default=MAX_RECORD_BYTES, ge=MIN_RECORD_BYTES, lt=2**31)
    """The topics' `max.message.bytes`. Every other size limit follows from it."""
    topic_settings: dict[str, bool | int | float | str | None] = {}
    """Kafka's settings for every topic, over Turnwire's own. Null leaves one to the cluster. One
    that would break a guarantee is refused, with the reason."""
    manage_users: bool = True
    """False if the principals' users are kept elsewhere, or the cluster has none."""
    manage_acls: bool = True
    """False if rights are kept elsewhere, or the cluster has no authorizer."""

    @model_validator(mode="after")
    def _breaks_no_guarantee(self) -> Self:
        for name, value in self.overrides.items():
            if problem := setting_problem(name, value, self.max_record_bytes):
                raise ValueError(f"topic_settings cannot have {name}: {value or 'null'}: {problem}")
        return self

    @property
    def overrides(self) -> dict[str, str | None]:
        return {k: None if v is None else as_text(v) for k, v in self.topic_settings.items()}

    @property
    def limits(self) -> Limits:
        return Limits(self.max_record_bytes)

    @property
    def events_lifetime_s(self) -> float:
        """Only closed segments are deleted, and by Kafka's default one is open for a week."""
        segment_ms = self.overrides.get("segment.ms", min(self.retention_s, DAY_S) * 1000)
        return self.retention_s + (int(segment_ms) / 1000 if segment_ms else 7 * DAY_S)


class Config(Section):
    namespace: Name = DEFAULT_NAMESPACE
    """Starts the name of every topic and user. Like a client's or an executor's name, it has only
    lower-case letters, digits and `-`."""
    partitions: PositiveInt = 4
    """The most generators that can share the work. Changing it takes a move to a new namespace."""
    models: dict[str, ModelConfig] = Field(min_length=1)
    """The model servers."""
    agents: dict[str, AgentConfig] = Field(min_length=1)
    """Each is a model with instructions and tools."""
    executors: dict[Name, ExecutorConfig] = {}
    """The processes that run tools, one for each set of credentials."""
    clients: dict[Name, ClientConfig] = Field(default_factory=lambda: {"default": ClientConfig()})
    """The backends. By default there is one, called `default`."""
    generator: GeneratorConfig = Field(default_factory=GeneratorConfig)
    """The service that runs the conversations."""
    gateway: GatewayConfig = Field(default_factory=GatewayConfig)
    """The service for HTTP and the console."""
    kafka: KafkaConfig = Field(default_factory=KafkaConfig)
    """Topics, users and rights."""

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, agent in self.agents.items():
            _require(f"agents.{name}.model", "model", agent.model, list(self.models))
            _require(f"agents.{name}.summarize", "model", agent.all_models, list(self.models))
            with_hooks = [hook.partition(".")[0] for hook in agent.all_hooks]
            _require(f"agents.{name}.hooks", "executor", with_hooks, list(self.executors))
            _require(f"agents.{name}.tools", "executor", agent.executors, list(self.executors))
            with_keywords = [tool.partition(".")[0] for tool in agent.keywords]
            _require(f"agents.{name}.keywords", "executor", with_keywords, agent.executors)
            for key, others in (("delegates", agent.delegates), ("handoffs", agent.handoffs)):
                _require(f"agents.{name}.{key}", "agent", others, list(self.agents))
                if odd := [other for other in others if not _AGENT_AS_TOOL.fullmatch(other)]:
                    raise ValueError(
                        f"agents.{name}.{key}: {odd[0]!r} becomes a tool's name, so it needs a "
                        "letter, and then at most 51 letters, digits, `_` or `-`"
                    )
            if twins := [h for h in agent.handoffs if HANDOFF_PREFIX + h in agent.delegates]:
                raise ValueError(
                    f"agents.{name}: '{HANDOFF_PREFIX}{twins[0]}' is both a delegate and a handoff"
                )
            if name in agent.handoffs:
                raise ValueError(f"agents.{name}.handoffs: an agent cannot hand over to itself")
            for pin in agent.pin:
                if not any(fnmatchcase(pin.rpartition(".")[0], tool) for tool in agent.tools):
                    raise ValueError(
                        f"agents.{name}.pin: {pin!r} is not `executor.tool.argument` "
                        "for one of the agent's tools"
                    )
        for name, client in self.clients.items():
            _require(f"clients.{name}.agents", "agent", client.agents or [], list(self.agents))
        _require("kafka.users", "principal", list(self.kafka.users), self.principals)
        users = [self.user(principal) for principal in self.principals]
        if len(set(users)) < len(users):
            raise ValueError("kafka.users: two principals would share one user, and its rights")
        return self

    @model_validator(mode="after")
    def _fit_results_to_records(self) -> Self:
        most = self.kafka.limits.result
        for name, executor in self.executors.items():
            if executor.max_result_bytes > most:
                self.executors[name] = executor.model_copy(update={"max_result_bytes": most})
        return self

    @property
    def names(self) -> Names:
        return Names(self.namespace)

    @property
    def principals(self) -> list[str]:
        clients = map(client_principal, self.clients)
        executors = map(executor_principal, self.executors)
        writers = (results_principal(n) for n, e in self.executors.items() if e.results_principal)
        return [ADMIN, GENERATOR, *clients, *executors, *writers]

    def user(self, principal: str) -> str:
        return self.kafka.users.get(principal, f"{self.namespace}.{principal}")

    def agents_of(self, client: str) -> list[str]:
        allowed = self.clients[client].agents
        return list(self.agents) if allowed is None else allowed

    def call_partitions(self, executor: str) -> int:
        return self.executors[executor].partitions or self.partitions


def _require(key: str, kind: str, used: list[str], known: list[str]) -> None:
    for name in used:
        if name not in known:
            raise ValueError(f"{key}: {unknown(kind, name, known)}")
