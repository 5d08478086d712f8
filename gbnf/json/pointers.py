"""Three ways to name a place in a JSON value: a path of keys and indexes, a JSON pointer, and JSONPath."""

import json
from collections.abc import Iterable
from typing import Any, TypeAlias

JsonPath: TypeAlias = tuple[str | int, ...]


def pointer_to(path: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def steps_of(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def path_of_pointer(pointer: str, value: Any = None) -> JsonPath:
    """Where the pointer leads through an array of `value`, the step is a number."""
    path: list[str | int] = []
    for step in steps_of(pointer):
        if isinstance(value, list):
            path.append(int(step))
            value = value[int(step)]
        else:
            path.append(step)
            value = value.get(step) if isinstance(value, dict) else None
    return tuple(path)


def spelled_path(path: JsonPath) -> str:
    """As JSONPath: `$.items[0]["unit price"]`."""
    steps = (
        f".{step}"
        if isinstance(step, str) and step.isidentifier()
        else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in path
    )
    return "$" + "".join(steps)
