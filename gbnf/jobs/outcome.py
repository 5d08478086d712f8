"""What became of one row."""

import json
import math
from dataclasses import dataclass
from typing import Any, NamedTuple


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


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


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
