"""A hook is a read-only call that the configuration makes, on texts that are about to be kept.

Until a text has passed all its hooks, it is only in a `Screening` and in their calls: in no event,
history or prompt. If a hook refuses it or cannot answer, it never is. `verdicts` carries on from
there. One call takes all the texts of its subject, and has events only if it is slow.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from turnwire_generator.conversation import hook_delays
from turnwire_generator.conversation.commands import Dispatch
from turnwire_generator.conversation.screening import Hook, OfCall, Screening, Subject, Text
from turnwire_generator.conversation.state import Conversation
from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.transition import Transition, moment
from turnwire_generator.conversation.waits import ForExecutor
from turnwire_generator.values import replace
from turnwire_schemas.base import JsonObject
from turnwire_schemas.calls import HOOK_TIMEOUT_S, Call, HookArguments, HookText, user_group
from turnwire_schemas.config import Config, ExecutorConfig

_GRACE_S = 2


def of_turn(t: Transition, ticket: Ticket, kind: Literal["result", "reply"]) -> list[Hook]:
    """The agent's, and those of the agents above it, as a sub-agent's text shows in their stream.

    The ticket has them as they were, for a replica that lacks the agent. One with no agent, such as
    an imported call's, gets those of any agent that could hear of it.
    """
    recorded, agents = getattr(ticket, f"{kind}_hooks"), t.world.config.agents
    if not (recorded or t.world.catalogs.hooks):
        return []
    if ticket.agent in agents:
        recorded = filter(t.world.catalogs.hooks.__contains__, recorded)
    names = [ticket.agent] if ticket.agent else any_agent(t)
    if not ticket.parent_call_id:
        names = with_handoffs(t, names, onward=kind == "result")
    own = _configured(t, names, kind)
    return [*map(Hook, dict.fromkeys([*own, *recorded]))]


def recorded_in(t: Transition, ticket: Ticket) -> Ticket:
    if not t.world.catalogs.hooks:
        return ticket
    return replace(
        ticket,
        result_hooks=tuple([hook.path for hook in of_turn(t, ticket, "result")]),
        reply_hooks=tuple([hook.path for hook in of_turn(t, ticket, "reply")]),
    )


def on_messages(t: Transition, agents: Sequence[str]) -> list[Hook]:
    """Results that a client writes into the history pass the result hooks too."""
    hooks = _configured(t, agents, "message")
    more = [path for path in _configured(t, agents, "result") if path not in hooks]
    return [*map(Hook, hooks), *[Hook(path, only_results=True) for path in more]]


def with_handoffs(t: Transition, agents: list[str], *, onward: bool = True) -> list[str]:
    """The model chooses a handoff, so that must be no way round a hook.

    Add the agents that can have handed the conversation to these. With `onward`, also add those
    that they can hand it to, which then read all its history.
    """
    reach = t.world.catalogs.handoffs
    earlier = [a for a in reach if t.conversation.agent and any(b in reach[a] for b in agents)]
    later = [b for a in agents if onward for b in reach.get(a, ())]
    return [*agents, *earlier, *later]


def any_agent(t: Transition) -> list[str]:
    """Those that could read what is added to the conversation outside a turn."""
    config, client = t.world.config, t.address.client
    return [t.conversation.agent, *(config.agents_of(client) if client in config.clients else ())]


def _configured(t: Transition, agents: Iterable[str], kind: str) -> list[str]:
    known = filter(None, map(t.world.config.agents.get, agents))
    return [*dict.fromkeys(path for a in known if a.hooks for path in getattr(a.hooks, kind))]


def may_show(config: Config, conversation: Conversation, ticket: Ticket) -> bool:
    """Whether a waiting message's text may be shown: it is a user's, and has no hook to pass."""
    if ticket.ended_call_id or ticket.agent not in config.agents:
        return False
    can_move = conversation.agent or any(agent.handoffs for agent in config.agents.values())
    names = config.agents if can_move else [ticket.agent]
    return not any((hooks := config.agents[name].hooks) and hooks.message for name in names)


def granted_context(t: Transition) -> JsonObject | None:
    """What the result hooks of the turn in focus will need for a late result."""
    executors = [hook.path.partition(".")[0] for hook in of_turn(t, t.turn.ticket, "result")]
    known = filter(None, map(t.world.config.executors.get, executors))
    return {f: t.context[f] for each in known for f in each.context if f in t.context} or None


def screen(
    t: Transition,
    subject: Subject,
    texts: Sequence[Text],
    hooks: Sequence[Hook],
    ticket: Ticket,
    context: JsonObject,
) -> Screening | None:
    """Call the first hook that has something to see. Return None if the texts have passed."""
    if not (hooks := [hook for hook in hooks if any(map(hook.sees, texts))]):
        return None
    hook, config = hooks[0], t.world.config
    executor, _, name = hook.path.partition(".")
    spec = t.world.catalogs.hook(hook.path)
    expires_at = t.now + (spec.timeout_s if spec else HOOK_TIMEOUT_S)
    # The executor may have left the configuration. The call is then not sent, and runs out of time.
    granted = (config.executors.get(executor) or ExecutorConfig()).context
    seen = [HookText(text=text.content, source=text.source) for text in texts if hook.sees(text)]
    call = Call(
        call_id=_new_id(t),
        tool=name,
        arguments=HookArguments(texts=seen).model_dump(),
        context={field: context[field] for field in granted if field in context},
        effect="read_only",
        approved=False,
        expires_at=moment(expires_at),
        max_result_bytes=config.kafka.limits.request,
        reply_to=t.reply_to,
        user_group=user_group(t.conversation.user),
        is_hook=True,
    )
    t.commands.append(Dispatch(executor, call, ticket))
    since, t.hooks_since = t.hooks_since or t.now, None
    wait = ForExecutor(t.now, expires_at + _GRACE_S, executor)
    screening = Screening(subject, tuple(texts), tuple(hooks), ticket, context, wait, since)
    screenings = {**t.conversation.screenings, call.call_id: screening}
    t.conversation = replace(t.conversation, screenings=screenings)
    return screening


def holds(t: Transition, kind: type[OfCall], call_id: str) -> bool:
    subjects = [screening.subject for screening in t.conversation.screenings.values()]
    return any(isinstance(each, kind) and each.call_id == call_id for each in subjects)


def take(t: Transition, wanted: Callable[[Screening], bool]) -> list[Screening]:
    """End these screenings. What their hooks answer is ignored."""
    every = t.conversation.screenings
    if taken := {call_id: each for call_id, each in every.items() if wanted(each)}:
        for call_id in taken:
            hook_delays.tell_end(t, call_id)
        left = {call_id: each for call_id, each in every.items() if call_id not in taken}
        t.conversation = replace(t.conversation, screenings=left)
    return [*taken.values()]


def withheld(cause: str) -> str:
    """What stands in for a text about a call. Its status stays, as what has happened has."""
    return f"[The text was withheld. {cause}]"


def _new_id(t: Transition) -> str:
    """The count tells a conversation's apart, and the time those from before an erasure."""
    t.conversation = replace(t.conversation, hook_calls=t.conversation.hook_calls + 1)
    unique = repr((t.address, t.now, t.conversation.hook_calls))
    return f"hook_{hashlib.blake2b(unique.encode(), digest_size=12).hexdigest()}"
