"""OpenAI's HTTP API over a model. docs/serving.md describes it."""
