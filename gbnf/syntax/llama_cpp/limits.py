"""What stock llama.cpp takes."""

import re
from collections.abc import Iterable

from gbnf.syntax.analysis import walk
from gbnf.syntax.tree import Node, Tokens

NAME = re.compile(r"[A-Za-z0-9-]+")
REPETITIONS = 2000  # For a bound, and for a bound times the rules inside the repeated group.
DEPTH = 256  # For nested groups, and for rules that each start with the next.
SEARCH_STEPS = 10_000_000  # What we let its search for left recursion cost; it has no limit of its own.

CONVERT_HINT = "it works here, and `gbnf convert` rewrites it for llama.cpp"


def clashing_token_sets(bodies: Iterable[Node]) -> set[Tokens]:
    """The token sets that start as another does.

    llama.cpp factors the common start out of alternatives, and aborts if that cuts a set in two.
    """
    by_start: dict[tuple[int, bool], dict[str, Tokens]] = {}
    for node in walk(*bodies):
        if isinstance(node, Tokens) and node.ranges:
            # The repr tells <[1]> from <[1-1]>.
            by_start.setdefault((node.ranges[0][0], node.negated), {})[repr(node.ranges)] = node
    return {node for sets in by_start.values() if len(sets) > 1 for node in sets.values()}
