"""How JSON is spelt: the nodes that every schema's grammar shares."""

import re
from functools import cache, lru_cache
from json.encoder import encode_basestring
from typing import NamedTuple

from gbnf import limits
from gbnf.regular import charsets
from gbnf.regular.nodes import expression_node, plain
from gbnf.regular.parser import parse
from gbnf.syntax.builder import joined
from gbnf.syntax.tree import EMPTY, Choice, Literal, Node, Ranges, Repeat, Sequence, choice

_one_of = cache(plain)  # Equal classes are one node, which `NAMED` can name.


def _chars(characters: str) -> Node:
    return plain(charsets.of(characters))


def _pattern(pattern: str) -> Node:
    return expression_node(parse(pattern).expression, _one_of)


def quoted(text: str) -> str:
    """The one spelling of a key or enum value: that of `json.dumps(ensure_ascii=False)`."""
    spelling = encode_basestring(text)
    return spelling if spelling.isascii() else _SURROGATE.sub(lambda m: f"\\u{ord(m[0]):04x}", spelling)


@lru_cache(maxsize=4096)
def spelled(ranges: Ranges) -> Node:
    """A character of the set inside a JSON string, in its one spelling."""
    bare = charsets.intersection(ranges, _BARE)
    special = charsets.intersection(ranges, _SPECIAL)
    escapes = [quoted(chr(code))[2:-1] for low, high in special for code in range(low, high + 1)]
    short = "".join(escape for escape in escapes if len(escape) == 1)
    by_third = {third: "".join(e[4] for e in escapes if e.startswith(f"u00{third}")) for third in "01"}
    codes = [joined(Literal(third), _chars(fourth)) for third, fourth in by_third.items() if fourth]
    endings = [_chars(short)] if short else []
    if codes:
        endings.append(joined(Literal("u00"), choice(*codes)))
    options = [plain(bare)] if bare else []
    if endings:
        options.append(joined(Literal("\\"), choice(*endings)))
    return choice(*options)


_SURROGATE = re.compile("[\ud800-\udfff]")
_SPECIAL: Ranges = ((0, 0x1F), (0x22, 0x22), (0x5C, 0x5C))
_BARE = charsets.complement(_SPECIAL)
_HEX = "[0-9A-Fa-f]"
_CODE_POINT = (
    rf"[0-9A-CEFa-cef]{_HEX * 3}|[Dd](?:[0-7]{_HEX * 2}|[89ABab]{_HEX * 2}\\u[Dd][C-Fc-f]{_HEX * 2})"
)

QUOTE = Literal('"')
CHAR = choice(plain(_BARE), _pattern(rf'\\(?:["\\/bfnrt]|u(?:{_CODE_POINT}))'))
KEY_CHAR = spelled(charsets.ANY)
STRING = Sequence((QUOTE, Repeat(CHAR, 0, None), QUOTE))
BOOLEAN = Choice((Literal("true"), Literal("false")))
POSITIVE = _pattern(rf"[1-9]\d{{0,{limits.INTEGER_DIGITS - 1}}}")
NATURAL = choice(Literal("0"), joined(POSITIVE))
INTEGER = joined(_pattern("-?"), NATURAL)
# The exponent stops at 279, so that no number overflows a float.
_EXPONENT = _pattern(r"-\d{1,3}|\+?(?:[01]\d{0,2}|2(?:[0-7]\d?|[89])?|[3-9]\d?)")
_FRACTION = _pattern(rf"(?:\.\d{{1,{limits.FRACTION_DIGITS}}})?")
_DECIMALS = (_FRACTION, Repeat(joined(_pattern("[eE]"), _EXPONENT), 0, 1))
NUMBER = Sequence((INTEGER, *_DECIMALS))
UNSIGNED = Sequence((NATURAL, *_DECIMALS))
BLANK = _pattern(rf"(?: |\r?\n[ \t]{{0,{limits.INDENT}}})?")

NAMED: dict[str, Node] = {
    "string": STRING,
    "char": CHAR,
    "key-char": KEY_CHAR,
    "hex": _pattern(_HEX),
    "number": NUMBER,
    "unsigned": UNSIGNED,
    "integer": INTEGER,
    "natural": NATURAL,
    "positive": POSITIVE,
    "exponent": _EXPONENT,
    "boolean": BOOLEAN,
    "ws": BLANK,
}


class Layout(NamedTuple):
    padding: Node  # Inside brackets and braces.
    comma: Node
    colon: Node


LAYOUTS = {
    "spaced": Layout(EMPTY, Literal(", "), Literal(": ")),
    "compact": Layout(EMPTY, Literal(","), Literal(":")),
    "flexible": Layout(BLANK, joined(Literal(","), BLANK), joined(Literal(":"), _pattern(" ?"))),
}
