"""Why a JSON text does or does not match a schema's grammar, whatever its layout."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from gbnf.constraints.constraint import Constraint
from gbnf.debug.explain import Verdict, explain
from gbnf.errors import SchemaError
from gbnf.json.pointers import JsonPath, path_of_pointer, spelled_path
from gbnf.json.scanner import compacted, path_at, repeated_keys, span_of_path
from gbnf.schema.compiler import CompiledSchema, Mismatch
from gbnf.schema.parts import parts_of
from gbnf.support import files
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Diagnostic

_SHOWN_KEYS = 12
_LAYOUT = re.compile(r'["\[](?: |\\[tnr])+["\]]')  # A literal or class of whitespace.


def explain_json(
    constraint: Constraint, in_any_order: Callable[[bool], Constraint], text: str, *, with_parse: bool = False
) -> Verdict:
    """The constraint must allow the compact layout.

    `in_any_order` compiles its schema again for keys in any order and, if given True, for unlisted ones too.
    """
    assert constraint.schema is not None
    compact, offsets = compacted(text)
    verdict = explain(constraint, compact, with_parse=with_parse)
    stop = verdict.refusal
    path: JsonPath = ()
    if stop is not None and stop.span is not None:
        start = offsets[stop.span.start]
        stop = replace(stop, span=Span(start, start + (stop.code == "wrong")))
        path = path_at(text, start)
        expected = [each for each in verdict.expected if not _LAYOUT.fullmatch(each)] or verdict.expected
        verdict = replace(verdict, refusal=stop, expected=expected, path=spelled_path(path))
    try:
        value = files.parse_json(text)
    except SchemaError as error:
        if stop is None:
            raise
        return replace(verdict, refusal=replace(stop, hint=str(error)) if stop.code == "wrong" else stop)
    if stop is not None and (repeated := next(repeated_keys(text), None)):
        place, span = repeated
        message = f"wrong at {spelled_path(place)}: the object has this key already"
        return Verdict(Diagnostic("wrong", message, span, "remove one of the two"), path=spelled_path(place))
    try:
        constraint.schema.validate(value)
    except Mismatch as problem:
        place = path_of_pointer(problem.path, value)
        message = f"wrong at {spelled_path(place)}: {_abridged(problem.message)}"
        # Where the grammar stopped says more, unless it stopped for another reason, such as key order.
        if stop is not None and path == place:
            return replace(verdict, refusal=Diagnostic("wrong", message, stop.span))
        return Verdict(Diagnostic("wrong", message, span_of_path(text, place)), path=spelled_path(place))
    if stop is None:
        return verdict
    respelled = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if constraint.accepts(respelled):
        code, message = "spelling", "and only the spelling of a string or number differs"
        hint = "the grammar writes one spelling, such as é for \\u00e9 and 100.0 for 1e2"
    elif in_any_order(False).accepts(respelled):
        code, message = "key-order", "and only its key order differs"
        order = next(_declared_orders(constraint.schema, value, path), "")
        hint = f"the grammar writes keys in the order of the schema's properties{order}"
        hint += "; --key-order any allows the others"
    elif in_any_order(True).accepts(respelled):
        code, message = "extra-key", "but it has a key that the schema does not list"
        hint = 'list the key in "properties", or pass --extra-keys'
    else:
        code, message = "unwritten", f"but the grammar never writes {spelled_path(path)} like this"
        hint = "some valid texts are never written, such as 1.0 for an integer or a string unlike its format"
    return replace(verdict, refusal=Diagnostic(code, f"the JSON is valid, {message}", stop.span, hint))


def _abridged(message: str) -> str:
    """jsonschema's messages quote the whole value."""
    return message if len(message) <= 240 else f"{message[:100]} ... {message[-130:]}"


def _declared_orders(schema: CompiledSchema, value: Any, path: JsonPath) -> Iterator[str]:
    """The right order for each object on the path whose keys the schema lists in just one other order."""
    listed = [part["properties"] for part in parts_of(schema) if isinstance(part.get("properties"), dict)]
    for depth in range(len(path) + 1):
        if isinstance(value, dict):
            fitting = (keys for keys in listed if keys.keys() >= value.keys())
            orders = {tuple(key for key in keys if key in value) for keys in fitting}
            if len(orders) == 1 and (order := orders.pop()) != tuple(value):
                shown = ", ".join(json.dumps(key, ensure_ascii=False) for key in order[:_SHOWN_KEYS])
                yield f", in {spelled_path(path[:depth])}: {shown}" + ", ..." * (len(order) > _SHOWN_KEYS)
        value = value[path[depth]] if depth < len(path) else None
