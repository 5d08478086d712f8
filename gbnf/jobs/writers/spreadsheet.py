"""CSV that a spreadsheet opens safely: text stays text, and is never run as a formula."""

import re
from collections.abc import Iterable
from typing import Any

from gbnf.jobs.outcome import to_text
from gbnf.json.values import to_json

DELIMITERS = {".csv": ",", ".tsv": "\t"}
_FORMULA = re.compile(r"[\t\r]|[\s\0-\x1f\u200b\ufeff]*[-=+@－＝＋＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?")


def csv_line(cells: Iterable[Any], delimiter: str = ",", end: str = "\r\n") -> bytes:
    """One record in UTF-8, which Excel knows only if the file starts with `codecs.BOM_UTF8`.

    Text is always in quotes, since a spreadsheet may split at other delimiters than the one in use.
    """
    return (delimiter.join(map(_cell, cells)) + end).encode(errors="backslashreplace")


def unguarded(cell: str) -> str:
    """A cell's text without the apostrophe that `csv_line` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return to_json(value)
    text = to_text(value)
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"'
