"""Reads the text of a file, and tells on which line or page an offset lies."""

import logging
import re
import warnings
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from gbnf.errors import Error
from gbnf.support.files import decode_text, read_bytes


class Document(NamedTuple):
    """`unit` is "page" for a PDF and else "line". `starts` has the offset of each."""

    name: str
    text: str
    unit: str
    starts: list[int]

    def number_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset)


def read_document(path: Path) -> Document:
    data = read_bytes(path, error=Error)
    if not (data.startswith(b"%PDF-") or path.suffix.lower() == ".pdf"):
        if data.startswith((b"PK\3\4", b"{\\rtf")):
            raise Error(f"{path} is not text, Markdown or PDF; save it as one of those")
        text = decode_text(data, file=str(path), error=Error)
        return Document(str(path), text, "line", [0, *(match.end() for match in re.finditer("\n", text))])
    pages = _pages(path)
    blank = [str(number) for number, page in enumerate(pages, 1) if not page.strip()]
    if len(blank) == len(pages):
        raise Error(f"{path} has no text. If it is a scan, add the text first with an OCR program")
    if blank:
        warnings.warn(f"{path} has no text on page {', '.join(blank)}; a scan needs OCR", stacklevel=2)
    return Document(str(path), "".join(pages), "page", [0, *accumulate(map(len, pages[:-1]))])


def _pages(path: Path) -> list[str]:
    try:
        import pypdf
    except ImportError:
        raise Error(f"reading {path} needs an extra: pip install 'llama-gbnf[pdf]'") from None
    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        return [page.extract_text().rstrip() + "\n" for page in pypdf.PdfReader(path).pages]
    except pypdf.errors.FileNotDecryptedError:
        raise Error(f"{path} needs a password; save a copy without one") from None
    except Exception as error:  # A damaged file can raise anything.
        raise Error(f"cannot read {path} as a PDF: {error}") from error
