"""A conversation among several agents."""

from tests.conversation.driver import HOURS, NOTIFY, RENEW, Driver, call, ids

AGENTS = {
    "a": {"tools": ["lib.hours", "lib.renew"], "delegates": ["research"], "handoffs": ["billing"]},
    "research": {
        "tools": ["lib.*"],
        "instructions": "Look it up.",
        "description": "Finds answers.",
        "delegates": ["research"],
        "handoffs": ["billing"],
    },
    "billing": {"tools": ["lib.notify"], "require_approval": ["lib.notify"], "handoffs": ["a"]},
}


class Team(Driver):
    """Each keyword is an agent, with what differs from `AGENTS`, or None to leave it out."""

    def __init__(self, **changes):
        super().__init__()
        self.use(**changes)

    def use(self, clients=None, generator=None, **changes):
        agents = {
            name: {"model": "m", **agent, **changes.get(name, {})}
            for name, agent in AGENTS.items()
            if changes.get(name, {}) is not None
        }
        for agent in agents.values():
            for key in ("delegates", "handoffs"):
                agent[key] = [other for other in agent.get(key, []) if other in agents]
        more = {"clients": {"default": {"agents": clients}}, "generator": generator}
        self.configure(agents=agents, executor={"context": ["member"]}, **more)
        self.announce(HOURS, RENEW, NOTIFY)
        self.announce(executor="other", hooks=["mask", "check"])

    def delegate(self, count=1, **fields):
        """Open a turn that starts sub-agents. Return their calls' ids."""
        return self.make(*[call("research", task=f"task {n}") for n in range(count)], **fields)

    def call_in(self, thread, *calls):
        return ids(self.answer(*calls, thread=thread))


def offered(prompt):
    return [tool.name for tool in prompt.tools]
