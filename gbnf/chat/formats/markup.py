"""Compares pieces of markup without cutting a tag, such as `<think>` or `[ARGS]`, in two."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import takewhile

TAG = re.compile(r"<[^<>\s=]+>|\[/?[A-Z][A-Z_ ]+\]")
_WORD = re.compile(rf"{TAG.pattern}|\w+|.", re.DOTALL)


def words(text: str) -> list[str]:
    """Tags, runs of letters, and single other characters."""
    return _WORD.findall(text)


def common_start(*texts: str) -> str:
    columns = zip(*map(words, texts), strict=False)
    return "".join(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))


def leading_space(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def marker(markup: str) -> str:
    """The start of the markup that is enough to know it by: up to its first tag or brace."""
    markup = markup.strip()
    if tag := TAG.search(markup):
        return markup[: tag.end()]
    return re.split(r"[{\0]", markup)[0].strip()


def start_of_unfinished(text: str, words: Iterable[str]) -> int:
    """Where the longest end of the text starts that one of the words could complete."""
    ordered = sorted(words)
    for at in range(max(0, len(text) - max(map(len, ordered), default=0)), len(text)):
        index = bisect_left(ordered, text[at:])
        if index < len(ordered) and ordered[index].startswith(text[at:]):
            return at
    return len(text)
