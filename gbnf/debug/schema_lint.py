"""Everything that is wrong or doubtful in a JSON Schema, or in a file of tools."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from gbnf.errors import SchemaError
from gbnf.json.pointers import path_of_pointer, pointer_to, spelled_path
from gbnf.json.scanner import repeated_keys, span_of_path
from gbnf.schema.compiler import compile_schema
from gbnf.schema.parse.envelopes import Unwrapped, tools_in, unwrapped
from gbnf.schema.parse.locations import Finding
from gbnf.schema.parse.spelling import misspellings
from gbnf.syntax.diagnostics import Diagnostic, Severity, in_order, warning

_PLACED = 200  # Finding a place reads the whole text, so only so many findings get one.


def lint_schema(text: str, document: Any, path: Path | None, pointer: str = "") -> list[Diagnostic]:
    """`text` holds `document`, whose references start from `path`. `pointer` picks a part of it."""
    tools = None if pointer else tools_in(document)
    found: list[Diagnostic] = []
    for part in [pointer_to(place) for place, _ in tools] if tools else [pointer]:
        try:
            inner = unwrapped(document, part)
        except SchemaError as error:
            inner, findings = Unwrapped(None, envelope=part), [_finding(error)]
        else:
            findings = list(_findings(document, path, part, inner))
        for code, place, message, hint in findings:
            in_file = inner.envelope + place
            span = span_of_path(text, path_of_pointer(in_file), key=True) if len(found) < _PLACED else None
            place = in_file if part else place
            severity: Severity = "error" if code == "bad-schema" else "warning"
            found.append(Diagnostic(code, f"at #{place}: {message}", span, hint, severity, place))
    for key, span in islice(repeated_keys(text), _PLACED):
        message = f"{spelled_path(key)} is given again, which discards its earlier value"
        found.append(warning("duplicate-key", message, span, "join the two, or remove one"))
    return in_order(found)


def _finding(error: SchemaError) -> Finding:
    return Finding("bad-schema", error.pointer, error.reason, "")


def _findings(document: Any, path: Path | None, pointer: str, inner: Unwrapped) -> Iterator[Finding]:
    misspelt = misspellings(inner.document)
    misspelt = [each for each in misspelt if each.pointer.startswith(f"{inner.pointer}/")]
    try:
        compiled = compile_schema(document, path=path, pointer=pointer)
    except SchemaError as error:
        yield _finding(error)
    else:
        for gap in compiled.unenforced:
            message = f"{gap.keyword} is not enforced by the grammar: {gap.reason}"
            hint = "`gbnf generate` still gives only valid results; `gbnf convert` needs --no-strict"
            yield Finding("unenforced", gap.pointer, message, hint)
        misspelt = misspellings(compiled.schema, inner.pointer)
        yield from (each for each in compiled.findings if not (misspelt and each.code == "no-keywords"))
    yield from misspelt
