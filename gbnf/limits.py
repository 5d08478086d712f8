"""Every limit on input size. docs/limits.md explains them."""

# Python frames that one operation may use; see recursion.py.
RECURSION_FRAMES = 40_000

# Grammars

# Regular expressions and automata

# Schemas

# Matching

# Images
