"""OpenAI's chat completions API, with an agent in place of a model."""
