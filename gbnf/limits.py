"""Every limit on input size. docs/limits.md explains them."""

# Python frames that one operation may use; see recursion.py.
RECURSION_FRAMES = 40_000

# Grammars
FILE_BYTES = 64 << 20  # Of a grammar or schema file.
GRAMMAR_CHARACTERS = 8_000_000  # Of GBNF text.
GRAMMAR_PARTS = 1_200_000  # Names, literals, classes and operators in GBNF text.
GRAMMAR_NESTING = 1_000  # Groups and repetitions inside one another.
GRAMMAR_REPETITIONS = 10**10  # A repetition's bound, multiplied by those around it.
SHORTEST_TEXT = 2_000_000  # Characters in the shortest text that GBNF matches, and in an example.
REWRITTEN_OPTIONS = 200_000  # Alternatives written to remove left recursion.
GRAMMAR_ELEMENTS = 4_000_000  # Rule elements handed to llama.cpp.
EXPLAINING_STEPS = 20_000_000  # Parser steps to explain one text.
REPORTED_MISTAKES = 100  # Syntax errors after which reading stops.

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
CONTAINS_COUNT = 2_000  # items that are counted one by one, beside `contains`
UNIQUE_STATES = 4_096  # sets of items seen so far, for uniqueItems over an enum
INTEGER_DIGITS = 21  # of a number, unless a bound of the schema is longer
FRACTION_DIGITS = 21
INDENT = 128  # spaces or tabs after a line break, with whitespace="flexible"

# Matching
CACHE_MEGABYTES = 256  # States and masks of all grammars together; GBNF_CACHE_MB overrides it.
CACHED_SCHEMAS = 512  # Compiled schemas that are kept for reuse. They too stay within CACHE_MEGABYTES,
COMPILED_BYTES = 200  # at about this many bytes for each character of their text.
FORCED_BYTES = 4096  # How far ahead forced text is followed at a time.
STEP_WORK = 1_000_000  # Parts of expressions that one mask or one token may visit.
NATIVE_STACKS = 20_000  # Readings of one text that the llama.cpp engine may keep open,
NATIVE_PATHS = 5_000_000  # and the paths that it may try for one step: some seconds of work.
ENDING_BYTES = 1_000_000  # The longest shortest output that can be planned.
DISTINCT_SEARCH_STEPS = 20_000  # Bytes tried to end an array or object without a repeat.

# Images
IMAGE_PIXELS = 80_000_000  # A larger image is refused before it is decoded.
IMAGE_SIDE = 4096  # A longer side is scaled down to this.
