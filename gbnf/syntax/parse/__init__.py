"""GBNF text to a checked syntax tree."""
