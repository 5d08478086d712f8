"""Random JSON texts that are valid, also where the grammar alone does not make them so."""

import json
import random

from gbnf.errors import SchemaError
from gbnf.schema.compiler import CompiledSchema
from gbnf.schema.validation import passes_everywhere
from gbnf.syntax.examples import example

_DRAWS = 120


def valid_example(compiled: CompiledSchema, seed: int | None) -> str:
    """Prefers a text that jsonschema accepts as it comes, with only Python's patterns and floats."""
    seeds = random.Random(seed)
    second_best = None
    for draw in range(_DRAWS):
        # Later draws make fewer free choices, and so have fewer places to go wrong.
        fuel = None if draw < 10 else seeds.randint(1, 2 * (_DRAWS - draw))
        text = example(compiled.tree, seeds.getrandbits(64), fuel=fuel)
        value = json.loads(text)
        if passes_everywhere(compiled.documents, value):
            return text
        if second_best is None and compiled.is_valid(value):
            second_best = text
    if second_best is None:
        pointer, keyword, _ = compiled.unenforced[0] if compiled.unenforced else ("", None, "")
        raise SchemaError(f"none of {_DRAWS} random texts was valid", pointer=pointer, keyword=keyword)
    return second_best
