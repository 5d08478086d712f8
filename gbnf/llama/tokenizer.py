"""llama.cpp's tokenizer, and the table of tokens that is read from it."""

import ctypes
import marshal
import operator
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.header import Header
from gbnf.llama.loading import load_model
from gbnf.matching.tokens import TokenTable
from gbnf.support import checks
from gbnf.support.caches import cache_folder
from gbnf.support.threads import cached_property

_USUAL_PIECE_BYTES = 24
_FEWEST_STORED_TOKENS = 10_000
_STORED_FORMAT = 2
_LONGEST_RUN = 4096
_RUN = re.compile(r"[\S\x1c-\x1f]{64,}|[^\S\x1c-\x1f]{64,}")  # Only Python takes 1C to 1F for spaces.


class Tokenizer:
    """What the inside of the package knows of a vocabulary. `Vocabulary` documents the shared methods."""

    def __init__(self, header: Header) -> None:
        # Always a copy of its own, without weights: then no matcher can outlive the memory that it reads.
        self._llama = llama = library.load()
        model, _ = load_model(header, self, vocab_only=True)
        self.header = header
        self.pointer = pointer = llama.llama_model_get_vocab(model)
        self._type = llama.llama_vocab_type(pointer)
        if self._type == llama.LLAMA_VOCAB_TYPE_NONE:
            raise ModelError(f"{header.path} has no tokenizer, so it is not a language model")
        pieces, order, control, end, user_defined = _stored_table(header, pointer)
        self.table = TokenTable(pieces, order, frozenset(control), frozenset(end))
        # Tokens such as <think> that are matched by their spelling even where control tokens are not.
        self.user_defined = frozenset(user_defined)
        self.bos = self._if_token(llama.llama_vocab_bos(pointer))
        self.eos = self._if_token(llama.llama_vocab_eos(pointer))
        self.adds_bos: bool = self.bos is not None and llama.llama_vocab_get_add_bos(pointer)
        count = ctypes.c_int32()
        suppressed = llama.llama_vocab_get_suppress_tokens(pointer, ctypes.byref(count))
        # Tokens that the model's makers say must never be generated.
        self.suppressed: list[int] = [token for token in suppressed[: count.value] if 0 <= token < len(self)]
        self._not_text = self.table.control | self.table.end
        self._control_by_piece = {pieces[token]: token for token in sorted(self._not_text, reverse=True)}

    def __len__(self) -> int:
        return len(self.table)

    def tokenize(self, text: str, *, special: bool = False, add_bos: bool = False) -> list[int]:
        try:
            checks.text("text", text).encode()
        except UnicodeEncodeError as error:
            raise ValueError(
                f"the text is not valid Unicode: character {error.start} is the lone surrogate "
                f"{text[error.start]!r}"
            ) from None
        if (character := self._unspellable(text)) is not None:
            raise ModelError(f"the vocabulary of {self.header.path.name} has no token for {character!r}")
        tokens = self._tokenize(text, special=bool(special))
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
            text = data[: error.start].decode()
        if text and self._unspellable(text) is None:
            lead, start = self._lead, text.encode()
            tokens = self._tokenize("\n" + text if lead else text)
            if tokens[: len(lead)] == lead:
                tokens = tokens[len(lead) :]
                if b"".join(map(self.piece, tokens)) == start and self._not_text.isdisjoint(tokens):
                    return tokens + self._longest_pieces(data[len(start) :])
        return self._longest_pieces(data)

    def _tokenize(self, text: str, *, special: bool = False) -> list[int]:
        splits_by_regex = self._type == self._llama.LLAMA_VOCAB_TYPE_BPE
        cuts = self._cuts(text) if splits_by_regex and len(text) > _LONGEST_RUN else ()
        parts = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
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
        tokens: list[int] = []
        at = 0
        while True:
            starts = (data[at:end] for end in range(min(len(data), at + _USUAL_PIECE_BYTES), at, -1))
            if not (piece := next(filter(self._text_by_piece.__contains__, starts), b"")):
                return tokens
            tokens.append(self._text_by_piece[piece])
            at += len(piece)

    def _unspellable(self, text: str) -> str | None:
        """A character for which SentencePiece would look up a missing byte token, which aborts llama.cpp."""
        if self._type != self._llama.LLAMA_VOCAB_TYPE_SPM:
            return None
        known = self._text_by_piece
        for character in dict.fromkeys(" " + text):
            pieces = (bytes([byte]) for byte in character.replace(" ", "▁").encode())
            if character.encode() not in known and not all(piece in known for piece in pieces):
                return character
        return None

    def _if_token(self, token: int) -> int | None:
        return token if 0 <= token < len(self) else None

    @cached_property
    def _lead(self) -> list[int]:
        """The tokens of a line break, if one must go first to take the space that SentencePiece adds."""
        tokens = [] if self._unspellable("\n") else self._tokenize("\n")
        return tokens if self.detokenize(tokens).startswith(" ") else []

    @cached_property
    def _text_by_piece(self) -> dict[bytes, int]:
        # Of two tokens with one piece the later wins, as SentencePiece lists its byte tokens first.
        not_text = self._not_text
        return {p: token for token, p in enumerate(self.table.pieces) if p and token not in not_text}


def _stored_table(header: Header, pointer: Any) -> Any:
    """`_read_table`, kept on disk for a large vocabulary, as asking about each token slows every start."""
    if header.n_tokens < _FEWEST_STORED_TOKENS:
        return _read_table(pointer)
    makers = f"{_STORED_FORMAT}-{library.load().__version__}-{sys.implementation.cache_tag}"
    path = cache_folder() / "vocabularies" / f"{header.digest}-{makers}"
    with suppress(OSError, zlib.error):  # zlib's checksum tells a half-written file.
        return marshal.loads(zlib.decompress(path.read_bytes()))
    data = marshal.dumps(table := _read_table(pointer))
    with suppress(OSError):  # The cache may be read-only or full.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(zlib.compress(data, level=0))
    return table


def _read_table(pointer: Any) -> tuple[list[bytes], list[int], list[int], list[int], list[int]]:
    """The pieces, the tokens in the order of those, and the control, end and user-defined tokens."""
    llama = library.load()
    # These keep the GIL. Beside a busy thread, each of the many calls would wait 5 ms to get it back.
    to_piece, get_attr, is_end = (
        ctypes.cast(function, ctypes.PYFUNCTYPE(function.restype, *function.argtypes))
        for function in (llama.llama_token_to_piece, llama.llama_vocab_get_attr, llama.llama_vocab_is_eog)
    )

    def piece(token: int, room: int = _USUAL_PIECE_BYTES) -> bytes:
        size = to_piece(pointer, token, buffer := ctypes.create_string_buffer(room), room, 0, True)
        return buffer.raw[:size] if size >= 0 else piece(token, -size)

    tokens = range(llama.llama_vocab_n_tokens(pointer))
    pieces, attributes = list(map(piece, tokens)), [get_attr(pointer, token) for token in tokens]
    not_text = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
    control = [token for token in tokens if attributes[token] & not_text]
    user_defined = [token for token in tokens if attributes[token] & llama.LLAMA_TOKEN_ATTR_USER_DEFINED]
    end = [token for token in tokens if is_end(pointer, token)]
    return pieces, sorted(tokens, key=pieces.__getitem__), control, end, user_defined
