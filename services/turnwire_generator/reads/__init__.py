"""Answers a client's queries from what is stored. Nothing here changes a conversation."""
