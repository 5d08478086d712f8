"""One row of a job: as it was read, and what became of it."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gbnf.json.values import to_json


@dataclass(frozen=True)
class Row:
    """One record of the input, which starts on `line`. `problem` says why it could not be read.

    In a table, `cells` has the row by position, also where a column has no name or shares one.
    `lines` are those of a CSV file that it was read from.
    """

    line: int
    columns: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    cells: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    has_stray_quote: bool = False


@dataclass(frozen=True)
class Outcome:
    """`value` is JSON text on one line.

    `fields` has each field's `confidence`, `span` and so on, by JSON pointer. `probabilities` has each label
    of a choice. These and `looped` are None where they would say nothing.
    """

    line: int
    id: Any
    value: str = "null"
    error: str | None = None
    stop_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    fields: dict[str, dict[str, Any]] | None = None
    probabilities: dict[str, float] | None = None
    truncated_tokens: int = 0
    looped: bool | None = None


class Written(NamedTuple):
    """What resuming reads back of a row in the output."""

    job: str
    line: int
    error: str | None
    stop_reason: str | None
    truncated_tokens: int = 0
    digest: str | None = None


def to_text(value: Any) -> str:
    """A string itself, and anything else as JSON."""
    return value if isinstance(value, str) else to_json(value)


def from_json(text: str | bytes) -> Any:
    """A model may write a number that no `int` or `float` holds. It stays text."""
    return json.loads(
        text,
        parse_int=lambda digits: int(digits) if len(digits) < 1000 else digits,
        parse_float=lambda digits: float(digits) if math.isfinite(float(digits)) else digits,
    )
