"""Removes the differences between texts that are only spelling."""

import re
import unicodedata
from functools import lru_cache

_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys(map(ord, "‐‑‒–−"), 45)


def plain(text: str) -> str:
    """The text with ASCII's digits, dashes and single spaces, and no full-width forms."""
    text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text.translate(_TO_ASCII))
    return " ".join(text.split())


def folded(text: str) -> str:
    """The plain text, without case or accents."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", plain(text).casefold()))


@lru_cache(maxsize=2**15)
def label_key(label: str) -> str:
    """Equal for "In progress" and "IN_PROGRESS", but not for "A-" and "A", or "1-2" and "12"."""
    return re.sub(r"(?<=\D) | (?=\D)", "", re.sub(r"(?<=\w)[ _-]+(?=\w)", " ", folded(label)))
