"""Where guesses at the next token come from: the grammar, the prompt and earlier replies."""

import re
import string
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence

from gbnf.decoding.drafts.estimates import Estimates, Guess
from gbnf.decoding.items import Item
from gbnf.decoding.writer import Writer
from gbnf.matching.interface import Guide
from gbnf.support.threads import cached_property

# How many tokens or bytes of the reply's end are looked at.
_LOOK_BACK = 64
_RECENT_BYTES = 256
_LONGEST_TOKEN = 24
_MOST_KEYS = 100
_SHORT_VALUE_WORDS = 2
_MOST_COUNTED_WORDS = 5
_KEY = re.compile(rb'"([^"\n]{1,64})"\??:')
_CLOSINGS = (b'",', b'"},', b'"}', b'"],', b'"]'), (b",", b"},", b"}")
_CHARACTER_CLASSES = bytes.maketrans(
    (string.ascii_lowercase + string.ascii_uppercase + string.digits).encode(),
    b"a" * 26 + b"A" * 26 + b"0" * 10,
)

# The chances that are assumed until a model has shown its own.
_HELD_BACK = 0.97
_NEXT_KEY = 0.8
_LONG_REPEAT = 0.85
# By the number of tokens that already match, from one on: the rest of a word or number, and anything else.
_SAME_WORD = (0.55, 0.9, 0.98)
_NEXT_WORD = (0.15, 0.35, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8)
# That a value ends with a copied word: a long one, and a short one.
_CLOSING = (0.2, 0.5)


class Guesser:
    def __init__(self, writer: Writer, prompt: Sequence[Item]) -> None:
        self._reply, self._pieces = writer.transcript.reply, writer.table.pieces
        self._jump_forward = writer.setup.jump_forward
        self._prompt_text = self._jump_forward.spell([item for item in prompt if isinstance(item, int)])

    def guesses(
        self, drafted: list[int], guide: Guide | None, held_back: Sequence[int], estimates: Estimates
    ) -> tuple[Hashable, list[Guess]]:
        """The place that the reply and the drafts lead to, and the guesses there that the guide allows."""
        reply = (self._reply.tokens[-_LOOK_BACK:] + drafted)[-_LOOK_BACK:]
        text = self._prompt_text + self._reply.text + self._jump_forward.spell(drafted)
        recent = text[max(len(self._prompt_text), len(text) - _RECENT_BYTES) :]
        key, _, value = recent.rpartition(b'":')
        starts_key = value.endswith((b'{"', b', "', b',"'))
        opening = b"key" if starts_key else value if value in (b"", b" ", b'"', b' "') else None
        words = min(len(value.split()), _MOST_COUNTED_WORDS)
        place = estimates.cache_key, key[key.rfind(b'"') + 1 :], words if opening is None else opening
        if held_back:
            found = [Guess(held_back[0], "held back", _HELD_BACK)]
        elif starts_key and guide is not None:
            found = [*self._next_key(guide)]
        elif guide is not None and (ahead := guide.continuation()):
            found = [*self._quoted(ahead, guide, is_short=words <= _SHORT_VALUE_WORDS)]
        else:
            found = [*self._copied(text, reply, guide, is_short=words <= _SHORT_VALUE_WORDS)]
        if opening is not None and (usual := estimates.usual_token(place)):
            found.append(Guess(usual[0], ("usual", round(usual[1], 1)), usual[1]))
        return place, [guess for guess in found if guide is None or guide.allows(guess.token)]

    def _next_key(self, guide: Guide) -> Iterator[Guess]:
        """The start of the first key in the prompt that may come next, as keys mostly keep their order."""
        for key in self._keys:
            trial = guide.copy()
            if key and all(map(trial.accept, key)) and trial.forced_bytes().startswith(b'":'):
                yield Guess(key[0], "next key", _NEXT_KEY)
                return

    def _quoted(self, ahead: bytes, guide: Guide, *, is_short: bool) -> Iterator[Guess]:
        """An open quote can only go on as its source does, or end."""
        closing = next(filter(guide.allows, self._closings[0]), None)
        kind = "quote", closing is not None and (ahead[:2].translate(_CHARACTER_CLASSES), is_short)
        for token in self._jump_forward.tokenize(ahead)[:1]:
            yield Guess(token, kind, _SAME_WORD[-1] if closing is None else 1 - _CLOSING[is_short])
        if closing is not None:
            yield Guess(closing, ("closing", kind), _CLOSING[is_short])

    def _copied(
        self, text: bytes, reply: list[int], guide: Guide | None, *, is_short: bool
    ) -> Iterator[Guess]:
        """The token that followed the text's ending where that occurred before, or the end of the copy."""
        recent = text[max(len(self._prompt_text), len(text) - _LOOK_BACK) :]
        length, end = _longest_repeat(text, len(recent))
        is_long = length == _LOOK_BACK
        if not is_long:
            # Keys and quotes recur whatever the value is, so only the value so far says what is copied.
            value = recent.rpartition(b'"')[2].removeprefix(b":").lstrip()
            length, end = _longest_repeat(text.lower(), len(value))
        matched = min(self._whole_tokens(reply, length), len(_NEXT_WORD))
        if not matched:
            return
        # A token that is only the start of one in the source, as " is" of " issue", is no sign of copying.
        source = self._pieces[reply[-1]] + text[end : end + _LONGEST_TOKEN]
        last, *following = self._jump_forward.tokenize(source) or [0]
        if last != reply[-1] or not following:
            return
        piece = self._pieces[following[0]]
        if is_long:
            yield Guess(following[0], "long repeat", _LONG_REPEAT)
        elif piece[:1].isalnum():
            yield Guess(following[0], ("same word", matched), _SAME_WORD[min(matched, len(_SAME_WORD)) - 1])
        else:
            # What comes next in the source, such as a capital or a comma, hints at whether the value ends.
            ahead = text[end : end + 2].translate(_CHARACTER_CLASSES)
            kind = "next word", ahead, is_short, min(matched, 4)
            yield Guess(following[0], kind, _NEXT_WORD[matched - 1])
            in_string = not recent.rpartition(b'"')[2].startswith(b":")
            for token in self._closings[not in_string]:
                if guide is not None and guide.allows(token):
                    yield Guess(token, ("closing", ahead, is_short), _CLOSING[is_short])
                    return

    @cached_property
    def _keys(self) -> list[list[int]]:
        keys = list(dict.fromkeys(_KEY.findall(self._prompt_text)))[:_MOST_KEYS]
        return [self._jump_forward.tokenize(key) for key in keys]

    @cached_property
    def _closings(self) -> list[list[int]]:
        """The tokens that end a string, and those that end a number."""
        return [
            [token for text in texts for token in self._jump_forward.tokenize(text)[:1]]
            for texts in _CLOSINGS
        ]

    def _whole_tokens(self, reply: list[int], length: int) -> int:
        """How many tokens lie within the reply's last `length` bytes, apart from a leading space."""
        for count, token in enumerate(reversed(reply)):
            if length < max(1, len(self._pieces[token].lstrip())):
                return count
            length -= len(self._pieces[token])
        return len(reply)


def _longest_repeat(text: bytes, most: int) -> tuple[int, int]:
    """The length of the longest ending of the text that also occurs earlier, and where that last ends."""
    length = bisect_left(range(1, most + 1), True, key=lambda size: text.rfind(text[-size:], 0, -1) < 0)
    return length, text.rfind(text[-length:], 0, -1) + length
