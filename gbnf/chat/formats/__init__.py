"""How a family of models writes thoughts, answers and tool calls."""
