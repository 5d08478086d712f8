"""Finds misspelt keywords and formats, which validators pass over in silence."""

import difflib
from collections.abc import Iterator

from gbnf.json.pointers import pointer_to
from gbnf.schema.parse import formats
from gbnf.schema.parse.dialects import UNDECLARED, subschemas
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
    for place, word, meant in misspelt_keywords(schema):
        message = f"'{word}' is no keyword, so it has no effect"
        found.append(Finding("misspelt-keyword", pointer + place, message, f"did you mean '{meant}'?"))
    for place, part in _parts(schema):
        name = part.get("format")
        if isinstance(name, str) and name not in formats.NAMES and (meant := _format_meant(name)):
            message = f"'{name}' is no format that JSON Schema defines, so it has no effect"
            found.append(
                Finding("misspelt-format", f"{pointer}{place}/format", message, f"did you mean '{meant}'?")
            )
    return found


def misspelt_keywords(schema: Json) -> list[tuple[str, str, str]]:
    """The pointer, the word and the keyword that was likely meant, in the order of the document."""
    return [
        (pointer + pointer_to([word]), word, suggestion)
        for pointer, part in _parts(schema)
        for word in part
        if (suggestion := _suggestion(word))
    ]


def _parts(schema: Json) -> Iterator[tuple[str, dict[str, Json]]]:
    pending = [("", schema)] if isinstance(schema, dict) else []
    while pending:
        pointer, part = pending.pop()
        yield pointer, part
        pending += reversed([(pointer + pointer_to(steps), inner) for steps, inner in subschemas(part)])


def _format_meant(name: str) -> str:
    letters = "".join(filter(str.isalnum, name.lower()))
    if letters in _FORMAT_SYNONYMS:
        return _FORMAT_SYNONYMS[letters]
    close = difflib.get_close_matches(letters, _FORMAT_BY_LETTERS, n=1, cutoff=0.75)
    is_own = (
        letters.startswith(("int", "uint", "uuid")) and letters[-1].isdigit()
    )  # As in OpenAPI and pydantic.
    return _FORMAT_BY_LETTERS[close[0]] if close and not is_own else ""


def _suggestion(word: str) -> str | None:
    if word in UNDECLARED.keywords or word in _ANNOTATIONS or word.startswith(("x-", "_")):
        return None
    letters = word.lower().lstrip("$").replace("_", "").replace("-", "").replace(" ", "")
    if letters in _SYNONYMS:
        return _SYNONYMS[letters]
    close = difflib.get_close_matches(letters, _BY_LETTERS, n=1, cutoff=0.75 if len(letters) < 6 else 0.8)
    return _BY_LETTERS[close[0]] if close else None
