"""Everything that is wrong or doubtful in a JSON Schema."""

from itertools import islice
from pathlib import Path
from typing import Any

from gbnf.debug.json_text import JsonPath, path_of_pointer, repeated_keys, span_of_path, spelled_path
from gbnf.errors import SchemaError
from gbnf.schema.compiler import compile_schema
from gbnf.schema.parse.dialects import UNDECLARED
from gbnf.schema.parse.envelopes import unwrapped
from gbnf.schema.parse.spelling import misspelt_keywords
from gbnf.syntax.diagnostics import Diagnostic, Severity, warning

_PLACED = 200  # Finding a place reads the whole text, so only so many findings get one.
_ANNOTATIONS = {"title", "description", "definitions", "id", "default", "examples"}


def lint_schema(text: str, schema: Any, path: Path | None) -> list[Diagnostic]:
    """`schema` is what `text` holds, and `path` is where its references start from."""
    found: list[Diagnostic] = []
    inner = unwrapped(schema)
    envelope = _path_to(inner, schema)

    def add(
        code: str, severity: Severity, pointer: str, keyword: str | None, message: str, hint: str
    ) -> None:
        place = envelope + path_of_pointer(pointer)
        span = None
        if len(found) < _PLACED:
            named = keyword is not None and place[-1:] != (keyword,)
            span = span_of_path(text, (*place, keyword), key=True) if named and keyword else None
            span = span or span_of_path(text, place, key=True)
        found.append(Diagnostic(code, f"at #{pointer}: {message}", span, hint, severity, pointer))

    try:
        compiled = compile_schema(schema, path=path)
    except SchemaError as error:
        add("bad-schema", "error", error.pointer, error.keyword, error.reason, "")
    else:
        for gap in compiled.unenforced:
            message = f"{gap.keyword} is not enforced by the grammar: {gap.reason}"
            hint = "`gbnf generate` still gives only valid results; `gbnf convert` needs --no-strict"
            add("unenforced", "warning", gap.pointer, gap.keyword, message, hint)
    for pointer, word, suggestion in misspelt_keywords(inner):
        message = f"'{word}' is no keyword, so it has no effect"
        add("misspelt-keyword", "warning", pointer, word, message, f"did you mean '{suggestion}'?")
    if not found and (stray := _key_of_no_schema(inner)) is not None:
        message = "nothing here is a keyword that constrains, so this allows any JSON"
        hint = 'a schema describes the data, as in {"type": "object", "properties": {...}}'
        add("no-keywords", "warning", "", stray, message, hint)
    for place, span in islice(repeated_keys(text), _PLACED):
        message = f"{spelled_path(place)} is given again, which discards its earlier value"
        found.append(warning("duplicate-key", message, span, "join the two, or remove one"))
    return sorted(found, key=lambda item: (item.severity, item.span or (0, 0)))


def _key_of_no_schema(schema: Any) -> str | None:
    """The first key of what is rather a sample of the data, or an unknown envelope."""
    if not isinstance(schema, dict) or schema.keys() & UNDECLARED.keywords:
        return None
    return next((key for key in schema if key not in _ANNOTATIONS and not key.startswith("$")), None)


def _path_to(inner: Any, envelope: Any) -> JsonPath:
    pending: list[tuple[JsonPath, Any]] = [((), envelope)]
    for path, value in pending:  # The list grows meanwhile.
        if value is inner:
            return path
        if isinstance(value, dict):
            pending += [((*path, key), item) for key, item in value.items()]
    return ()
