"""What follows once a hook has answered, or has not."""

from typing import assert_never

from pydantic import ValidationError

from turnwire_generator.conversation import admission, calls, hooks, mailbox, results, steps
from turnwire_generator.conversation.commands import NoteHook
from turnwire_generator.conversation.inputs import ResultArrived
from turnwire_generator.conversation.screening import (
    OfAnswer,
    OfDeferral,
    OfLateResult,
    OfProgress,
    OfRequest,
    OfResult,
    OfTask,
    Screening,
    Text,
)
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.values import replace
from turnwire_schemas.calls import HookVerdict, Result
from turnwire_schemas.events import Error, ErrorCode
from turnwire_schemas.limits import MAX_NOTE_CHARS


def on_result(t: Transition, screening: Screening, arrived: ResultArrived) -> None:
    if arrived.executor != screening.wait.executor:
        return
    hook, verdict = screening.hooks[0], _read(arrived.result)
    if verdict and verdict.refusal is not None:
        reason = f"The hook {hook.path} refused it: {verdict.refusal[:MAX_NOTE_CHARS]}"
        fail(t, screening, Error.of(ErrorCode.BLOCKED, reason))
    elif arrived.result.status == "invalid" and t.world.catalogs.hook(hook.path):
        problem = f"The hook {hook.path} needs a field of `context` that it was not given."
        fail(t, screening, Error.of(ErrorCode.MISCONFIGURED, problem))
    elif verdict is None or len(verdict.texts) != sum(map(hook.sees, screening.texts)):
        # What it said instead may quote the text.
        fail(t, screening, _unanswered(t, screening, "gave no verdict. See its executor's log"))
    else:
        _end(t, screening, None)
        changes = iter(verdict.texts)
        texts = [
            _changed(text, next(changes)) if hook.sees(text) else text for text in screening.texts
        ]
        subject, rest = screening.subject, screening.hooks[1:]
        if not hooks.screen(t, subject, texts, rest, screening.ticket, screening.context):
            _carry_on(t, screening, texts, None)


def expire_next(t: Transition, until: float) -> bool:
    """Return whether one was due."""
    due = [each for each in t.conversation.screenings.values() if each.wait.expires_at <= until]
    if due:
        fail(t, due[0], _unanswered(t, due[0], "did not answer in time"))
    return bool(due)


def fail(t: Transition, screening: Screening, error: Error) -> None:
    _end(t, screening, error)
    stand_in = hooks.withheld(error.message)
    _carry_on(t, screening, [Text(text.source, stand_in) for text in screening.texts], error)


def _read(result: Result) -> HookVerdict | None:
    if result.status != "ok" or result.original_bytes is not None:
        return None
    try:
        return HookVerdict.model_validate_json(result.content)
    except ValidationError:
        return None


def _changed(text: Text, content: str | None) -> Text:
    return text if content is None else replace(text, content=content)


def _unanswered(t: Transition, screening: Screening, how: str) -> Error:
    path = screening.hooks[0].path
    how = how if t.world.catalogs.hook(path) else "is not among those that its executor announces"
    return Error.of(ErrorCode.TOOLS_UNAVAILABLE, f"The hook {path} {how}.")


def _end(t: Transition, screening: Screening, error: Error | None) -> None:
    hooks.take(t, lambda each: each is screening)
    t.hooks_since = screening.since
    t.commands.append(
        NoteHook(screening.hooks[0].path, screening.wait.since, screening.ticket, error)
    )


def _carry_on(t: Transition, screening: Screening, texts: list[Text], error: Error | None) -> None:
    subject, text = screening.subject, texts[0].content
    match subject:
        case OfRequest():
            mailbox.start_screened(t, subject.number, error or texts)
        case OfAnswer():
            t.focus = subject.thread
            steps.on_screened(t, subject, error or text)
        case OfTask() | OfResult():
            call = calls.find(t, subject.call_id)
            assert call is not None  # Its screening ends with it.
            if isinstance(subject, OfResult):
                calls.finish_screened(t, call, subject, text, () if error else subject.images)
            elif error:
                calls.finish(t, call, "error", f"The task was not given. {error.message}")
            else:
                admission.delegate(t, replace(call, arguments={"task": text}))
        case OfLateResult():
            results.tell_late(t, subject, text)
        case OfProgress():
            results.show_progress(t, subject, text)
        case OfDeferral():
            results.defer(t, subject, *[each.content for each in texts])
        case _:
            assert_never(subject)
