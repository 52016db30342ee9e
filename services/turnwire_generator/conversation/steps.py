"""One step of a turn: what the model is asked, and what its answer leads to."""

import re
from functools import partial

from msgspec.json import encode

from turnwire_generator.conversation import (
    admission,
    calls,
    deadline,
    handoffs,
    hooks,
    images,
    offering,
    prompts,
    subagents,
    summaries,
    turns,
    window,
)
from turnwire_generator.conversation.commands import AbortModel, AskModel, CallModel, Share
from turnwire_generator.conversation.equality import fingerprint
from turnwire_generator.conversation.inputs import AttemptLost, ModelAnswered, PromptRefused
from turnwire_generator.conversation.screening import OfAnswer, Text
from turnwire_generator.conversation.state import Turn
from turnwire_generator.conversation.transition import Transition, moment
from turnwire_generator.pictures import images_of, loaded
from turnwire_generator.prompt import Answer, AssistantMessage, Basis, Correction, Prompt
from turnwire_generator.values import replace
from turnwire_schemas.events import AttemptFailed, Error, ErrorCode, StepFinished
from turnwire_schemas.limits import json_problem
from turnwire_schemas.strict_json import read_value
from turnwire_schemas.validation import CHECKS, Validator

_MAX_CORRECTIONS = 2
_CODE_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


def ask(t: Transition) -> None:
    turn = t.turn
    midway = turn.step > 1 or bool(turn.depth or turn.fitted)
    models = summaries.models(t) if turn.summarizing else t.agent.model
    t.commands.append(AskModel(t.focus, models, midway, t.conversation.user))


def advance(t: Transition) -> None:
    """All calls have their results."""
    t.turn = replace(t.turn, waiting_for="model", step=t.turn.step + 1)
    if t.turn.next_agent:
        handoffs.take_over(t)
    else:
        ask(t)


def on_slot_granted(t: Transition, model: str) -> None:
    if t.tokens_left == 0:  # Other agents have spent it.
        turns.fail(t, *_out_of_tokens(t))
        return
    deadline.start(t)
    model = model or (summaries.models(t) if t.turn.summarizing else t.agent.model)[0]
    if model != t.model_name:
        t.turn = replace(t.turn, model="" if model == t.agent.model[0] else model)
    if t.turn.summarizing:
        summaries.call_model(t, t.turn.summarizing)
        return
    prompt = _whole_prompt(t)
    search = window.search(t, prompt)
    if search is None:
        _call_model(t, prompt, None)
    elif search.is_hopeless:
        _overflow(t, f"The window holds {t.model.context_tokens} tokens.")
    elif summaries.begin(t, prompt.messages, search.sure_room):
        t.commands.append(AbortModel(t.focus))
        ask(t)
    else:
        _call_model(t, replace(prompt, messages=search.fit.messages), search.fit.room)


def _call_model(t: Transition, prompt: Prompt, room: tuple[int, int] | None) -> None:
    thread, turn, setup = t.thread, t.turn, prompts.setup(t)
    basis = Basis(
        setup.id,
        tools=prompts.offered(t, prompt.tools),
        start=thread.window_start or thread.summarized,
        end=thread.length,
        summary=thread.summarized,
        room=room,
        constrained=prompt.constrain_to is not None,
        max_output_tokens=prompt.max_output_tokens,
    )
    t.turn = turn = replace(turn, basis=basis, unheard=turn.unheard if turn.depth else ())
    if t.model.vision and any(map(images_of, prompt.messages)):
        load = partial(t.world.archive.image, t.address)
        prompt = replace(prompt, messages=[loaded(each, load) for each in prompt.messages])
    is_private = turn.owes_a_call or bool(hooks.of_turn(t, turn.ticket, "reply"))
    t.commands += Share(setup), CallModel(t.focus, turn, prompt, is_private)


def on_lost_attempt(t: Transition, lost: AttemptLost) -> None:
    turn = t.conversation.turns.get(lost.thread)
    if turn and (turn.ticket.request_id, turn.step) == (lost.request_id, lost.step):
        failed = AttemptFailed(
            **t.step_stamp(turn.ticket),
            step=lost.step,
            model=lost.model,
            started_at=moment(lost.started_at),
            cause=lost.cause,
        )
        t.publish(failed, turn.ticket)


def on_refusal(t: Transition, refused: PromptRefused) -> None:
    if window.shrink(t, _whole_prompt(t), refused.stated_window):
        ask(t)
    else:
        _overflow(t, refused.cause)


def _overflow(t: Transition, cause: str) -> None:
    message = f"The instructions, tools and this turn overflow the context window. {cause}"
    turns.fail(t, ErrorCode.CONTEXT_OVERFLOW, message)


def _whole_prompt(t: Transition) -> Prompt:
    history = window.read(t)
    if any(map(images_of, history)):
        history = images.for_model(history, prompts.setup(t).settings)
    tools = offering.offer(t, history)
    turn = t.turn
    # A constrained model cannot call tools, so it is left free until it has missed the schema.
    missed = turn.corrections and isinstance(history[-2], AssistantMessage)
    return prompts.assemble(
        t.address,
        t.agent.instructions,
        turn,
        tools,
        history,
        constrained=bool(missed and not turn.owes_a_call) or not tools,
        max_output_tokens=t.tokens_left,
    )


def on_answer(t: Transition, answered: ModelAnswered) -> None:
    answer = answered.answer
    is_cramped = not answered.was_streamed and window.had_too_little_room(t, answer)
    if is_cramped and window.shrink(t, _whole_prompt(t)):
        window.discard(t, answer)
        ask(t)
        return
    if chain := hooks.of_turn(t, t.turn.ticket, "reply"):
        held = OfAnswer(t.focus, answered.attempt, answered.started_at, replace(answer, content=""))
        if hooks.screen(t, held, [Text("reply", answer.content)], chain, t.turn.ticket, t.context):
            t.turn = replace(t.turn, waiting_for="hooks")
            return
    _use(t, answered, answer, None)


def on_screened(t: Transition, held: OfAnswer, outcome: str | Error) -> None:
    t.turn = replace(t.turn, waiting_for="model")
    if not t.has_agent:
        return  # The replica that has it will ask again.
    if t.model_name not in t.agent.model:
        ask(t)
    elif isinstance(outcome, Error):
        _use(t, held, held.answer, outcome)
    else:
        _use(t, held, replace(held.answer, content=outcome), None)


def _use(
    t: Transition, answered: ModelAnswered | OfAnswer, answer: Answer, refusal: Error | None
) -> None:
    omitted, tokens = window.end_step(t, answer)
    output, problem = (None, None) if refusal else _judge(t.turn, answer)
    turn, setup = t.turn, prompts.setup(t, answer.adapted)
    took_ms = round(1000 * (t.now - answered.started_at))
    basis = turn.basis and replace(
        turn.basis, input_tokens=tokens.input, output_tokens=tokens.output, duration_ms=took_ms
    )
    if basis and answer.adapted:
        basis = replace(basis, setup=setup.id)
        t.commands.append(Share(setup))
    t.turn = replace(
        turn, waiting_for="calls", tokens=turn.tokens + tokens, fault=None, basis=basis
    )
    if t.focus:
        subagents.spend(t, tokens)
    finished = StepFinished(
        **t.step_stamp(t.turn.ticket),
        step=t.turn.step,
        started_at=moment(answered.started_at),
        usage=tokens.as_usage(),
        content=answer.content,
        calls=0 if problem else len(answer.calls),
        problem=problem,
        omitted_messages=omitted,
        model=setup.model,
        agent_version=setup.agent_version,
        hooks_since=t.take_hook_wait(),
    )
    t.publish(finished, t.turn.ticket)
    if refusal:
        turns.end(t, refusal)
    elif problem:
        _correct(t, answer, problem)
    elif answer.calls:
        _make_calls(t, answer, answered.attempt)
    else:
        is_cut = answer.is_cut_off
        turns.end(t, turns.Reply(answer.content, output, t.turn.tokens.as_usage(), is_cut))


def _judge(turn: Turn, answer: Answer) -> tuple[object, str | None]:
    """Return the structured output, if there is one, or else why the answer cannot be used."""
    if answer.problem or answer.calls:
        return None, answer.problem
    if not answer.content.strip():
        return None, "The reply was empty."
    if turn.owes_a_call:
        return None, prompts.demand(turn.client_tools)
    if turn.response_schema is None:
        return None, None
    fenced = _CODE_FENCE.fullmatch(answer.content.strip())
    try:
        output = read_value(fenced[1] if fenced else answer.content)
    except ValueError as error:
        return None, f"The reply is unreadable: {error}."
    problem = json_problem(output) or Validator(turn.response_schema, is_stored=True).problem(
        output
    )
    return output, problem and f"The reply does not fit the JSON Schema: {problem}."


def _correct(t: Transition, answer: Answer, problem: str) -> None:
    if t.turn.corrections == _MAX_CORRECTIONS:
        tries = _MAX_CORRECTIONS + 1
        message = f"The model's answer could not be used, {tries} times in a row. {problem}"
        turns.fail(t, ErrorCode.BAD_MODEL_OUTPUT, message)
    elif limit := _limit_reached(t):
        turns.fail(t, *limit)
    else:
        if answer.content and not answer.problem:
            t.remember(AssistantMessage(answer.content))
        t.remember(Correction(f"{problem} Try again.", step=t.take_basis()))
        t.turn = replace(t.turn, corrections=t.turn.corrections + 1)


def _make_calls(t: Transition, answer: Answer, attempt: str) -> None:
    made = tuple([replace(call, id=f"call_{attempt}_{n}") for n, call in enumerate(answer.calls)])
    # The message must fit in a record. A server that misses its extras gets a placeholder.
    fits = answer.extras and len(encode(answer.extras)) <= t.world.config.kafka.limits.request
    extras = answer.extras if fits else None
    t.remember(AssistantMessage(answer.content, made, extras, t.take_basis()))
    with CHECKS.shared():
        checked = [admission.check(t, call) for call in admission.open_all(t, made)]
    marks = [fingerprint(call.tool, call.arguments) for call, _ in checked]
    repeats = [t.turn.fingerprints.count(mark) for mark in marks]
    t.turn = replace(
        t.turn, fingerprints=(*t.turn.fingerprints, *dict.fromkeys(marks)), corrections=0
    )
    if limit := _limit_reached(t):
        turns.fail(t, *limit)
    elif max(repeats) > t.agent.max_repeats:
        tool = made[repeats.index(max(repeats))].name
        turns.fail(t, ErrorCode.REPEATED_CALL, f"The model kept making the same call to {tool!r}.")
    else:
        for (call, problem), count in zip(checked, repeats, strict=True):
            if count < t.agent.max_repeats:
                admission.admit(t, call, problem)
            else:
                advice = "This very call was made before. Answer with what you have."
                calls.finish(t, call, "invalid", advice)


def _limit_reached(t: Transition) -> tuple[ErrorCode, str] | None:
    """Why there can be no further step. Calls whose results no step would read do not run."""
    if t.turn.step >= t.agent.max_steps:
        return ErrorCode.STEP_LIMIT, f"No reply after {t.turn.step} steps, the agent's `max_steps`."
    return _out_of_tokens(t) if t.tokens_left == 0 else None


def _out_of_tokens(t: Transition) -> tuple[ErrorCode, str]:
    budget = "the turn's" if t.turn.depth else t.agent.max_turn_tokens
    return ErrorCode.TOKEN_BUDGET, f"No reply within {budget} tokens (`max_turn_tokens`)."
