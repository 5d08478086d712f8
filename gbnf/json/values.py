"""JSON values: their text and kinds, and what it means for two to be the same, as `Distinct` requires."""

import json
from collections.abc import Hashable
from typing import Any


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def of_type(kind: type, value: Any) -> Any:
    """The value if it is of that kind, and else an empty one."""
    return value if isinstance(value, kind) else kind()


def identity(value: Any) -> Hashable:
    """Equal exactly when JSON Schema calls the values equal: 1 and 1.0 are, 1 and true are not."""
    if isinstance(value, list):
        return ("array", *map(identity, value))
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    return ("boolean", value) if isinstance(value, bool) else value
