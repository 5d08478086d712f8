"""What a prompt shows of a schema: notations, the names of values, and as many labels as fit."""

import sys
import warnings
from itertools import accumulate
from typing import Any

from gbnf.regular.dialects import DIALECT_KEYWORD
from gbnf.schema.labels import NAMES_KEYWORDS, telling_names
from gbnf.schema.parse.reader import CHECKED_LATER, UNENFORCED
from gbnf.schema.python import datetimes, decimals
from gbnf.schema.python.keywords import FORMAT_NAME, Schema

ANY_ROOM = sys.maxsize
_SAMPLE = 2_000  # Characters of a list that is too long to show.
_HIDDEN = (DIALECT_KEYWORD, UNENFORCED, CHECKED_LATER, *NAMES_KEYWORDS)
_NOTATIONS = {
    "date": "YYYY-MM-DD",
    "time": "HH:MM:SS",
    "date-time": "YYYY-MM-DDTHH:MM:SS",
    # With no example: small models copy its units, and "12 days" becomes a valid PT12H.
    "duration": "duration, PnDTnHnMnS",
}
_ZONE = "+HH:MM or Z"


def is_second_spelling(option: Any) -> bool:
    """Whether this option of a union is a Decimal in quotes. Models prefer it, if they are shown it."""
    return isinstance(option, dict) and option.get(FORMAT_NAME) == decimals.FORMAT


def notation_of(schema: Schema) -> str:
    """How a date, time or duration is written, with the zone if it needs one. Empty for other schemas."""
    name = str(schema.get(FORMAT_NAME, schema.get("format")))
    return _NOTATIONS.get(name, "") + _ZONE * datetimes.needs_zone(schema)


def fitting(labels: list[Any], room: int) -> list[Any]:
    """The labels, or the first few if they take more than `room` characters."""
    ends = list(accumulate(len(str(label)) + 3 for label in labels))
    if not ends or ends[-1] <= max(room, _SAMPLE):
        return labels
    shown = labels[: max(1, sum(end <= _SAMPLE for end in ends))]
    message = f"the model is shown {len(shown)} of {len(labels):,} labels, as the context has no room for all"
    warnings.warn(f"{message}. It may still write any; a larger n_ctx shows more", stacklevel=2)
    return shown


def for_prompt(schema: Any, room: int = ANY_ROOM) -> Any:
    """The schema with names in place of spelled-out formats, and without what only the compiler needs.

    What else the model must know goes in the description, which every chat template shows.
    """
    if isinstance(schema, list):
        return [for_prompt(item, room) for item in schema if not is_second_spelling(item)]
    if not isinstance(schema, dict):
        return schema
    shown = {key: for_prompt(value, room) for key, value in schema.items() if key not in _HIDDEN}
    notes = [f"{name} = {value}" for value, name in fitting(telling_names(schema), room) if "enum" in schema]
    if isinstance(labels := shown.get("enum"), list):
        shown["enum"] = fitting(labels, room)
        notes += [f"one of {len(labels)} values like these"] * (len(shown["enum"]) < len(labels))
    if datetimes.needs_zone(schema) or "duration" in (schema.get(FORMAT_NAME), schema.get("format")):
        notes.append(notation_of(schema))
    if notes:
        shown["description"] = f"{shown.get('description', '')} ({', '.join(notes)})".lstrip()
    if isinstance(name := shown.get(FORMAT_NAME), str):
        return {key: shown[key] for key in shown if key not in (FORMAT_NAME, "pattern")} | {"format": name}
    match shown.get("anyOf"):
        case [dict() as number] if decimals.is_number(number):
            del shown["anyOf"]
            return number | shown
    return shown
