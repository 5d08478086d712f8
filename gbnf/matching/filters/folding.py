"""Folds away what is only spelling, so that two spellings of one string become equal."""

import unicodedata
from functools import lru_cache

import numpy as np
import regex
from numpy.typing import NDArray

_LOOK_ALIKES = {
    regex.compile(pattern): plain
    for pattern, plain in {
        r"[\s\u200b]": " ",
        r"[\p{Quotation_Mark}`´ʼʻ′″׳״《》]": "'",
        r"[\p{Dash}〜～]": "-",
        "[。｡।۔։።]": ".",
        "[、､،٬]": ",",
        "؟": "?",
        "\u2044": "/",
        "ı": "i",
    }.items()
}
# Invisible characters, accents, and the vowel marks and stretching of Hebrew and Arabic.
_OPTIONAL = regex.compile(
    r"[\p{Default_Ignorable_Code_Point}\p{Cc}\u0300-\u036f\u0640[\p{Mn}&&\u0590-\u06ff]]", regex.V1
)
_GAP = regex.compile(r"[[ \p{P}]--[%‰٪#&@]]+", regex.V1)
_THOUSANDS = regex.compile(r"[ ,.']\d{3}(?!\d)")


@lru_cache(maxsize=4096)
def fold(character: str) -> str:
    """The character in lower case and compatibility form, without accents. It is empty if invisible."""
    if character.isdecimal():
        return str(int(character))
    if plain := next((plain for alike, plain in _LOOK_ALIKES.items() if alike.match(character)), None):
        return plain
    lower = unicodedata.normalize("NFKD", character).casefold()
    return _OPTIONAL.sub("", unicodedata.normalize("NFKD", lower)).replace("\u2044", "/")


def skeleton(text: str) -> tuple[str, NDArray[np.intp]]:
    """The folded text without its spaces and punctuation, and where in `text` each character comes from."""
    parts = [*map(fold, text)]
    folded = "".join(parts)
    characters = list(folded)
    for gap in _GAP.finditer(folded):
        start, end = gap.span()
        characters[start:end] = [""] * (end - start - 1) + [_in_a_number(folded, start, end)]
    origins = np.repeat(np.arange(len(text)), np.fromiter(map(len, parts), np.intp))
    return "".join(characters), origins[np.fromiter(map(bool, characters), np.bool_)]


def _in_a_number(folded: str, start: int, end: int) -> str:
    """What must stay of a gap, so that "2.4" is not "24" and "-5" is not "5". "2,500" is "2500"."""
    before, gap = folded[start - 1 : start], folded[start:end]
    if not folded[end : end + 1].isdigit():
        return ""
    if not before.isdigit():
        is_attached = len(gap) == 1 and before.isalpha()
        return gap[-1] if gap[-1] in "-." and not is_attached and ".." not in gap else ""
    if _THOUSANDS.match(folded, start):
        return ""
    return "." if gap in (".", ",") else gap.strip(" ,")[:1] or " "
