"""Excel workbooks and Parquet files, through the libraries of the `tables` extra."""

from __future__ import annotations

import base64
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import Any

from gbnf.jobs.errors import JobError
from gbnf.jobs.readers.header import Expected, Record, find_header

_PARQUET_BATCH_ROWS = 256


def sheet_records(path: Path, name: str, sheet: str | None, expected: Expected) -> list[Record]:
    """The rows of the named sheet, or else of the only visible one that has the expected columns."""
    with _reading(name, "an Excel workbook; save it as CSV (UTF-8), or as .xlsx without a password"):
        sheets = _sheets(path, name, sheet)
    fitting = [title for title, records in sheets.items() if find_header(records, expected).fits(expected)]
    titles = fitting or list(sheets)
    if len(titles) > 1:
        raise JobError(f"{name} has the sheets {', '.join(map(repr, titles))}; choose one with --sheet")
    return sheets[titles[0]] if titles else []


def _sheets(path: Path, name: str, wanted: str | None) -> dict[str, list[Record]]:
    from openpyxl import load_workbook

    # A workbook stores each formula and, if a spreadsheet has worked it out, its value. One load gives one.
    with (
        warnings.catch_warnings(),
        path.open("rb") as file,
        closing(load_workbook(file, read_only=True, data_only=True)) as values,
        closing(load_workbook(file, read_only=True)) as formulas,
    ):
        warnings.simplefilter("ignore")  # They tell of styles and the like that saving would drop.
        visible = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"]
        if wanted is not None and wanted not in values.sheetnames:
            raise JobError(f"{name} has no sheet {wanted!r}, only {', '.join(map(repr, values.sheetnames))}")
        titles = visible if wanted is None else [wanted]
        sheets = {title: list(_records(values[title], formulas[title], name)) for title in titles}
    return {title: _padded(records) for title, records in sheets.items() if records}


def _padded(records: list[Record]) -> list[Record]:
    """A sheet does not store the empty cells at the end of a row."""
    width = max(index + 1 for _, cells in records for index, cell in enumerate(cells) if cell)
    return [(line, cells[:width] + [""] * (width - len(cells))) for line, cells in records]


def _records(values: Any, formulas: Any, name: str) -> Iterator[Record]:
    values.reset_dimensions()  # Some programs store a wrong size, which would hide rows.
    formulas.reset_dimensions()
    for number, (cells, sources) in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        for cell, source in zip(cells, sources, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise JobError(
                    f"{name}: the formula in {values.title}!{source.coordinate} has no stored value; "
                    "open the file in a spreadsheet and save it"
                )
        if any(texts := [_cell_text(cell.value, cell.number_format or "").strip() for cell in cells]):
            yield number, texts


def _cell_text(value: Any, number_format: str) -> str:
    """As in a CSV export, but with ISO dates, and numbers unrounded and without units."""
    from openpyxl.utils.escape import unescape

    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if number_format.endswith("%"):
            return f"{value * 100:.15g}%"
        text = str(value) if isinstance(value, int) else f"{value:.15g}"
        return text.zfill(len(number_format)) if re.fullmatch("0+", number_format) else text
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else unescape(str(value)).replace("\r\n", "\n")


def parquet_rows(path: Path, name: str) -> Iterator[dict[str, Any]]:
    """Each row, with its values as JSON would hold them."""
    with _reading(name, "a Parquet file"):
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(_PARQUET_BATCH_ROWS):
                columns = [_python_values(column) for column in batch.columns]
                for values in zip(*columns, strict=True):
                    text = json.dumps(dict(zip(batch.schema.names, values, strict=True)), default=_json_text)
                    yield json.loads(text, parse_constant=lambda _: None)  # NaN stands for a missing value.


def _python_values(column: Any) -> Any:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):  # Python has no nanoseconds.
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    elif pyarrow.types.is_float32(column.type):  # Else 0.1 would read 0.10000000149011612.
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    return column.to_pylist()


def _json_text(value: object) -> str:
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return f"data:application/octet-stream;base64,{base64.b64encode(value).decode()}"


@contextmanager
def _reading(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise JobError(f"reading {name} needs an extra: pip install 'llama-gbnf[tables]'") from error
    except (JobError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # On a damaged file, the libraries raise whatever their parsers do.
        raise JobError(f"{name} cannot be read as {kind} ({error})") from error
