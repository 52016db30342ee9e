"""The gateway: HTTP, server-sent events and the console, over the same topics."""
