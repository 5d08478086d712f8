"""The types and values that a schema lists, and the names that it gives to those values."""

from typing import Any

MEMBER_NAMES = "x-member-names"  # Of a Python Enum.
NAMES_KEYWORDS = (MEMBER_NAMES, "x-enum-varnames", "x-enumNames", "enumNames")


def types_of(part: dict[str, Any]) -> list[str]:
    given = part.get("type")
    return [kind for kind in (given if isinstance(given, list) else [given]) if isinstance(kind, str)]


def listed_values(part: dict[str, Any]) -> list[Any]:
    """Those of its `const` or `enum`."""
    values = [part["const"]] if "const" in part else part.get("enum")
    return values if isinstance(values, list) else []


def named_values(part: dict[str, Any]) -> list[tuple[Any, str]]:
    """Each listed value with its name: the `title` of a `const`, or the names beside an `enum`."""
    values = listed_values(part)
    names = next((part[keyword] for keyword in NAMES_KEYWORDS if keyword in part), [part.get("title")])
    if not isinstance(names, list) or len(names) != len(values):
        return []
    return [(value, name) for value, name in zip(values, names, strict=True) if isinstance(name, str)]


def telling_names(part: dict[str, Any]) -> list[tuple[Any, str]]:
    """Those whose name does not just repeat the value."""
    named = named_values(part)
    return [(value, name) for value, name in named if name.lower() not in ("", str(value).lower())]
