"""JSON Schema to syntax tree, and Python types to JSON Schema."""
