"""Why a JSON text does or does not match a schema's grammar, whatever its layout."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gbnf.debug.explain import Verdict, explain
from gbnf.debug.key_order import compact_json, in_accepted_order
from gbnf.errors import SchemaError
from gbnf.grammar import Grammar, constraint_of
from gbnf.json.pointers import path_of_pointer, spelled_path
from gbnf.json.scanner import compacted, path_at, repeated_keys, span_of_path
from gbnf.schema.compiler import Mismatch
from gbnf.support import files
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Diagnostic

_SHOWN_KEYS = 12
_LAYOUT = re.compile(r'["\[](?: |\\[tnr])+["\]]')  # A literal or class of whitespace.


def explain_json(
    grammar: Grammar, with_extra_keys: Callable[[], Grammar], text: str, *, with_parse: bool = False
) -> Verdict:
    """Both grammars must allow the compact layout, and the second also unlisted keys."""
    compact, offsets = compacted(text)
    verdict = explain(grammar, compact, with_parse=with_parse)
    stop = verdict.refusal
    path = None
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
    if problem := _mismatch(grammar, value):
        place = path_of_pointer(problem.path, value)
        invalid = Diagnostic(
            "wrong",
            f"wrong at {spelled_path(place)}: {_abridged(problem.message)}",
            span_of_path(text, place),
        )
        # Where the grammar stopped says more, unless it stopped for another reason, such as key order.
        if stop is not None and path == place:
            return replace(verdict, refusal=replace(invalid, span=stop.span))
        return Verdict(invalid, path=spelled_path(place))
    if stop is None:
        return verdict
    code, message, hint = _why_unwritten(grammar, with_extra_keys, value, path or ())
    return replace(verdict, refusal=Diagnostic(code, f"the JSON is valid, {message}", stop.span, hint))


def _abridged(message: str) -> str:
    """jsonschema's messages quote the whole value."""
    return message if len(message) <= 240 else f"{message[:100]} ... {message[-130:]}"


def _mismatch(grammar: Grammar, value: Any) -> Mismatch | None:
    schema = constraint_of(grammar).schema
    assert schema is not None
    try:
        schema.validate(value)
    except Mismatch as problem:
        return problem
    return None


def _why_unwritten(
    grammar: Grammar, with_extra_keys: Callable[[], Grammar], value: Any, path: tuple[str | int, ...]
) -> tuple[str, str, str]:
    if grammar.accepts(compact_json(value)):
        hint = "the grammar writes one spelling, such as é for \\u00e9 and 100.0 for 1e2"
        return "spelling", "and only the spelling of a string or number differs", hint
    if reordered := in_accepted_order(grammar, value):
        keys = _first_reordered(value, reordered[0])
        order = ", ".join(keys[:_SHOWN_KEYS]) + ", ..." * (len(keys) > _SHOWN_KEYS)
        hint = f"the grammar writes keys in the order of the schema's properties, here: {order}"
        hint += "; --key-order any allows the others"
        return "key-order", "and only its key order differs", hint
    if in_accepted_order(with_extra_keys(), value):
        hint = 'list the key in "properties", or pass --extra-keys'
        return "extra-key", "but it has a key that the schema does not list", hint
    hint = "some valid texts are never written, such as 1.0 for an integer or a string unlike its format"
    return "unwritten", f"but the grammar never writes {spelled_path(path)} like this", hint


def _first_reordered(value: Any, reordered: Any) -> list[str]:
    pending = [(value, reordered)]
    while pending:
        first, second = pending.pop()
        if isinstance(first, dict):
            if list(first) != list(second):
                return [json.dumps(key, ensure_ascii=False) for key in second]
            pending += [(first[key], second[key]) for key in reversed(first)]
        elif isinstance(first, list):
            pending += reversed(list(zip(first, second, strict=True)))
    return []
