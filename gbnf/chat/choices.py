"""Lets the model name one of a few values in the way that it would unconstrained.

Forced to spell a label in one way, a model picks among continuations that it finds all unlikely,
and spelling decides more than meaning does.
"""

import json
from itertools import pairwise

from gbnf.schema.compiler import CompiledSchema

_WORDS = {"true": "yes", "false": "no", "null": "none"}


def choices_in(compiled: CompiledSchema) -> dict[str, str]:
    """A value's JSON by each way to write it, if the schema lists words that can be told apart bare."""
    values = {json.dumps(value, ensure_ascii=False): value for value in compiled.values or ()}
    names = {value if isinstance(value, str) else text: text for text, value in values.items()}
    if (
        len(names) != len(values)
        or not any(isinstance(value, str | bool) for value in values.values())
        or not all(name and name == name.strip() and name.isprintable() for name in names)
    ):
        return {}
    meanings: dict[str, set[str]] = {}
    for name, text in names.items():
        for word in (name, _WORDS.get(text, name)):
            for variant in (word, word[0].upper() + word[1:], word.capitalize(), word.lower()):
                for spelling in (variant, json.dumps(variant, ensure_ascii=False)):
                    meanings.setdefault(spelling, set()).add(text)
    spellings = {variant: min(texts) for variant, texts in meanings.items() if len(texts) == 1}
    spellings |= {text: text for text in names.values()} | names
    # After "Red" the model may want a full stop more than the end of its turn, and must not get "Redwood".
    for shorter, longer in pairwise(sorted(spellings)):
        if longer.startswith(shorter):
            for mark in ".,\n":
                spellings.setdefault(shorter + mark, spellings[shorter])
    return spellings
