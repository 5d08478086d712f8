"""Works out how an input file is encoded, without holding it in memory."""

from __future__ import annotations

import codecs
import re
from pathlib import Path
from typing import TextIO

from gbnf.files import marked_encoding
from gbnf.jobs.errors import JobError

_NOT_TEXT = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a spreadsheet or archive; save it as CSV (UTF-8)",
    (b"\x1f\x8b",): "compressed; unpack it first",
    (b"PAR1\x15",): "a Parquet file; export it as JSON Lines or CSV",
    (b"%PDF-",): "a PDF; extract its text first",
}
_SAMPLE_BYTES = 4096

_KEEP_BAD_BYTES = "gbnf.keep-bad-bytes"
_BAD_BYTE = re.compile("[\udc00-\udcff]")
_GOOD_NON_ASCII = re.compile("[^\0-\x7f\udc00-\udcff\ufeff]")


def _keep_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    # Unlike "surrogateescape", this also takes the bytes below 128 that broken UTF-16 has.
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_KEEP_BAD_BYTES, _keep_bad_bytes)


def open_text(path: Path, encoding: str) -> TextIO:
    """The file with `\\n` for every kind of line end. `undecodable` finds the bytes that did not decode."""
    return path.open(encoding=encoding, errors=_KEEP_BAD_BYTES)


def undecodable(text: str, encoding: str) -> str | None:
    """What to tell the user, if this text from `open_text` has bytes that are not in the encoding."""
    if not (bad := _BAD_BYTE.search(text)):
        return None
    byte = bytes([ord(bad[0]) - 0xDC00])
    finding = f"the byte 0x{byte.hex().upper()} is not valid {encoding.removesuffix('-sig').upper()}"
    if not encoding.startswith("utf-8"):
        return f"{finding}; name the right encoding with --encoding"
    return (
        f"{finding}. If the file was saved on Windows, add --encoding cp1252 (Western European, where this "
        f"byte is {byte.decode('cp1252', errors='replace')!r}), or cp1250, cp1251, cp932 and so on"
    )


def detect_encoding(path: Path, name: str, chosen: str | None) -> str:
    """A byte order mark decides; then the user's choice; then UTF-16 if it looks so, else UTF-8."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
    for magics, what in _NOT_TEXT.items():
        if start.startswith(magics):
            raise JobError(f"{name} is {what}")
    if marked := marked_encoding(start):
        return marked
    if chosen is not None:
        try:
            b"a".decode(chosen, errors=_KEEP_BAD_BYTES)
        except (LookupError, UnicodeError):
            raise JobError(f"{chosen!r} is not the name of a text encoding; try utf-8 or cp1252") from None
        chosen = codecs.lookup(chosen).name
        if chosen not in ("utf-16", "utf-32"):
            return chosen
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if chosen or (max(even, odd) > len(start) / 8 and min(even, odd) < max(even, odd) / 8):
        return f"{chosen or 'utf-16'}-{'be' if even > odd else 'le'}"
    return "utf-8"


def check_not_legacy(path: Path, name: str, encoding: str) -> None:
    """Stop if nothing beyond ASCII decodes: then the encoding is wrong, not a few rows."""
    first = None
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if _GOOD_NON_ASCII.search(line):
                return
            if first is None and (problem := undecodable(line, encoding)):
                first = f"{name}, line {number}: {problem}"
    if first:
        raise JobError(first)
