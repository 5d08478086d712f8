"""The names that a schema gives to the values that it lists."""

from typing import Any

NAMES_KEYWORD = "x-enum-varnames"  # As OpenAPI's generators write it.


def named_values(part: dict[str, Any]) -> list[tuple[Any, str]]:
    """Each listed value with its name: the `title` of a `const`, or the names beside an `enum`."""
    values = [part["const"]] if "const" in part else part.get("enum", [])
    names = part.get(NAMES_KEYWORD, part.get("enumNames", [part.get("title")]))
    if not isinstance(names, list) or len(names) != len(values):
        return []
    return [(value, name) for value, name in zip(values, names, strict=True) if isinstance(name, str)]
