"""A handoff changes the conversation's agent, and keeps its history."""

from turnwire_generator.conversation.ticket import Ticket
from turnwire_generator.conversation.transition import Transition
from turnwire_generator.values import replace
from turnwire_schemas.calls import Status
from turnwire_schemas.config import HANDOFF_PREFIX
from turnwire_schemas.events import AgentChanged
from turnwire_schemas.requests import Message


def hand_over(t: Transition, tool: str) -> tuple[Status, str]:
    """Return the call's result. The step's other calls end under the agent that made them."""
    turn, agent = t.turn, tool.removeprefix(HANDOFF_PREFIX)
    if turn.next_agent:
        return "invalid", f"The conversation is already being handed to {turn.next_agent}."
    t.turn = replace(turn, next_agent=agent)
    if agent != t.conversation.agent:  # A background call's turn keeps an earlier agent.
        _change(t, turn.ticket, agent, previous=t.conversation.agent or turn.ticket.agent)
    # The new agent reads this. A small model takes "handed to billing" to mean that all is done.
    return "ok", f"You are now the {agent} agent. The user's request is yours to carry out."


def take_over(t: Transition) -> None:
    turn = t.turn
    t.turn = replace(
        turn,
        ticket=replace(turn.ticket, agent=turn.next_agent, result_hooks=(), reply_hooks=()),
        next_agent="",
        narrowed_for=turn.narrowed_for or turn.ticket.agent,
        offered=None,
        waiting_for="catalog",
        give_up_at=None,
    )


def agent_for(t: Transition, ticket: Ticket, message: Message) -> str:
    """A message goes to the agent that has the conversation, unless it names one and so moves it.

    If that agent has been removed for good, the client's first takes over.
    """
    current = t.conversation.agent
    if not current or ticket.ended_call_id or message.agent:
        return ticket.agent
    return current if current in t.world.config.agents or t.world.is_rolling_out() else ticket.agent


def route(t: Transition, ticket: Ticket, message: Message) -> Ticket:
    current = t.conversation.agent
    if not current or ticket.ended_call_id:
        return ticket
    if (agent := agent_for(t, ticket, message)) != current:
        _change(t, ticket, agent, previous=current)
    return replace(ticket, agent=agent)


def _change(t: Transition, ticket: Ticket, agent: str, *, previous: str) -> None:
    t.conversation = replace(t.conversation, agent=agent)
    t.publish(AgentChanged(**t.stamp(ticket), agent=agent, previous=previous), ticket)
