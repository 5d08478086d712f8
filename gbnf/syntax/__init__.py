"""GBNF text, the syntax tree and llama.cpp's rule elements."""
