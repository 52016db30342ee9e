"""The HTTP routes, but for those that follow OpenAI's API."""
