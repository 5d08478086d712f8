"""Tells which value is open at the end of a reply: in JSON, in tagged arguments or in a bound rule."""

import json
import re
from dataclasses import astuple, dataclass, replace
from decimal import Decimal
from typing import Any

from gbnf.chat.formats.arguments import read_arguments
from gbnf.chat.formats.markup import common_start, start_of_unfinished
from gbnf.chat.formats.splitter import Region
from gbnf.chat.outputs import Shape
from gbnf.chat.request import Request
from gbnf.constraints.composition import bound_rules, reading
from gbnf.json.cursor import JsonCursor, Member, Position
from gbnf.json.lenient import Scalar, read_scalar
from gbnf.json.pointers import pointer_to
from gbnf.schema.emit.notation import CONSTANTS, KEY, Notation
from gbnf.schema.parts import ValueSchema
from gbnf.syntax.earley import Chart

_BOUND = "/captures/"


@dataclass(frozen=True)
class Spot:
    """A point inside a structured part of the reply. Offsets count bytes.

    Where `is_value`, a value begins at `start`, and what is written of it so far is no array or object.
    `notation` is that of its container, or None for JSON.
    """

    is_value: bool
    start: int
    member: Member | None
    region: Region
    root: ValueSchema
    notation: Notation | None = None

    @property
    def pointer(self) -> str:
        return self.pointer_of(self.member)

    @property
    def schema(self) -> ValueSchema:
        return self.schema_of(self.member).keys if self.is_key else self.schema_of(self.member)

    @property
    def is_key(self) -> bool:
        """Whether a key is open. One that must be quoted from the source counts as a value too."""
        return self.member is not None and self.member.step is None

    @property
    def members(self) -> list[Member]:
        """The items and members that this point lies in, the innermost first."""
        return [*self.member.chain()] if self.member else []

    @property
    def items(self) -> list[Member]:
        """The items of arrays that this point lies in, the outermost first."""
        return [member for member in reversed(self.members) if isinstance(member.step, int)]

    def is_optional(self, member: Member) -> bool:
        return isinstance(member.step, int) or not self.schema_of(member.outer).requires(str(member.step))

    def pointer_of(self, member: Member | None) -> str:
        return self.region.pointer + pointer_to(member.path if member else ())

    def schema_of(self, member: Member | None) -> ValueSchema:
        schema = self.root
        for step in member.path if member else ():
            schema = schema.inside(step)
        return schema

    def read(self, text: bytes, said: str = "", *, is_last: bool = False) -> Scalar:
        """The value, as far as `text` has it. That is the reply, perhaps with what the model wants next."""
        written = text[self.start :].decode(errors="ignore")
        if self.notation is None:
            is_inline = self.member is None and self.region.pointer.startswith(_BOUND)
            value = read_scalar(written, said, is_last=is_last, enders=",]}\n" + " ;)<" * is_inline)
            if is_inline and not value.is_string and value.rest is not None and value.text.endswith("."):
                return value._replace(text=value.text[:-1], rest=f".{value.rest}")  # It ends a sentence.
            return value
        quoting = next((each for each in self.notation.strings if written.startswith(each.open)), None)
        if quoting is None or quoting.escapes:
            label = max(filter(written.startswith, astuple(self.notation.labels)), key=len, default="")
            return read_scalar(written[len(label) :], said, is_last=is_last, enders=",]})<\n")
        body = written[len(quoting.open) :]
        ends = [end for end in (*quoting.terminators, *quoting.reserved) if end] or [quoting.close]
        is_string = bool(quoting.open) or "string" in self.schema.types
        if end := re.search("|".join(map(re.escape, ends)), body):
            return Scalar(body[: end.start()], is_string, body[end.start() + len(quoting.close) :])
        return Scalar(body[: start_of_unfinished(body, ends)], is_string, "" if is_last else None)

    def spellings(self, value: Any, *, is_whole: bool = True) -> list[str]:
        """The ways to write a value here. A string that is not whole is left open."""
        in_json = f"{value:f}" if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
        if not isinstance(value, str):
            kind = "null" if value is None else "boolean" if isinstance(value, bool) else "number"
            label = getattr(self.notation.labels, kind) if self.notation else ""
            return [label + word for word in CONSTANTS.get(in_json, [in_json])]
        in_json = in_json if is_whole else in_json[:-1]
        if self.notation is None:
            return [in_json]
        quoted = (
            in_json if each.escapes else each.open + value + each.close * is_whole
            for each in self.notation.strings
        )
        return list(dict.fromkeys(quoted))

    def followers(self, rest: str) -> list[str]:
        """The texts that show a value to have ended. Those most like the model's own `rest` come first."""
        if self.member is None:
            return [rest[:1], "}"]
        if self.is_key:
            return [":"]
        if self.notation is None:
            marks = [",", self.member.close.decode()]
        elif self.notation.after_value:
            marks = [self.notation.after_value.replace(KEY, str(self.member.step))]
        else:
            brackets = self.notation.array if isinstance(self.member.step, int) else self.notation.object
            shared = common_start(brackets.separator, brackets.close)
            marks = [shared] if shared.strip() else [brackets.separator.rstrip(" "), brackets.close]
        return sorted(marks, key=lambda mark: not rest.lstrip().startswith(mark.strip()[:1]))


class Cursor:
    """Serves one reply. Each call takes the whole text, and scans little more than what is new in it."""

    def __init__(self, request: Request) -> None:
        self._request = request
        output = request.sections.output
        self._tree = output.constraint.tree if output else None
        rules = bound_rules(self._tree) if self._tree else {}
        self._bound = {name: rule for name, rule in rules.items() if rule.binding.constraint.schema}
        self._has_no_schema = not (self._bound or request.sections.tools or (output and output.shape))
        self._chart: tuple[str, Chart] | None = None
        self._captures: dict[str, list[int]] = {}
        self._roots: dict[Shape, ValueSchema] = {}
        self._json: tuple[int, JsonCursor] | None = None
        # The region that the text was last in, and the text up to and with its first character.
        self._inside: tuple[bytes, Region] | None = None
        self._last: tuple[bytes, Spot | None] | None = None

    def at(self, text: bytes) -> Spot | None:
        """The point at the end of the text, or None if that is in no structured part."""
        if self._has_no_schema:
            return None
        if self._last is None or self._last[0] != text:
            self._last = text, self._find(text)
        return self._last[1]

    def sibling(self, member: Member, text: bytes) -> Member | None:
        """The member of the same array or object that the text ends in, if that is still open."""
        spot = self.at(text)
        return next((each for each in (spot.members if spot else ()) if each.outer == member.outer), None)

    def _find(self, text: bytes) -> Spot | None:
        inside = self._inside
        if inside and text.startswith(inside[0]) and (spot := self._within(inside[1], text)):
            return spot
        characters = text.decode(errors="surrogateescape")
        regions = self._request.regions(characters) or self._bound_regions(characters)
        if not regions:
            return None
        region = regions[-1]._replace(start=_size(characters[: regions[-1].start]))
        if first := re.compile(rb"\S").search(text, region.start):
            self._inside = text[: first.end()], region
        return self._within(region, text)

    def _within(self, region: Region, text: bytes) -> Spot | None:
        if region.shape not in self._roots:
            compiled = region.shape.compiled
            self._roots[region.shape] = ValueSchema(compiled, [compiled.schema])
        root = self._roots[region.shape]
        if region.notation is None:
            expects, start, member = self._in_json(region.start, None, text)
            spot = Spot(True, start, member, region, root)
            is_value = expects == "value" or (expects == "key" and spot.schema.has("x-quote"))
            return None if expects == "nothing" else spot if is_value else replace(spot, is_value=False)
        characters = text[region.start :].decode(errors="surrogateescape")
        arguments = read_arguments(region.notation, characters, 0)
        if arguments.end is not None:
            return None
        if arguments.open_value is None:
            return Spot(False, len(text), None, region, root)
        start, member, notation = arguments.open_value
        member = _in_bytes(member, characters, region.start)
        spot = Spot(True, region.start + _size(characters[:start]), member, region, root, notation)
        if "string" in spot.schema.types or not text.startswith((b"[", b"{"), spot.start):
            return spot
        expects, start, member = self._in_json(spot.start, member, text)
        return Spot(expects == "value", start, member, region, root)

    def _in_json(self, start: int, outer: Member | None, text: bytes) -> Position:
        if self._json is None or self._json[0] != start:
            self._json = start, JsonCursor(start, outer)
        return self._json[1].at(text)

    def _bound_regions(self, text: str) -> list[Region]:
        """The bound schema that the text ends in, as far as a parser of the whole grammar can tell."""
        if not self._bound or self._tree is None or (start := self._request.answer_start(text)) is None:
            return []
        answer = re.sub("[\udc80-\udcff]+$", "", text[start:])
        if self._chart and answer.startswith(self._chart[0]):
            chart = self._chart[1]
            chart.read(answer[len(self._chart[0]) :])
        else:
            chart = reading(self._tree, answer)
        self._chart = answer, chart
        frame = next((each for each in chart.stack() if each.rule in self._bound), None)
        if frame is None or chart.offset < len(answer):
            return []
        name, binding = self._bound[frame.rule]
        earlier = [each for each in self._captures.get(name, ()) if each < frame.start]
        self._captures[name] = [*earlier, frame.start]
        pointer = pointer_to(["captures", name, len(earlier)])
        return [Region(start + frame.start, pointer, Shape(binding.constraint), None)]


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


def _in_bytes(member: Member | None, text: str, offset: int) -> Member | None:
    """The member, whose offsets count characters of a text that begins at `offset`."""
    return member and member._replace(
        outer=_in_bytes(member.outer, text, offset),
        start=offset + _size(text[: member.start]),
        cut=offset + _size(text[: member.cut]),
    )
