"""Compares values as JSON does: `1` is `1.0` but not `true`, and the order of keys is nothing."""

import hashlib

import msgspec


def same(left: object, right: object) -> bool:
    return _encode(_canonical(left)) == _encode(_canonical(right))


def fingerprint(tool: str, arguments: object) -> str:
    return literal_fingerprint(tool, _canonical(arguments))


def literal_fingerprint(tool: str, arguments: object) -> str:
    """Tells `1` from `1.0`, as the fingerprints stored in format version 1 do."""
    return hashlib.blake2b(_encode((tool, arguments)), digest_size=8).hexdigest()


def _canonical(value: object) -> object:
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_canonical, value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value


_encode = msgspec.json.Encoder(order="sorted").encode
