"""Guesses which partitions the next transaction will write, so that they can join it beforehand.

A right guess takes one of a commit's three round trips out of the turn's time. A wrong one costs a
request and some markers, so guesses are acted on only while the last one was right.
"""

from collections.abc import Set

from turnwire.runtime.batches import Target


class Lookahead:
    def __init__(self) -> None:
        self._guess: Set[Target] = frozenset()
        self._was_right = False

    def after(self, written: Set[Target], of_open_turns: Set[Target]) -> Set[Target]:
        """Note what a transaction has written, and return the partitions to join to the next."""
        if self._guess:
            self._was_right = written <= self._guess
        self._guess = written & of_open_turns
        return self._guess if self._was_right else frozenset()
