"""Takes llguidance's extensions out of a Lark text, so that lark's loader can read the rest.

Each is replaced by plain Lark of the same length, so all places in the text stay as they are.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from gbnf.support.files import json_mistake
from gbnf.support.spans import Span
from gbnf.syntax.diagnostics import Diagnostic, Mistake
from gbnf.syntax.parse.nodes import bounds_of, token_ids
from gbnf.syntax.tree import Node, SpelledToken

LITERAL = r'"(?:[^"\\\n]|\\.)*"i?|/(?:[^/\\\n]|\\.)+/[imslux]*'
_PART = re.compile(
    rf"//.*|#.*|{LITERAL}|/(?:[^/\\]|\\[\s\S])+/(?=[imslu]*x)"
    r"|(?P<directive>%(?:json|llguidance|grammar_options)\b\s*)|(?P<token><[^<>\s]+>)"
    r"|(?P<count>\{ *\d+ *\}|\{ *\d* *, *\d* *\})"
    rf'|@?(?P<name>\w(?:\w|-(?!>))*)(?P<attributes> *\[(?:{LITERAL}|[^][\n"/])*\](?= *:))?'
)
_ATTRIBUTE = re.compile(rf"(\w+)(?: *= *({LITERAL}|[\w.-]+))?")
_OPTIONS = ("ignore_once", "allow_initial_skip", "no_forcing")  # The last two change no text here.
_ATTRIBUTE_HINTS = {
    "stop": "write suffix=, which keeps the ending in the text",
    "max_tokens": "bound the pattern instead, as in /.{0,500}/",
}


class Extensions:
    """`plain` is the text for lark's loader. The other attributes hold what was taken out of it."""

    def __init__(self, text: str, bound: Collection[str]) -> None:
        self.errors: list[Diagnostic] = []
        self.options: dict[str, Any] = {}
        self.lazy: dict[str, str] = {}  # Each lazy rule's suffix as written, or "".
        self.counts: dict[int, tuple[int, int | None]] = {}  # By the offset of the ~ in their place.
        # By the literal in their place: special tokens, and the schemas of %json with their spans.
        self.embedded: dict[str, Node | tuple[Any, Span]] = {}
        self.names: dict[str, str] = {}  # By the names that have no dash.
        self._text, self._taken = text, {*re.findall(r"\w+", text), *bound}
        parts, done = [], 0
        while part := _PART.search(text, done):
            try:
                plain, end = self._replaced(part)
            except Mistake as mistake:
                self.errors.append(mistake)
                plain, end = "", part.end()
            parts += [text[done : part.start()], plain.ljust(end - part.start())]
            done = end
        self.plain = "".join(parts) + text[done:]

    def without_dash(self, name: str) -> str:
        for filler in "_0123456789" if "-" in name else "":
            plain = name.replace("-", filler)
            if plain not in self._taken and self.names.setdefault(plain, name) == name:
                return plain
        return name

    def _replaced(self, part: re.Match[str]) -> tuple[str, int]:
        """The plain Lark for a part, and where that part ends."""
        span = Span(*part.span())
        if part["directive"]:
            return self._directive(span)
        if part["token"]:
            return self._embed(_token(part[0], span)), span.end
        if part["count"]:
            self.counts[span.start] = bounds_of(part[0], span)
            return "~-0", span.end
        if (name := part["name"] or "") not in (name.lower(), name.upper()):
            hint = f"write {name.lower()} for a rule, or {name.upper()} for a terminal"
            self.errors.append(Diagnostic("syntax", "a name is written in one case", span, hint))
            name = name.lower()[: len(name)]
        if part["attributes"]:
            self._read_attributes(name, Span(*part.span("attributes")))
        return self.without_dash(name) if name else part[0], span.end

    def _embed(self, value: Node | tuple[Any, Span]) -> str:
        literal = f'"{chr(0x10FFFD - len(self.embedded) % 0x100000)}"'  # A character for private use.
        self.embedded[literal] = value
        return literal

    def _directive(self, span: Span) -> tuple[str, int]:
        try:
            value, end = json.JSONDecoder().raw_decode(self._text, span.end)
        except ValueError as error:
            at = getattr(error, "pos", span.end)
            reason = json_mistake(error) if isinstance(error, json.JSONDecodeError) else error
            self.errors.append(Diagnostic("syntax", f"this is not valid JSON: {reason}", Span(at, at + 1)))
            following = re.compile(r"\n[?!%]*[\w-]+\b|\Z").search(self._text, span.end)
            return "", following.start() if following else span.end
        if self._text.startswith("%json", span.start):
            return self._embed((value, Span(span.start, end))), end
        for name, setting in value.items() if isinstance(value, dict) else [(value, True)]:
            if setting and name not in _OPTIONS:
                hint = f"remove it; the options are {', '.join(_OPTIONS)}"
                self.errors.append(
                    Diagnostic("unsupported", f"the option {name} is not supported", span, hint)
                )
            self.options[str(name)] = setting
        return "", end

    def _read_attributes(self, rule: str, span: Span) -> None:
        for attribute in _ATTRIBUTE.finditer(self._text, *span):
            name, value = attribute.groups("")
            if name == "lazy" or (name == "suffix" and value != '""'):
                self.lazy[rule] = value or self.lazy.get(rule, "")
            elif name not in ("suffix", "capture", "stop_capture"):
                message = f"the attribute {name} is not supported"
                hint = _ATTRIBUTE_HINTS.get(name, "remove it; a rule can have lazy, suffix= and capture")
                self.errors.append(Diagnostic("unsupported", message, Span(*attribute.span()), hint))


def _token(written: str, span: Span) -> Node:
    """`<think>`, `<[1,5-9]>`, or `<[^1,5-9]>` for any other token."""
    if not written.startswith("<["):
        return SpelledToken(written, span=span)
    if not re.fullmatch(r"<\[\^?[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*\]>", written):
        hint = "write token ids as <[1,5-9]>, or <[^2]> for any token but 2"
        raise Mistake("bad-token", f"{written[:40]} is not supported", span, hint)
    return token_ids(written, span, negated="^" in written)
