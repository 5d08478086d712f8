"""Describes ways to write JSON's values other than JSON, as models do in the arguments of a tool call.

One notation gives both the grammar (`notation_rules`) and the reader (`chat.formats.arguments`).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Literal, TypeAlias

# Stands for a member's key in `Notation.after_value`.
KEY = "\0KEY\0"


@dataclass(frozen=True)
class Quoting:
    """How a string or a key is delimited.

    With `escapes` it is a Python literal. Without, it is written as it is and cannot hold any of
    `terminators`: the texts by which its end is known, each of which starts with `close` if there is one.
    `reserved` is further text that it cannot hold.
    """

    open: str = ""
    close: str = ""
    terminators: tuple[str, ...] = ()
    escapes: bool = False
    reserved: tuple[str, ...] = ()


@dataclass(frozen=True)
class Brackets:
    """A container is `open member (separator member)* close`, or else `empty`.

    Models also write the `other_separators` and `other_closes`, which their templates do not.
    """

    open: str
    separator: str
    close: str
    empty: str
    other_separators: tuple[str, ...] = ()
    other_closes: tuple[str, ...] = ()

    @property
    def separators(self) -> tuple[str, ...]:
        return self.separator, *self.other_separators

    @property
    def closes(self) -> tuple[str, ...]:
        return self.close, *self.other_closes


@dataclass(frozen=True)
class Labels:
    """What stands before a value of each type, as in `<parameter name="n" type="number">`."""

    number: str = ""
    boolean: str = ""
    null: str = ""
    array: str = ""
    object: str = ""


@dataclass(frozen=True)
class Notation:
    """How containers and their members are written. A member is `key colon value after_value`.

    `nested` has the notations of the containers among the values. Where there are several, or several
    `strings`, any may be used. A key may also be written in one of `other_keys`.
    """

    object: Brackets
    array: Brackets
    key: Quoting
    colon: str
    strings: tuple[Quoting, ...]
    after_value: str = ""
    labels: Labels = Labels()
    nested: tuple[Nested, ...] = ("same",)
    other_keys: tuple[Quoting, ...] = ()

    def markup(self) -> Iterator[str]:
        yield from (*astuple(self.object)[:4], *astuple(self.array)[:4], *astuple(self.labels))
        yield from (self.colon, self.after_value)
        for quoting in (self.key, *self.strings):
            yield from (quoting.open, quoting.close)


Nested: TypeAlias = Notation | Literal["json", "same"]


# Templates print Python's constants where models often write JSON's, so a notation takes both.
CONSTANTS = {"true": ("true", "True"), "false": ("false", "False"), "null": ("null", "None")}

LITERALS = (Quoting("'", "'", escapes=True), Quoting('"', '"', escapes=True))
PYTHON = Notation(Brackets("{", ", ", "}", "{}"), Brackets("[", ", ", "]", "[]"), LITERALS[0], ": ", LITERALS)
