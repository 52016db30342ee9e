"""The executor: runs tool calls with its own credentials."""
