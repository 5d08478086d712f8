"""How JSON is spelt: the nodes that every schema's grammar shares."""

import re
from dataclasses import dataclass
from functools import lru_cache
from json.encoder import encode_basestring

from gbnf import limits
from gbnf.regular import charsets
from gbnf.regular.nodes import joined, plain
from gbnf.syntax.tree import EMPTY, Chars, Choice, Literal, Node, Ranges, Repeat, Sequence, choice


def _chars(characters: str) -> Node:
    return plain(charsets.of(characters))


def _optional(*items: Node) -> Node:
    return Repeat(joined(*items), 0, 1)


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
_DIGIT = Chars(charsets.DIGIT)
_HEX = _chars("0123456789abcdefABCDEF")
_D = _chars("dD")
_CODE_POINT = choice(
    joined(_chars("0123456789abcefABCEF"), _HEX, _HEX, _HEX),
    joined(
        _D,
        choice(
            joined(_chars("01234567"), _HEX, _HEX),
            joined(_chars("89abAB"), _HEX, _HEX, Literal("\\u"), _D, _chars("cdefCDEF"), _HEX, _HEX),
        ),
    ),
)

QUOTE = Literal('"')
CHAR = choice(
    plain(_BARE), joined(Literal("\\"), choice(_chars('"\\/bfnrt'), joined(Literal("u"), _CODE_POINT)))
)
KEY_CHAR = spelled(charsets.ANY)
STRING = Sequence((QUOTE, Repeat(CHAR, 0, None), QUOTE))
BOOLEAN = Choice((Literal("true"), Literal("false")))
POSITIVE = joined(_chars("123456789"), Repeat(_DIGIT, 0, limits.INTEGER_DIGITS - 1))
NATURAL = choice(Literal("0"), joined(POSITIVE))
INTEGER = joined(_optional(Literal("-")), NATURAL)
# The exponent stops at 279, so that no number overflows a float.
_EXPONENT = choice(
    joined(Literal("-"), Repeat(_DIGIT, 1, 3)),
    joined(
        _optional(Literal("+")),
        choice(
            joined(_chars("01"), Repeat(_DIGIT, 0, 2)),
            joined(
                Literal("2"), _optional(choice(joined(_chars("01234567"), _optional(_DIGIT)), _chars("89")))
            ),
            joined(_chars("3456789"), _optional(_DIGIT)),
        ),
    ),
)
_DECIMALS = (
    _optional(Literal("."), Repeat(_DIGIT, 1, limits.FRACTION_DIGITS)),
    _optional(_chars("eE"), _EXPONENT),
)
NUMBER = Sequence((INTEGER, *_DECIMALS))
UNSIGNED = Sequence((NATURAL, *_DECIMALS))
_LINE_BREAK = joined(_optional(Literal("\r")), Literal("\n"), Repeat(_chars(" \t"), 0, limits.INDENT))
BLANK = _optional(choice(Literal(" "), _LINE_BREAK))

NAMED: dict[str, Node] = {
    "string": STRING,
    "char": CHAR,
    "key-char": KEY_CHAR,
    "hex": _HEX,
    "number": NUMBER,
    "unsigned": UNSIGNED,
    "integer": INTEGER,
    "natural": NATURAL,
    "positive": POSITIVE,
    "exponent": _EXPONENT,
    "boolean": BOOLEAN,
    "ws": BLANK,
}


@dataclass(frozen=True, eq=False)
class Layout:
    padding: Node  # Inside brackets and braces.
    comma: Node
    colon: Node


LAYOUTS = {
    "spaced": Layout(EMPTY, Literal(", "), Literal(": ")),
    "compact": Layout(EMPTY, Literal(","), Literal(":")),
    "flexible": Layout(BLANK, joined(Literal(","), BLANK), joined(Literal(":"), _optional(Literal(" ")))),
}
