"""A SQLite index of the served clients' events. It can be deleted at any time, and is rebuilt."""

from turnwire_gateway.index.follower import Index

__all__ = ["Index"]
