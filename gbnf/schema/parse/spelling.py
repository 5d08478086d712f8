"""Finds misspelt keywords and formats, which validators pass over in silence."""

import difflib

from gbnf.json.pointers import pointer_to
from gbnf.schema.parse import formats
from gbnf.schema.parse.dialects import UNDECLARED, walk
from gbnf.schema.parse.locations import Finding, Json

_ANNOTATIONS = frozenset(
    """
    $schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions title
    description default examples example deprecated readOnly writeOnly contentEncoding contentMediaType
    contentSchema discriminator externalDocs xml name version
    """.split()  # noqa: SIM905
)
_SYNONYMS = {"min": "minimum", "max": "maximum", "regex": "pattern", "props": "properties", "choices": "enum"}
_BY_LETTERS = {keyword.lower().lstrip("$"): keyword for keyword in UNDECLARED.keywords | {"$defs", "$schema"}}
_FORMAT_BY_LETTERS = {name.replace("-", ""): name for name in formats.NAMES}
_FORMAT_SYNONYMS = {"url": "uri", "guid": "uuid", "timestamp": "date-time"}


def misspellings(schema: Json, pointer: str = "") -> list[Finding]:
    """Those of a schema that stands at `pointer`."""
    found = []
    for path, part in walk(schema):
        for word, value in part.items():
            if meant := _keyword_meant(word):
                code, what = "misspelt-keyword", f"'{word}' is no keyword"
            elif word == "format" and isinstance(value, str) and (meant := _format_meant(value)):
                code, what = "misspelt-format", f"'{value}' is no format that JSON Schema defines"
            else:
                continue
            place = pointer + pointer_to((*path, word))
            found.append(Finding(code, place, f"{what}, so it has no effect", f"did you mean '{meant}'?"))
    return found


def _format_meant(name: str) -> str | None:
    letters = "".join(filter(str.isalnum, name.lower()))
    # OpenAPI and pydantic have formats such as int32 and uuid4.
    if name in formats.NAMES or (letters.startswith(("int", "uint", "uuid")) and letters[-1].isdigit()):
        return None
    return _FORMAT_SYNONYMS.get(letters) or _closest(letters, _FORMAT_BY_LETTERS, 0.75)


def _keyword_meant(word: str) -> str | None:
    if word in UNDECLARED.keywords or word in _ANNOTATIONS or word.startswith(("x-", "_")):
        return None
    letters = word.lower().lstrip("$").replace("_", "").replace("-", "").replace(" ", "")
    return _SYNONYMS.get(letters) or _closest(letters, _BY_LETTERS, 0.75 if len(letters) < 6 else 0.8)


def _closest(letters: str, names: dict[str, str], cutoff: float) -> str | None:
    return next((names[close] for close in difflib.get_close_matches(letters, names, 1, cutoff)), None)
