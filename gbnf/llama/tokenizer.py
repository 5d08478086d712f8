"""llama.cpp's tokenizer, and the table of tokens that is read from it."""

from __future__ import annotations

import ctypes
import operator
import re
import weakref
from collections.abc import Iterable, Iterator
from itertools import compress, pairwise, repeat
from typing import Any

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.bindings import LlamaCpp, VocabPointer
from gbnf.llama.header import Header
from gbnf.llama.loading import load_model
from gbnf.llama.stored_tables import stored
from gbnf.matching.tokens import TokenTable
from gbnf.support.threads import cached_property

_USUAL_PIECE_BYTES = 24
_LONGEST_RUN = 4096
_RUN = re.compile(r"[\S\x1c-\x1f]{64,}|[^\S\x1c-\x1f]{64,}")  # Only Python takes 1C to 1F for spaces.


class Tokenizer:
    """What the inside of the package knows of a vocabulary. `Vocabulary` documents the shared methods."""

    def __init__(self, header: Header) -> None:
        # Always a copy of its own, without weights: then no matcher can outlive the memory that it reads.
        self._llama = llama = library.load()
        model = load_model(header, vocab_only=True)
        weakref.finalize(self, llama.llama_model_free, model).atexit = False
        self.header = header
        self.pointer = pointer = llama.llama_model_get_vocab(model)
        if llama.llama_vocab_type(pointer) == llama.LLAMA_VOCAB_TYPE_NONE:
            raise ModelError(f"{header.path} has no tokenizer, so it is not a language model")
        pieces, order, control, end, user_defined = stored(header, lambda: _read_table(llama, pointer))
        self.table = TokenTable(pieces, control=control, end=end, order=order)
        # Tokens such as <think> that are matched by their spelling even where control tokens are not.
        self.user_defined = frozenset(user_defined)
        self.bos = self._if_token(llama.llama_vocab_bos(pointer))
        self.eos = self._if_token(llama.llama_vocab_eos(pointer))
        self.adds_bos: bool = self.bos is not None and llama.llama_vocab_get_add_bos(pointer)
        count = ctypes.c_int32()
        suppressed = llama.llama_vocab_get_suppress_tokens(pointer, ctypes.byref(count))
        # Tokens that the model's makers say must never be generated.
        self.suppressed: list[int] = [token for token in suppressed[: count.value] if 0 <= token < len(self)]
        self._splits_by_regex = llama.llama_vocab_type(pointer) == llama.LLAMA_VOCAB_TYPE_BPE
        self._has_byte_fallback = llama.llama_vocab_type(pointer) == llama.LLAMA_VOCAB_TYPE_SPM

    def __len__(self) -> int:
        return len(self.table)

    def tokenize(self, text: str, *, special: bool = False, add_bos: bool = False) -> list[int]:
        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}")
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(
                f"the text is not valid Unicode: character {error.start} is the lone surrogate "
                f"{text[error.start]!r}"
            ) from None
        if (character := self._unspellable(text)) is not None:
            raise ModelError(f"the vocabulary of {self.header.path.name} has no token for {character!r}")
        tokens = self._tokenize(data, special=bool(special))
        return [self.bos, *tokens] if add_bos and self.bos is not None else tokens

    def detokenize(self, tokens: Iterable[int]) -> str:
        return b"".join(map(self.piece, tokens)).decode(errors="replace")

    def piece(self, token: int) -> bytes:
        if not 0 <= operator.index(token) < len(self):
            raise ValueError(f"token {token} is not in this vocabulary of {len(self):,} tokens")
        return self.table.pieces[token]

    def token_spelled(self, spelling: str) -> int | None:
        """The one token with this text, such as `<think>`; a control token if there is a choice."""
        data = spelling.encode(errors="surrogatepass")
        return self._control_by_piece.get(data, self._text_by_piece.get(data))

    def tokenize_continuation(self, data: bytes) -> list[int]:
        """Text tokens whose pieces join to `data`, or to as much of it as the vocabulary can spell.

        No space is added in front, and `data` may start or end inside a character.
        """
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            if error.start:
                start = self.tokenize_continuation(data[: error.start])
                if self._joined(start) != data[: error.start]:
                    return start
                return start + self._longest_pieces(data[error.start :])
            return self._longest_pieces(data)
        if not data or self._unspellable(text) is not None:
            return self._longest_pieces(data)
        # A line break takes the space that SentencePiece adds in front, and seldom merges with what follows.
        lead = self._line_break if self._adds_space else []
        tokens = self._tokenize(b"\n" + data if lead else data, special=False)
        if tokens[: len(lead)] == lead:
            tokens = tokens[len(lead) :]
            if self._joined(tokens) == data and self._not_text.isdisjoint(tokens):
                return tokens
        return self._longest_pieces(data)

    def _tokenize(self, data: bytes, *, special: bool) -> list[int]:
        if len(data) <= _LONGEST_RUN or not self._splits_by_regex:
            return self._tokenize_whole(data, special)
        text = data.decode()
        parts = (text[start:end] for start, end in pairwise([0, *self._cuts(text), len(text)]))
        return [token for part in parts for token in self._tokenize_whole(part.encode(), special)]

    def _cuts(self, text: str) -> Iterator[int]:
        """Where to break very long runs, on which llama.cpp's std::regex would overflow the stack."""
        controls = [piece.decode(errors="replace") for piece in self._control_by_piece]
        for run in _RUN.finditer(text):
            for cut in range(run.start() + _LONGEST_RUN, run.end(), _LONGEST_RUN):
                across = (text.find(word, cut - len(word) + 1, cut + len(word) - 1) for word in controls)
                yield next((start for start in across if start >= 0), cut)

    def _tokenize_whole(self, data: bytes, special: bool) -> list[int]:
        if len(data) >= 2**31 - 8:
            raise ValueError("llama.cpp cannot tokenize more than 2 GiB of text")
        room = len(data) + 2
        while True:
            tokens = (ctypes.c_int32 * room)()
            count = self._llama.llama_tokenize(self.pointer, data, len(data), tokens, room, False, special)
            if count >= 0:
                return list(tokens[:count])
            room = -count

    def _longest_pieces(self, data: bytes) -> list[int]:
        tokens = []
        at = 0
        while at < len(data):
            for end in range(min(len(data), at + _USUAL_PIECE_BYTES), at, -1):
                if (token := self._text_by_piece.get(data[at:end])) is not None:
                    break
            else:
                break
            tokens.append(token)
            at = end
        return tokens

    def _unspellable(self, text: str) -> str | None:
        """A character for which SentencePiece would look up a missing byte token, which aborts llama.cpp."""
        if not self._has_byte_fallback or not self._missing_bytes:
            return None
        for character in dict.fromkeys(" " + text):
            spelled = character.replace(" ", "▁").encode()
            if character.encode() not in self._text_by_piece and not self._missing_bytes.isdisjoint(spelled):
                return character
        return None

    def _joined(self, tokens: list[int]) -> bytes:
        return b"".join(map(self.table.pieces.__getitem__, tokens))

    def _if_token(self, token: int) -> int | None:
        return token if 0 <= token < len(self) else None

    @cached_property
    def _adds_space(self) -> bool:
        return self._joined(self._line_break).startswith(b" ")

    @cached_property
    def _line_break(self) -> list[int]:
        return [] if self._unspellable("\n") else self._tokenize(b"\n", special=False)

    @cached_property
    def _missing_bytes(self) -> frozenset[int]:
        return frozenset(byte for byte in range(256) if bytes([byte]) not in self._text_by_piece)

    @cached_property
    def _not_text(self) -> frozenset[int]:
        return self.table.control | self.table.end

    @cached_property
    def _control_by_piece(self) -> dict[bytes, int]:
        return {self.table.pieces[token]: token for token in sorted(self._not_text, reverse=True)}

    @cached_property
    def _text_by_piece(self) -> dict[bytes, int]:
        # Of two tokens with one piece the later wins, as SentencePiece lists its byte tokens first.
        not_text = self._not_text
        return {p: token for token, p in enumerate(self.table.pieces) if p and token not in not_text}


def _read_table(
    llama: LlamaCpp, pointer: VocabPointer
) -> tuple[list[bytes], list[int], list[int], list[int], list[int]]:
    """The pieces, the tokens in the order of those, and the control, end and user-defined tokens."""
    tokens = range(llama.llama_vocab_n_tokens(pointer))

    def for_each_token(function: Any, *columns: Iterable[object]) -> Iterator[int]:
        # Without argument checks and the release of the GIL, a call takes a third of the time.
        bare = ctypes.PYFUNCTYPE(function.restype)(ctypes.cast(function, ctypes.c_void_p).value or 0)
        bare.argtypes = None  # type: ignore[assignment]
        return map(bare, repeat(ctypes.byref(ctypes.c_char.from_address(pointer))), tokens, *columns)

    room = _USUAL_PIECE_BYTES
    starts = range(0, len(tokens) * room, room)
    buffer = ctypes.create_string_buffer(len(tokens) * room)
    places = map(ctypes.byref, repeat(buffer), starts)
    sizes = list(for_each_token(llama.llama_token_to_piece, places, repeat(room), repeat(0), repeat(1)))
    data = buffer.raw
    pieces = [
        data[start : start + size] if size >= 0 else _long_piece(llama, pointer, start // room, -size)
        for start, size in zip(starts, sizes, strict=True)
    ]
    attributes = list(for_each_token(llama.llama_vocab_get_attr))
    control = _having(llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN, attributes)
    end = compress(tokens, for_each_token(llama.llama_vocab_is_eog))
    user_defined = _having(llama.LLAMA_TOKEN_ATTR_USER_DEFINED, attributes)
    return pieces, sorted(tokens, key=pieces.__getitem__), control, list(end), user_defined


def _having(flags: int, attributes: list[int]) -> list[int]:
    return list(compress(range(len(attributes)), map(flags.__and__, attributes)))


def _long_piece(llama: LlamaCpp, pointer: VocabPointer, token: int, size: int) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    llama.llama_token_to_piece(pointer, token, buffer, size, 0, True)
    return buffer.raw
