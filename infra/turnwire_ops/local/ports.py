"""Finds free loopback ports, and asks what is on them."""

import random
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPException

LOOPBACK = "127.0.0.1"

# Below the range that outgoing connections draw from: one of those could take a server's port
# while it restarts.
_PORTS = range(20_000, 32_768)
_handed_out: set[int] = set()


def free_port(preferred: int | None = None) -> int:
    """Return `preferred` if it is free, or else a port that this process has not chosen before."""
    if preferred and _is_free(preferred):
        port = preferred
    else:
        unused = [port for port in _PORTS if port not in _handed_out]
        random.SystemRandom().shuffle(unused)
        port = next(filter(_is_free, unused))
    _handed_out.add(port)
    return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def answers(port: int, path: str) -> bool:
    """Whether an HTTP server there answers 200."""
    with closing(HTTPConnection(LOOPBACK, port, timeout=2)) as http:
        try:
            http.request("GET", path)
            with http.getresponse() as response:
                return response.status == 200
        except (OSError, HTTPException):
            return False


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
