"""Checks a GGUF file's header. llama.cpp ends the process on some damaged files, so they stop here."""

from __future__ import annotations

import hashlib
import math
import mmap
import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gbnf.errors import ModelError

_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_TOKENS = "tokenizer.ggml.tokens"
_DEFAULT_ALIGNMENT = 32
_MAX_DIMENSIONS = 4
_MAX_TOKEN_BYTES = 1 << 16

_OTHER_FORMATS = {
    (b"version https://git-lfs",): "it is a Git LFS pointer; run `git lfs pull` to fetch the file itself",
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "it is a web page, probably from a failed download",
    (b"lmgg", b"fmgg", b"tjgg"): "it is in the old GGML format, which llama.cpp no longer reads",
    (b"PK\x03\x04",): "it is a zip archive, such as a PyTorch checkpoint",
}


@dataclass(frozen=True)
class _Tensor:
    offset: int
    type: int
    n_elements: int


@dataclass(frozen=True)
class Header:
    """`values` holds the file's numbers and strings by key, without the arrays. `digest` covers those too."""

    path: Path
    values: dict[str, Any]
    digest: str
    n_tokens: int
    n_tensors: int
    _last_tensor: _Tensor | None
    _data_size: int

    @property
    def is_projector(self) -> bool:
        return self.values.get("general.architecture") == "clip"

    def check_tensors(self) -> None:
        """Raise unless the file is long enough for all of its tensors."""
        from gguf import GGML_QUANT_SIZES

        if (last := self._last_tensor) is None:
            return
        sizes: dict[Any, tuple[int, int]] = GGML_QUANT_SIZES
        block, block_bytes = sizes.get(last.type, (1, 0))  # llama.cpp may know types that `gguf` does not.
        missing = last.offset + last.n_elements // block * block_bytes - self._data_size
        if missing > 0:
            raise ModelError(
                f"{self.path} is truncated: its last {missing:,} bytes are missing. "
                "Delete it and fetch it again."
            )


class _Damaged(Exception):
    pass


def read_header(path: Path) -> Header:
    """The checked header, or a ModelError that says what is wrong with the file."""
    try:
        if path.is_dir():
            raise ModelError(f"{path} is a folder, not a GGUF file")
        if path.exists() and not path.is_file():
            raise ModelError(f"{path} is not a regular file")
        with path.open("rb") as file:
            _check_magic(path, file.read(32))
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _Reader(data).header(path)
    except FileNotFoundError:
        raise ModelError(f"{path}: no such file") from None
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}") from error
    except (struct.error, OverflowError):
        reason = "it ends inside its header"
    except _Damaged as error:
        reason = str(error)
    raise ModelError(f"{path} is truncated or damaged: {reason}. Delete it and fetch it again.")


def _check_magic(path: Path, start: bytes) -> None:
    if start.startswith(b"GGUF"):
        return
    if not start:
        reason = "it is empty"
    elif start[8:10] == b'{"':
        reason = "it holds safetensors; give the folder with it and its config.json to have it converted"
    else:
        known = (reason for magics, reason in _OTHER_FORMATS.items() if start.startswith(magics))
        reason = next(known, f"it starts with {start[:4]!r}, not with b'GGUF'")
    raise ModelError(f"{path} is not a GGUF file: {reason}")


class _Reader:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._at = 4

    def header(self, path: Path) -> Header:
        version = self._scalar("I")
        if version not in (2, 3):
            raise ModelError(f"{path} has GGUF version {version}; llama.cpp reads versions 2 and 3")
        n_tensors, n_values = self._scalar("Q"), self._scalar("Q")
        values, n_tokens = self._values(n_values)
        digest = hashlib.sha256(self._data[: self._at]).hexdigest()[:32]
        last = max((self._tensor() for _ in range(n_tensors)), key=lambda t: t.offset, default=None)
        alignment = values.get("general.alignment", _DEFAULT_ALIGNMENT)
        if not isinstance(alignment, int) or alignment < 1:
            raise _Damaged(f"its alignment is {alignment!r}")
        data_start = self._at + -self._at % alignment
        return Header(path, values, digest, n_tokens, n_tensors, last, len(self._data) - data_start)

    def _values(self, count: int) -> tuple[dict[str, Any], int]:
        values: dict[str, Any] = {}
        n_tokens = 0
        for _ in range(count):
            key, kind = self._string(), self._scalar("I")
            if not key:
                raise _Damaged("a key in its header is empty")
            if kind == _STRING:
                values[key] = self._string()
            elif kind != _ARRAY:
                values[key] = self._scalar(_scalar_format(kind))
            else:
                kind, length = self._scalar("I"), self._scalar("Q")
                if kind != _STRING:
                    self._skip(length * struct.calcsize(_scalar_format(kind)))
                elif key == _TOKENS:
                    self._check_tokens(length)
                    n_tokens = length
                else:
                    self._skip_strings(length)
        return values, n_tokens

    def _tensor(self) -> _Tensor:
        name, n_dimensions = self._string(), self._scalar("I")
        if not name or n_dimensions > _MAX_DIMENSIONS:
            raise _Damaged("its list of tensors is malformed")
        n_elements = math.prod(self._scalar("Q") for _ in range(n_dimensions))
        kind = self._scalar("I")
        return _Tensor(self._scalar("Q"), kind, n_elements)

    def _scalar(self, code: str) -> Any:
        (value,) = struct.unpack_from("<" + code, self._data, self._at)
        self._at += struct.calcsize("<" + code)
        return value

    def _skip(self, size: int) -> None:
        self._at += size
        if self._at > len(self._data):
            raise struct.error

    def _string(self) -> str:
        size = self._scalar("Q")
        self._skip(size)
        return self._data[self._at - size : self._at].decode(errors="replace")

    # The next two loops run some 400,000 times for a large vocabulary, so they call no method.

    def _skip_strings(self, count: int) -> None:
        data, at, size_at = self._data, self._at, struct.Struct("<Q").unpack_from
        for _ in range(count):
            at += 8 + size_at(data, at)[0]
        self._skip(at - self._at)

    def _check_tokens(self, count: int) -> None:
        data, at, size_at = self._data, self._at, struct.Struct("<Q").unpack_from
        tokens = []
        for _ in range(count):
            start = at + 8
            at = start + size_at(data, at)[0]
            if at - start > _MAX_TOKEN_BYTES:
                raise _Damaged("its list of tokens is malformed")
            tokens.append(data[start:at])
        self._skip(at - self._at)
        if b"\0" in b"".join(tokens):  # llama.cpp reads tokens as C strings.
            tokens = [token.partition(b"\0")[0] for token in tokens]
        tokens = list(filter(None, tokens))  # It gives each empty token a name of its own.
        if len(set(tokens)) < len(tokens):
            raise _Damaged("two of its tokens have the same text")


def _scalar_format(kind: int) -> str:
    if kind not in _SCALARS:
        raise _Damaged(f"its header has a value of the unknown type {kind}")
    return _SCALARS[kind]


def as_path(value: object, name: str) -> Path:
    """A path argument, with `~` expanded."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a str or a path, not {type(value).__name__}")
    text = os.fsdecode(value)
    if not text or "\0" in text:
        raise ValueError(f"{name} must name a file, but it is {text!r}")
    return Path(os.path.expanduser(text))
