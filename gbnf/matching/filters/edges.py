"""Where a span of a text may start and end: between graphemes, and not inside a word or a number.

This is Unicode's segmentation (UAX #29), less the rules that would tie a value to its neighbour: "250mg",
"Ann's" and a Korean noun with its particle each have an edge inside.
"""

import numpy as np
import regex
from numpy.typing import NDArray

# The letters of scripts that put spaces between words. In the others, any grapheme may start a word.
_LETTER = r"[[\p{WB=ALetter}\p{WB=Hebrew_Letter}]--[\p{Hangul}\p{Tibetan}]]"
_WORD = rf"{_LETTER}(?:[\p{{WB=Extend}}\p{{WB=Format}}\p{{WB=ZWJ}}]*{_LETTER})+"
# Commas group digits or come before decimals. Those of "1,2,3" and of "34,5000,7" part numbers.
_NUMBER = r"""
    (?:(?<![\w.])\.)?
    (?:\d{1,3}(?:,\d\d){0,8}(?:[,，\u00a0\u2009\u202f]\d{3}(?!\d))+ | \p{N}+)
    (?:[\p{WB=MidNumLet}'\u066b\u066c\u2044]\d+)*
    (?:(?<!,\d+),\d++(?!,\d))?
  | [〇零一二三四五六七八九十百千万萬億亿兆]+
"""
_UNBROKEN = (
    regex.compile(f"{_WORD} | {_NUMBER}", regex.V1 | regex.VERBOSE),
    regex.compile(r"[\p{L}\d](?:_+[\p{L}\d])+"),
)
# Hebrew and Arabic write "and", "in", "to" and the like against the next word.
_PREFIX = regex.compile(r"(?<=\b(?:[ובכלמשה]{1,3}|[وف]?[بلك]|[وف]))(?=\p{L}{2})")


def edges_of(text: str) -> NDArray[np.bool_]:
    """For each character offset, the end too, whether a span may start or end there."""
    is_edge = np.zeros(len(text) + 1, np.bool_)
    is_edge[np.cumsum([0, *map(len, regex.findall(r"\X", text))])] = True
    for pattern in _UNBROKEN:
        for match in pattern.finditer(text):
            is_edge[match.start() + 1 : match.end()] = False
    is_edge[[match.start() for match in _PREFIX.finditer(text)]] = True
    return is_edge
