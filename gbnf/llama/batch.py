"""The tokens of one decode."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gbnf.llama import library


class Span(NamedTuple):
    """Consecutive tokens of one sequence, and the offsets among them after which logits are wanted."""

    sequence: int
    position: int
    tokens: Sequence[int]
    outputs: Sequence[int]
    # About how many of the sequence's earlier tokens are in cells that it took over from another.
    shared: int = 0


def attend_apart(spans: Sequence[Span]) -> bool:
    """Whether the sequences have so few cells in common that a CPU is faster with each one's own.

    llama.cpp attends for each sequence apart if all spans have one length, or in a small decode. Otherwise
    every token goes through the cells of all the sequences, at about a quarter of the cost for each.
    """
    tokens = sum(len(span.tokens) for span in spans)
    own = sum(len(span.tokens) * (span.position + len(span.tokens)) for span in spans)
    unshared = sum(span.position + len(span.tokens) - span.shared for span in spans)
    return tokens * (unshared + max(span.shared for span in spans)) > 4 * own


def split(spans: Sequence[Span], most_outputs: int, most_uneven: int) -> Iterator[list[Span]]:
    """The spans in their order, in groups for one `llama_decode` each.

    A group whose spans differ in length has at most `most_uneven` tokens.
    """
    part: list[Span] = []
    for span in spans:
        lengths = [len(each.tokens) for each in (*part, span)]
        is_uneven = sum(lengths) > most_uneven and len(set(lengths)) > 1
        if part and (is_uneven or sum(len(each.outputs) for each in (*part, span)) > most_outputs):
            yield part
            part = []
        while len(span.outputs) > most_outputs:
            at = span.outputs[most_outputs]
            yield [Span(span.sequence, span.position, span.tokens[:at], span.outputs[:most_outputs])]
            rest = [output - at for output in span.outputs[most_outputs:]]
            span = Span(span.sequence, span.position + at, span.tokens[at:], rest)
        part.append(span)
    yield part


class Batch:
    """A `llama_batch` over numpy arrays, which are filled a span at a time."""

    def __init__(self, size: int) -> None:
        self._tokens, self._positions, self._sequences = np.zeros((3, size), np.int32)
        self._wanted = np.zeros(size, np.int8)
        self._ones = np.ones(size, np.int32)
        # Each token has a list of sequences, here always of one.
        self._lists = np.arange(size, dtype=np.uintp) * 4 + np.uintp(self._sequences.ctypes.data)
        self.native = library.load().llama_batch()
        arrays: list[np.ndarray] = [self._tokens, self._positions, self._wanted, self._ones, self._lists]
        for name, array in zip(("token", "pos", "logits", "n_seq_id", "seq_id"), arrays, strict=True):
            setattr(self.native, name, array.ctypes.data_as(type(getattr(self.native, name))))

    def fill(self, spans: Sequence[Span]) -> int:
        """Returns the number of outputs."""
        self._wanted[:] = False
        start = 0
        for span in spans:
            end = start + len(span.tokens)
            self._tokens[start:end] = span.tokens
            self._positions[start:end] = np.arange(span.position, span.position + end - start)
            self._sequences[start:end] = span.sequence
            self._wanted[[start + offset for offset in span.outputs]] = True
            start = end
        self.native.n_tokens = start
        return sum(len(span.outputs) for span in spans)
