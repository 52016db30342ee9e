"""OpenAI's Responses API, with an agent in place of a model."""
