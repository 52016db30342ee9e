"""Counts durations in bins that are each 10% wider than the last.

A histogram is one integer, with 32 bits for each bin. So histograms are merged by adding them.
"""

import math
import struct
from bisect import bisect_left
from itertools import accumulate

_SHORTEST_S = 0.005
_RATIO = 1.1
_LAST_BIN = 240
"""It starts at over a year."""


def of(seconds: float) -> int:
    place = round(math.log(max(seconds / _SHORTEST_S, 1), _RATIO))
    return 1 << 32 * min(place, _LAST_BIN)


def percentile(histogram: int, percent: int) -> float | None:
    """Within 5% of the duration that this many percent do not pass."""
    if not histogram:
        return None
    so_far = list(accumulate(count for [count] in struct.iter_unpack("<I", encode(histogram))))
    return round(_SHORTEST_S * _RATIO ** bisect_left(so_far, so_far[-1] * percent / 100), 5)


def encode(histogram: int) -> bytes:
    return histogram.to_bytes((histogram.bit_length() + 31) // 32 * 4, "little")


def decode(stored: bytes) -> int:
    return int.from_bytes(stored, "little")


def merge(first: bytes, second: bytes) -> bytes:
    return encode(decode(first) + decode(second))
