"""Hands out one model's slots: round by client, then by user, weighted by the tokens used.

A client's conversations that name no user count as one user. A user's calls go in their order,
except that those which continue a turn go first. No slot stays free while a call may have it.

Calls that start together cost less. But once there are many, one starts in each round of the event
loop: a turn takes a hundred rounds or so, and each would be long if it carried a thousand calls.
"""

import asyncio
from collections import OrderedDict

from msgspec import Struct, field

from turnwire_generator.inference.quotas import Quotas
from turnwire_generator.inference.rounds import FIRST_ESTIMATE, Round, Share

_FEW_CALLS = 128
_SMOOTHING = 0.2
_RECHECK_S = 0.1
"""A client that is out of tokens may get some back early, from an estimate that was too high."""


class Place(Struct, eq=False, kw_only=True):
    """A call's place in a queue, and then its slot. A burst makes a hundred thousand."""

    client: str
    user: str | None
    midway: bool
    has_slot: bool = False
    share: "_User | None" = None
    """Set while it is in a queue, or has a slot."""
    estimate: float = 0
    """What it counts for until it is charged."""
    priority: int = 0
    """For a server that queues calls itself. It grows with the slots that its owner holds."""

    def start(self) -> None:
        """It has been given a slot, which it keeps until it leaves."""
        raise NotImplementedError


class _User(Share, eq=False, kw_only=True):
    midway: OrderedDict[Place, None] = field(default_factory=OrderedDict)
    fresh: OrderedDict[Place, None] = field(default_factory=OrderedDict)

    def line(self, place: Place) -> OrderedDict[Place, None]:
        return self.midway if place.midway else self.fresh


class _Client(Share, eq=False, kw_only=True):
    name: str
    is_held: bool = False
    """It is over a quota, and a timer will bring it back into the round."""
    users: dict[str | None, _User] = field(default_factory=dict)
    round: Round[_User] = field(default_factory=Round)


class ModelQueue:
    """The calls of all partitions that wait for one model, or run on it."""

    def __init__(self, limit: int, quotas: Quotas) -> None:
        self.limit = limit
        self.running = 0
        self._places = 0
        self.quotas = quotas
        self._clients: dict[str, _Client] = {}
        self._round: Round[_Client] = Round()
        self._estimate = FIRST_ESTIMATE
        self._is_spent = False
        """No more calls may start in this round of the event loop."""

    def __len__(self) -> int:
        return sum(self.waiting_by_client.values())

    @property
    def waiting_by_client(self) -> dict[str, int]:
        return {name: client.waiting for name, client in self._clients.items()}

    def join(self, place: Place) -> None:
        """Its `start` is called once it has a slot, which may be before this returns."""
        if not (client := self._clients.get(place.client)):
            weight = self.quotas.weight(place.client)
            client = _Client(name=place.client, weight=weight, estimate=self._estimate)
            self._clients[place.client] = client
        if not (user := client.users.get(place.user)):
            user = client.users[place.user] = _User(estimate=client.estimate)
        place.share = user
        self._places += 1
        user.line(place)[place] = None
        user.waiting += 1
        client.waiting += 1
        was_midway, user.is_midway = user.is_midway, bool(user.midway)
        if user.waiting == 1:
            client.round.enter(user)
        elif user.is_midway != was_midway:
            client.round.update(user)
        if client.waiting == 1:
            self._round.enter(client)
        self._fill()

    def charge(self, place: Place, tokens: int) -> None:
        """Count the input and output tokens of its answer. Call this before it leaves."""
        if not (place.has_slot and (user := place.share)):
            return
        client, tokens = self._clients[place.client], max(tokens, 1)
        _count(client, user, tokens - place.estimate)
        self.quotas.spend(place.client, tokens)
        self._unreserve(place)
        self._estimate += _SMOOTHING * (tokens - self._estimate)
        for share in (client, user):
            share.estimate += _SMOOTHING * (tokens - share.estimate)
        client.round.update(user)
        self._round.update(client)

    def leave(self, place: Place) -> None:
        """Give up the place or the slot, if it still has one. It may then join any queue."""
        if not (user := place.share):
            return
        client, place.share = self._clients[place.client], None
        self._places -= 1
        if place.has_slot:
            # A call with no answer still counts in the round, as it has held a slot.
            self._unreserve(place)
            place.has_slot = False
            user.running -= 1
            client.running -= 1
            self.running -= 1
        else:
            _remove(place, client, user)
        if not (user.waiting or user.running):
            del client.users[place.user]
        if not client.users:
            del self._clients[place.client]
        self._fill()

    def _fill(self) -> None:
        while self.running < self.limit and not self._is_spent and (client := self._round.take()):
            if (wait_s := self.quotas.wait_s(client.name)) <= 0:
                if self._places > _FEW_CALLS:
                    self._is_spent = True
                    asyncio.get_running_loop().call_soon(self._next_round)
                self._grant(client)
            elif not client.is_held:
                client.is_held = True
                asyncio.get_running_loop().call_later(min(wait_s, _RECHECK_S), self._resume, client)

    def _next_round(self) -> None:
        self._is_spent = False
        self._fill()

    def _resume(self, client: _Client) -> None:
        client.is_held = False
        if client.waiting and not client.ticket:
            self._round.enter(client)
            self._fill()

    def _grant(self, client: _Client) -> None:
        user = client.round.take()
        assert user
        place = next(iter(user.midway or user.fresh))
        _remove(place, client, user)
        place.has_slot, place.estimate = True, user.estimate
        place.priority = round((client.running + user.running) / client.weight)
        user.running += 1
        client.running += 1
        self.running += 1
        _count(client, user, place.estimate)
        self.quotas.reserve(client.name, place.estimate)
        if user.waiting:
            client.round.requeue(user)
        if client.waiting:
            self._round.requeue(client)
        place.start()

    def _unreserve(self, place: Place) -> None:
        self.quotas.reserve(place.client, -place.estimate)
        place.estimate = 0


def _count(client: _Client, user: _User, tokens: float) -> None:
    user.used += tokens
    client.used += tokens / client.weight


def _remove(place: Place, client: _Client, user: _User) -> None:
    del user.line(place)[place]
    user.is_midway = bool(user.midway)
    for share in (client, user):
        share.waiting -= 1
        if not share.waiting:
            share.ticket = 0
