"""Markup as tokens: ours and the template's become the real tokens, and the caller's stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary, proxy

from gbnf.chat.formats.markup import TAG
from gbnf.chat.template import spelling_of
from gbnf.llama.tokenizer import Tokenizer

# A token of this kind is markup even where the template never writes it. Gemma's `<table>` is not.
_USUAL_MARKUP = re.compile(r"[|｜]|think|tool|function", re.IGNORECASE)

_known: WeakKeyDictionary[Tokenizer, dict[str, MarkupTokens]] = WeakKeyDictionary()


def markup_tokens(tokenizer: Tokenizer, source: str, markup: Iterable[str]) -> MarkupTokens:
    """For a template's source, and the markup of the replies that goes with it."""
    by_source = _known.setdefault(tokenizer, {})
    if source not in by_source:
        by_source[source] = MarkupTokens(proxy(tokenizer), source, "\n".join(markup))
    return by_source[source]


def _any_of(spellings: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(filter(None, spellings), key=len, reverse=True))) or "(?!)"


class MarkupTokens:
    """`control` has the control tokens that a reply may hold, by their spellings."""

    def __init__(self, tokenizer: Tokenizer, source: str, markup: str) -> None:
        table = tokenizer.table
        self.tokenizer = tokenizer
        self.all_control = {spelling_of(tokenizer, token): token for token in table.control}
        self.control = {
            spelling: token
            for spelling, token in self.all_control.items()
            if spelling and spelling in markup and token not in table.end
        }
        user_defined = (spelling_of(tokenizer, token) for token in tokenizer.user_defined)
        tags = [
            spelling
            for spelling in user_defined
            if (TAG.search(spelling) or _USUAL_MARKUP.match(spelling))
            and (spelling in source or spelling in markup or _USUAL_MARKUP.search(spelling))
        ]
        self.any_control = re.compile(_any_of(self.all_control))
        self.before_control = re.compile(f"(?={self.any_control.pattern})")
        self.first_of_tag = re.compile(f"(?={_any_of(tags)}).", re.DOTALL)
        self._in_reply = re.compile(f"({_any_of(self.control)})")
        self._end = re.compile(_any_of(spelling_of(tokenizer, token) for token in table.end))

    def split(self, markup: str) -> list[str | int]:
        """Its control tokens, and the text between them."""
        return [self.control.get(piece, piece) for piece in self._in_reply.split(markup) if piece]

    def before_end_of_turn(self, markup: str) -> str:
        return self._end.split(markup)[0]

    def encode(self, markup: str) -> list[int]:
        tokens = []
        for part in self.split(markup):
            tokens += self.tokenizer.tokenize_continuation(part.encode()) if isinstance(part, str) else [part]
        return tokens


def unused_characters(text: str) -> Iterator[str]:
    """Printable characters that are not in the text, and that no template filter changes."""
    used = set(text)
    return (character for character in map(chr, count(0x20000)) if character not in used)


class PromptTokenizer:
    """Tokenizes one rendered prompt, in which only markup that was not protected gives its tokens.

    `protect` puts the `shield` character before each control token's spelling. llama.cpp matches a
    user-defined token in any text, so the `cut` character goes inside its spelling, and the two sides are
    tokenized apart.
    """

    def __init__(self, tokens: MarkupTokens, shield: str, cut: str) -> None:
        self._tokens = tokens
        self._shield = shield
        self._cut = cut

    def protect(self, value: Any) -> Any:
        if isinstance(value, str):
            if self._tokens.any_control.search(value):
                value = self._tokens.before_control.sub(self._shield, value)
            return self._tokens.first_of_tag.sub(lambda first: first[0] + self._cut, value)
        if isinstance(value, Mapping):
            return {self.protect(key): self.protect(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.protect(item) for item in value]
        return value

    def tokenize(self, text: str) -> list[int]:
        if self._shield not in text and self._cut not in text:
            return self._tokens.tokenizer.tokenize(text, special=True)
        tokens: list[int] = []
        done = 0
        for control in self._tokens.any_control.finditer(text):
            if not text.endswith(self._shield, 0, control.start()):
                tokens += [*self._plain(text[done : control.start()]), self._tokens.all_control[control[0]]]
                done = control.end()
        return tokens + self._plain(text[done:])

    def _plain(self, text: str) -> list[int]:
        tokenizer = self._tokens.tokenizer
        first, *others = text.replace(self._shield, "").split(self._cut)
        tokens = tokenizer.tokenize(first)
        for piece in others:
            afresh = tokenizer.tokenize(piece)
            if tokenizer.detokenize(afresh) == piece:
                tokens += afresh
                continue
            # SentencePiece has put a space in front. It does so after every user-defined token too.
            length = next(
                (n for n, token in enumerate(afresh) if token in tokenizer.user_defined), len(afresh)
            )
            head = tokenizer.detokenize(afresh[:length]).removeprefix(" ")
            tokens += [*tokenizer.tokenize_continuation(head.encode()), *afresh[length:]]
        return tokens
