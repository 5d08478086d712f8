"""The decoding loop, prompts, tools and results."""
