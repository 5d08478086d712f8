"""The keys of a dict, which JSON writes as strings whatever their type."""

import json
from collections.abc import Callable

from gbnf.schema.labels import MEMBER_NAMES
from gbnf.schema.parse.reader import UNENFORCED
from gbnf.schema.python import decimals
from gbnf.schema.python.bounds import FRACTION
from gbnf.schema.python.constraints import NUMERIC_KEYWORDS
from gbnf.schema.python.keywords import Schema, both, spelled_out

_WHOLE = "(?:0|-?[1-9][0-9]{0,20})"
_NUMERALS = {
    "integer": f"^{_WHOLE}$",
    "number": f"^(?:-0|{_WHOLE}){FRACTION}(?:e[-+]?[0-9]{{1,2}})?$",
}
_LISTED = {"boolean": [True, False], "null": [None]}


def key_schema(schema: Schema, resolve: Callable[[Schema], Schema]) -> Schema:
    """The strings that pydantic reads as a value of this schema. `resolve` follows a reference."""
    target = resolve(schema) | {key: value for key, value in schema.items() if key != "$ref"}
    kind = target.get("type")
    if kind == "string":
        return {key: value for key, value in schema.items() if key != "type"}
    values = [target["const"]] if "const" in target else target.get("enum", _LISTED.get(str(kind)))
    if values is not None:
        names = {MEMBER_NAMES: target[MEMBER_NAMES]} if MEMBER_NAMES in target else {}
        return {"enum": [value if isinstance(value, str) else json.dumps(value) for value in values], **names}
    if kind in _NUMERALS:
        return _numerals(target, spelled_out(kind, _NUMERALS[kind]))
    if "anyOf" in target:
        beside = {key: value for key, value in target.items() if key != "anyOf"}
        branches = [branch for branch in target["anyOf"] if not decimals.is_number(branch)]
        return {
            "anyOf": [key_schema(both(branch, beside), resolve) for branch in branches or target["anyOf"]]
        }
    if kind is not None or "$ref" in schema:
        raise TypeError(f"the keys of a dict must be strings or scalars, and these are {kind or 'object'}s")
    return schema


def _numerals(schema: Schema, texts: Schema) -> Schema:
    for part in (schema, *schema.get("allOf", ())):
        limits = {name: part[keyword] for name, keyword in NUMERIC_KEYWORDS.items() if keyword in part}
        if limits.pop("multiple_of", None):
            texts = texts | {UNENFORCED: f"a key must be a multiple of {part['multipleOf']}"}
        if limits:
            texts = decimals.limited_text(texts, limits) or texts
    return texts
