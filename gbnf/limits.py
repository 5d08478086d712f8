"""Every limit on input size. docs/limits.md explains them."""

# Python frames that one operation may use; see recursion.py.
RECURSION_FRAMES = 40_000

# Grammars

# Regular expressions and automata
REGEX_LENGTH = 200_000  # characters
REGEX_DEPTH = 1_000  # nested groups
REGEX_SECONDS = 5  # to check one string against a pattern that has no automaton
AUTOMATON_STATES = 30_000  # of one deterministic automaton
AUTOMATON_STEPS = 1_500_000  # to build one automaton
COUNTED_STATES = 120_000  # of a pattern or format combined with a length

# Schemas
SCHEMA_DEPTH = 1_000  # nested schemas
SCHEMA_STEPS = 4_000_000  # to resolve the logic of one schema
UNIQUE_STATES = 4_096  # sets of items seen so far, for uniqueItems over an enum
INTEGER_DIGITS = 21  # of a number, unless a bound of the schema is longer
FRACTION_DIGITS = 21
INDENT = 128  # spaces or tabs after a line break, with whitespace="flexible"

# Matching

# Images
IMAGE_PIXELS = 80_000_000  # A larger image is refused before it is decoded.
IMAGE_SIDE = 4096  # A longer side is scaled down to this.
