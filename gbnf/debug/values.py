"""Checks what no grammar holds: the values in a matching text, against their schemas and Python types."""

from gbnf.constraints.composition import Binding, bound_rules, captures
from gbnf.support import files
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Diagnostic


def invalid_value(binding: Binding, text: str) -> Diagnostic | None:
    """The first fault in a text that the binding's grammar matches."""
    if binding.type is not None and (problem := _problem(binding, text)):
        return Diagnostic("wrong", f"wrong: {problem}", Span(0, len(text)))
    tree = binding.constraint.tree
    if any(rule.binding.constraint.schema for rule in bound_rules(tree).values()):
        for name, inner, start, end in captures(tree, text):
            if problem := _problem(inner, text[start:end]):
                return Diagnostic("wrong", f"wrong in '{name}': {problem}", Span(start, end))
    return None


def _problem(binding: Binding, text: str) -> str | None:
    schema = binding.constraint.schema
    if schema is None:
        return None
    from gbnf.schema.compiler import Mismatch

    try:
        schema.validate(files.parse_json(text))
    except Mismatch as mismatch:
        return str(mismatch)
    if convert := binding.convert:
        from gbnf.schema.python.types import ConversionError

        try:
            convert(text)
        except ConversionError as error:
            return str(error)
    return None
