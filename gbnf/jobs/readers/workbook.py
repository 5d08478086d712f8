"""Reads the cells of an Excel workbook as its sheets show them."""

import re
import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from gbnf.jobs.errors import JobError, reading_as
from gbnf.jobs.readers.header import Header, HeaderHints, Record

_ADVICE = "save it as CSV (UTF-8), or as a plain .xlsx without a password"
_STYLES = "application/vnd.openxmlformats-officedocument.spreadsheetml.styles+xml"
_LOCALE = re.compile(r"\[\$-[^]]*]")
_LITERALS = re.compile(r'"[^"]*"|\[[^]]*]|\\.')


@dataclass
class Sheet:
    """`records` lack the empty cells at their ends. `merged` has ranges such as `A2:A3`."""

    title: str
    records: list[Record]
    merged: list[str]

    def unmerge(self, header: Header, hints: HeaderHints, name: str) -> None:
        """Gives the text of a merged cell below the header to each cell that it covers."""
        from openpyxl.utils.cell import range_boundaries

        width = max(len(header.names), *(len(cells) for _, cells in self.records))
        header.names.extend([""] * (width - len(header.names)))  # A column of notes may have no name.
        for place in self.merged:
            left, top, right, bottom = (number or 1 for number in range_boundaries(place))
            if top <= header.line < bottom and not (hints.first_line or hints.skips(bottom)):
                raise JobError(
                    f"{name}: the header has several rows, as {place} is merged. Leave out all but one "
                    f"of them, such as with --skip-rows {header.line + 1}-{bottom}"
                )
            start, end = (bisect_left(self.records, (line,)) for line in (top, bottom + 1))
            covered = self.records[start:end] if top > header.line else []
            text = covered[0][1][left - 1 : left] if covered and covered[0][0] == top else []
            for _, cells in covered if text else ():
                cells += [""] * (left - 1 - len(cells))
                cells[left - 1 : right] = text * (min(right, width) - left + 1)


def shown(value: Any, number_format: str) -> str:
    """A cell's text. A whole date is ISO, as a sheet's 01/02/24 depends on where it is opened."""
    from openpyxl.utils.escape import unescape
    from xlfmt import format_value

    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).upper()
    if isinstance(value, str):  # An escape is one unit of UTF-16, so an emoji takes two.
        value = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        value = value.replace("\r\n", "\n")
    elif isinstance(value, timedelta):
        return "-" * (value < timedelta()) + shown(abs(value) / timedelta(days=1), number_format)
    elif isinstance(value, date) and {"d", "y"} <= set(_LITERALS.sub("", number_format).lower()):
        return str(value).removesuffix(" 00:00:00")
    if number_format.lower() not in ("general", "@") and (not isinstance(value, str) or "@" in number_format):
        with suppress(ArithmeticError, ValueError):  # xlfmt takes a bare locale, [$-409], for a dollar sign.
            if not (text := str(format_value(value, _LOCALE.sub("", number_format)))).startswith("##"):
                return text
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def read_sheet(
    path: Path, name: str, title: str | None, hints: HeaderHints, text_of: Callable[[Any, str], str] = shown
) -> Sheet:
    """The named sheet, or else the only visible one that has the expected columns."""
    with reading_as(f"an Excel workbook; {_ADVICE}", name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They tell of styles and the like that saving would drop.
        sheets = [sheet for sheet in _sheets(path, name, title, text_of) if sheet.records]
    fitting = [each for each in sheets if (top := hints.find(each.records)) and top.fits(hints.expected)]
    sheets = fitting or sheets or [Sheet("", [], [])]
    if len(sheets) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise JobError(f"{name} has the sheets {titles}; choose one with --sheet")
    return sheets[0]


def _sheets(path: Path, name: str, title: str | None, text_of: Callable[[Any, str], str]) -> Iterator[Sheet]:
    from openpyxl.reader.excel import ExcelReader

    with path.open("rb") as file:
        reader: Any = ExcelReader(file, read_only=True, data_only=True)
        reader.read_manifest()
        if styles := reader.package.find(_STYLES):  # openpyxl looks for them in one place only.
            reader.archive.NameToInfo["xl/styles.xml"] = reader.archive.getinfo(styles.PartName[1:])
        reader.read()
        with closing(reader.wb) as book:
            if not book.sheetnames:
                raise JobError(f"{name} has no sheet that can be read, as in Strict Open XML; {_ADVICE}")
            if title is not None and title not in book.sheetnames:
                raise JobError(f"{name} has no sheet {title!r}, only {', '.join(map(repr, book.sheetnames))}")
            parts = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
            for sheet in book.worksheets:
                if sheet.title == title or (title is None and sheet.sheet_state == "visible"):
                    with reader.archive.open(parts[sheet.title]) as xml:
                        merged = list(_merged_ranges(xml, sheet.title, name))
                    yield Sheet(sheet.title, list(_records(sheet, text_of)), merged)


def _records(sheet: Any, text_of: Callable[[Any, str], str]) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would hide rows.
    for number, cells in enumerate(sheet.rows, 1):
        texts = [
            "" if cell.value is None else text_of(cell.value, cell.number_format).strip() for cell in cells
        ]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            yield number, texts


def _merged_ranges(xml: IO[bytes], title: str, name: str) -> Iterator[str]:
    """Also refuses a formula without a value. openpyxl shows neither when it streams values."""
    for _, element in iterparse(xml):
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            yield element.attrib["ref"]
        elif tag == "row":
            for cell in element.iterfind("{*}c[{*}f]"):
                if cell.get("t", "n") == "n" and not cell.findtext("{*}v"):
                    raise JobError(
                        f"{name}: the formula in {title}!{cell.get('r')} has no stored value; "
                        "open the file in a spreadsheet and save it"
                    )
            element.clear()
