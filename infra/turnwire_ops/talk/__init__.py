"""Shows turns to a person at a terminal, and asks for their decisions."""
