"""What a prompt shows of the schema of a Python type."""

from __future__ import annotations

from typing import Any

from gbnf.regular.dialects import DIALECT_KEYWORD
from gbnf.schema.parse.reader import CHECKED_LATER, UNENFORCED
from gbnf.schema.python import decimals
from gbnf.schema.python.keywords import FORMAT_NAME

_FOR_THE_COMPILER = (DIALECT_KEYWORD, UNENFORCED, CHECKED_LATER)


def is_second_spelling(option: Any) -> bool:
    """Whether this option of a union is a Decimal in quotes. Models prefer it, if they are shown it."""
    return isinstance(option, dict) and option.get(FORMAT_NAME) == decimals.FORMAT


def for_prompt(schema: Any) -> Any:
    """The schema with names in place of spelled-out formats, and without what only the compiler needs."""
    if isinstance(schema, list):
        return [for_prompt(item) for item in schema if not is_second_spelling(item)]
    if not isinstance(schema, dict):
        return schema
    shown = {key: for_prompt(value) for key, value in schema.items() if key not in _FOR_THE_COMPILER}
    if isinstance(name := shown.get(FORMAT_NAME), str):
        return {key: shown[key] for key in shown if key not in (FORMAT_NAME, "pattern")} | {"format": name}
    match shown.get("anyOf"):
        case [dict() as number] if decimals.is_number(number):
            del shown["anyOf"]
            return number | shown
    return shown
