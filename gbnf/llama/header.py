"""Checks a GGUF file's header. llama.cpp ends the process on some damaged files, so they stop here."""

import hashlib
import math
import mmap
import os
import re
import struct
from pathlib import Path
from typing import Any

from gbnf.errors import ModelError

_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_TOKENS = "tokenizer.ggml.tokens"
_DEFAULT_ALIGNMENT = 32
_MAX_DIMENSIONS = 4
_MAX_TOKEN_BYTES = 1 << 16
_MAX_STRING_BYTES = 1 << 30

_OTHER_FORMATS = {  # By the pattern that they start with.
    rb"\Z": "it is empty",
    rb'(?s).{8}\{"': "it holds safetensors; give the folder with it and its config.json to have it converted",
    rb"version https://git-lfs": "it is a Git LFS pointer; run `git lfs pull` to fetch the file itself",
    rb"<!DOCTYPE|<!doctype|<html": "it is a web page, probably from a failed download",
    rb"lmgg|fmgg|tjgg": "it is in the old GGML format, which llama.cpp no longer reads",
    rb"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint",
}


class Header:
    """`values` holds the file's numbers and strings by key, without the arrays. `digest` covers those too."""

    def __init__(self, path: Path, data: mmap.mmap) -> None:
        _, version = _read(data, "4sI")
        if version not in (2, 3):
            raise ModelError(f"{path} has GGUF version {version}; llama.cpp reads versions 2 and 3")
        n_tensors, n_values = _read(data, "QQ")
        self.path = path
        self.values, self.n_tokens = _values(data, n_values)
        self.digest = hashlib.sha256(data[: data.tell()]).hexdigest()[:32]
        self.architecture = self.values.get("general.architecture")
        self.has_weights = n_tensors > 0 or "split.count" in self.values
        self._last_tensor = max((_tensor(data) for _ in range(n_tensors)), default=None)
        alignment = self.values.get("general.alignment", _DEFAULT_ALIGNMENT)
        if not isinstance(alignment, int) or alignment < 1:
            raise _Damaged(f"its alignment is {alignment!r}")
        self._data_size = len(data) - (data.tell() + -data.tell() % alignment)

    def setting(self, name: str, default: object = None) -> Any:
        """A value of the file's own architecture, such as "context_length"."""
        return self.values.get(f"{self.architecture}.{name}", default)

    def check_tensors(self) -> None:
        """Raise unless the file is long enough for all of its tensors."""
        from gguf import GGML_QUANT_SIZES

        if self._last_tensor is None:
            return
        offset, kind, n_elements = self._last_tensor
        sizes: dict[Any, tuple[int, int]] = GGML_QUANT_SIZES
        block, block_bytes = sizes.get(kind, (1, 0))  # llama.cpp may know types that `gguf` does not.
        missing = offset + n_elements // block * block_bytes - self._data_size
        if missing > 0:
            raise ModelError(
                f"{self.path} is truncated: its last {missing:,} bytes are missing. "
                "Delete it and fetch it again."
            )


class _Damaged(Exception):
    pass


def read_header(source: object, name: str = "path") -> Header:
    """The checked header of the file that the argument `name` gives, or an error that says what is wrong."""
    path = as_path(source, name)
    try:
        if path.exists() and not path.is_file():
            kind = "folder" if path.is_dir() else "pipe or device"
            raise ModelError(f"{path} is a {kind}, not a GGUF file")
        with path.open("rb") as file:
            if not (start := file.read(32)).startswith(b"GGUF"):
                known = (reason for magic, reason in _OTHER_FORMATS.items() if re.match(magic, start))
                reason = next(known, f"it starts with {start[:4]!r}, not with b'GGUF'")
                raise ModelError(f"{path} is not a GGUF file: {reason}")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return Header(path, data)
    except FileNotFoundError:
        raise ModelError(f"{path}: no such file") from None
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}") from error
    except (struct.error, OverflowError, ValueError):
        reason = "it ends inside its header"
    except KeyError as kind:
        reason = f"its header has a value of the unknown type {kind}"
    except _Damaged as error:
        reason = str(error)
    raise ModelError(f"{path} is truncated or damaged: {reason}. Delete it and fetch it again.")


def _values(data: mmap.mmap, count: int) -> tuple[dict[str, Any], int]:
    """The numbers and strings by key, and the number of tokens."""
    values: dict[str, Any] = {}
    n_tokens = 0
    for _ in range(count):
        key, (kind,) = _text(data), _read(data, "I")
        if not key:
            raise _Damaged("a key in its header is empty")
        if kind != _ARRAY:
            values[key] = _text(data) if kind == _STRING else _read(data, _SCALARS[kind])[0]
            continue
        kind, length = _read(data, "IQ")
        if kind != _STRING:
            data.seek(length * struct.calcsize(_SCALARS[kind]), os.SEEK_CUR)
        elif key == _TOKENS:
            _check_tokens(_strings(data, n_tokens := length, _MAX_TOKEN_BYTES))
        else:
            _strings(data, length)
    return values, n_tokens


def _tensor(data: mmap.mmap) -> tuple[int, int, int]:
    """Its offset, its type and its number of elements."""
    name, (n_dimensions,) = _text(data), _read(data, "I")
    if not name or n_dimensions > _MAX_DIMENSIONS:
        raise _Damaged("its list of tensors is malformed")
    *shape, kind, offset = _read(data, f"{n_dimensions}QIQ")
    return offset, kind, math.prod(shape)


def _read(data: mmap.mmap, layout: str) -> tuple[Any, ...]:
    return struct.unpack("<" + layout, data.read(struct.calcsize("<" + layout)))


def _text(data: mmap.mmap) -> str:
    return _strings(data, 1)[0].decode(errors="replace")


def _strings(data: mmap.mmap, count: int, most_bytes: int = _MAX_STRING_BYTES) -> list[bytes]:
    read, unpack, strings = data.read, struct.Struct("<Q").unpack, []  # A vocabulary has some 400,000.
    for _ in range(count):
        (size,) = unpack(read(8))
        if size > most_bytes:
            raise _Damaged("a string in its header has an impossible length")
        strings.append(read(size))
    return strings


def _check_tokens(tokens: list[bytes]) -> None:
    if b"\0" in b"".join(tokens):  # llama.cpp reads tokens as C strings.
        tokens = [token.partition(b"\0")[0] for token in tokens]
    tokens = list(filter(None, tokens))  # It gives each empty token a name of its own.
    if len(set(tokens)) < len(tokens):
        raise _Damaged("two of its tokens have the same text")


def as_path(value: object, name: str) -> Path:
    """A path argument, with `~` expanded."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a str or a path, not {type(value).__name__}")
    text = os.fsdecode(value)
    if not text or "\0" in text:
        raise ValueError(f"{name} must name a file, but it is {text!r}")
    return Path(os.path.expanduser(text))
