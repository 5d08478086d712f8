"""Writes earlier calls as the text of a message, for templates that do not lay them out."""

from collections.abc import Iterable
from typing import Any

from gbnf.chat.formats.description import ID, NAME, NUMBER, CallFormat
from gbnf.chat.messages import Markup, Part
from gbnf.schema.emit.notation import KEY, Notation
from gbnf.support.tool_results import to_json

_LABEL_OF = {bool: "boolean", type(None): "null", list: "array", dict: "object"}


def write_calls(calls: CallFormat, made: Iterable[tuple[str, dict[str, Any]]]) -> list[Part]:
    """`made` has each call's name and arguments, which stay text between the markup."""
    parts: list[Part] = []
    between = calls.betweens[0] if calls.betweens else calls.ends[0] + calls.starts[0]
    for number, (name, arguments) in enumerate(made):
        before = between if number else calls.starts[0].lstrip()
        framing = (before + calls.heads[0]).replace(ID, f"call{number:05}").replace(NUMBER, str(number))
        first, *others = map(Markup, framing.split(NAME))
        parts += [first, *(part for other in others for part in (calls.written_name(name), other))]
        parts += _members(calls.notation, arguments) if calls.notation else [to_json(arguments)]
    return [*parts, Markup(calls.ends[0])]


def _members(notation: Notation, arguments: dict[str, Any]) -> list[Part]:
    brackets, quoting = notation.object, notation.strings[0]
    parts: list[Part] = []
    for key, value in arguments.items():
        parts += [Markup(brackets.separator if parts else brackets.open), key, Markup(notation.colon)]
        if quoting.escapes:
            parts.append(repr(value) if value is None or isinstance(value, bool) else to_json(value))
        elif isinstance(value, str):
            parts += [Markup(quoting.open), value, Markup(quoting.close)]
        else:
            parts += [Markup(getattr(notation.labels, _LABEL_OF.get(type(value), "number"))), to_json(value)]
        parts.append(Markup(notation.after_value.replace(KEY, key)))
    return [*parts, Markup(brackets.close if parts else brackets.empty)]
