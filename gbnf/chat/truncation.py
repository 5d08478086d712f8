"""What `truncate` may drop from a prompt: whole old turns first, and then the text of messages."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, islice

from gbnf.chat.messages import Part, Turn
from gbnf.chat.tokens import unused_characters

Turns = tuple[Turn, ...]


def room_for_reply(to_come: int, n_ctx: int) -> int:
    """How much of a full context is freed at once."""
    return max(1, min(to_come, n_ctx // 4))


def without_old_turns(turns: Turns) -> list[Turns]:
    """Ever shorter conversations: less each exchange but the last, then less its earlier rounds of calls."""
    head = turns[: int(turns[0].role == "system")]
    users = [index for index, turn in enumerate(turns) if turn.role == "user"] or [len(head)]
    rounds = [index for index, turn in enumerate(turns) if turn.role == "assistant" and index > users[-1]]
    return [
        *((*head, *turns[start:]) for start in users[1:]),
        *((*head, turns[users[-1]], *turns[start:]) for start in rounds[1:]),
    ]


def message_ranges(turns: Turns, spelled: Callable[[Turns], list[bytes]]) -> list[range]:
    """The indices of the prompt that hold the text of messages other than the system's.

    They are found by laying the turns out once more, with a mark on each side of every text. `spelled` lays
    turns out, and gives the bytes of each token.
    """
    opening, closing = islice(unused_characters(repr(turns)), 2)

    def marked(part: Part) -> Part:
        if not isinstance(part, str) or not (text := part.strip()):
            return part
        return part.replace(text, opening + text + closing, 1)

    twins = (t if t.role == "system" else replace(t, parts=tuple(map(marked, t.parts))) for t in turns)
    runs = re.split(f"({opening}|{closing})".encode(), b"".join(spelled(tuple(twins))))
    prompt = spelled(turns)
    whole, offsets = b"".join(prompt), [0, *accumulate(map(len, prompt))]
    ranges, end = [], 0
    for mark, run in zip([b"", *runs[1::2]], runs[::2], strict=True):
        if (start := whole.find(run, end)) >= 0:
            end = start + len(run)
            if mark == opening.encode():
                ranges.append(range(bisect_right(offsets, start) - 1, bisect_left(offsets, end)))
    return ranges
