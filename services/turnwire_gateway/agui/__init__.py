"""AG-UI 1.0. A thread is a conversation, and a user's message is a turn with that message's id."""
