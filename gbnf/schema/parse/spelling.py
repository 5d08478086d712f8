"""Finds words in a schema that look like keywords gone wrong, which validators pass over in silence."""

import difflib

from gbnf.schema.parse.dialects import UNDECLARED, subschemas
from gbnf.schema.parse.locations import Json, escaped

_ANNOTATIONS = frozenset(
    """
    $schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions title
    description default examples example deprecated readOnly writeOnly contentEncoding contentMediaType
    contentSchema discriminator externalDocs xml name version
    """.split()  # noqa: SIM905
)
_SYNONYMS = {"min": "minimum", "max": "maximum", "regex": "pattern", "props": "properties", "choices": "enum"}
_BY_LETTERS = {keyword.lower().lstrip("$"): keyword for keyword in UNDECLARED.keywords | {"$defs", "$schema"}}


def misspelt_keywords(schema: Json) -> list[tuple[str, str, str]]:
    """The pointer, the word and the keyword that was likely meant, in the order of the document."""
    found = []
    pending = [("", schema)] if isinstance(schema, dict) else []
    while pending:
        pointer, current = pending.pop()
        for word in current:
            if suggestion := _suggestion(word):
                found.append((f"{pointer}/{escaped(word)}", word, suggestion))
        inside = [
            (pointer + "".join(f"/{escaped(s)}" for s in steps), inner)
            for steps, inner in subschemas(current)
        ]
        pending += reversed(inside)
    return found


def _suggestion(word: str) -> str | None:
    if word in UNDECLARED.keywords or word in _ANNOTATIONS or word.startswith(("x-", "_")):
        return None
    letters = word.lower().lstrip("$").replace("_", "").replace("-", "").replace(" ", "")
    if letters in _SYNONYMS:
        return _SYNONYMS[letters]
    close = difflib.get_close_matches(letters, _BY_LETTERS, n=1, cutoff=0.75 if len(letters) < 6 else 0.8)
    return _BY_LETTERS[close[0]] if close else None
