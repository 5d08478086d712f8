"""Reads the rows of a Parquet file, with their values as JSON would hold them."""

import base64
import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from gbnf.jobs.errors import reading_as

_BATCH_ROWS = 256
_NEEDLESS_ZEROS = re.compile(r"\.0+(?!\d)")


def plain_values(column: Any) -> list[Any]:
    import pyarrow

    is_plain = pyarrow.types.is_string(column.type) or pyarrow.types.is_integer(column.type)
    return column.to_pylist() if is_plain else [_plain(cell) for cell in column]


def parquet_rows(
    path: Path, name: str, values_of: Callable[[Any], list[Any]] = plain_values, int96_unit: str = "us"
) -> Iterator[dict[str, Any]]:
    """In nanoseconds, Spark's and Hive's timestamps (INT96) would overflow after the year 2262."""
    with reading_as("a Parquet file", name):
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit=int96_unit) as file:
            for batch in file.iter_batches(_BATCH_ROWS):
                for values in zip(*map(values_of, batch.columns), strict=True):
                    yield dict(zip(batch.schema.names, values, strict=True))


def _plain(cell: Any) -> Any:
    """Arrow itself writes dates and times, as Python's have neither nanoseconds nor years past 9999."""
    import pyarrow

    if not cell.is_valid:
        return None
    if isinstance(cell, pyarrow.DictionaryScalar):
        return _plain(cell.value)
    if isinstance(cell, pyarrow.StructScalar):
        return {key: _plain(item) for key, item in cell.items()}
    if isinstance(cell, pyarrow.ListScalar):
        return plain_values(cell.values)
    if isinstance(cell, pyarrow.DurationScalar):
        digits = 3 * ("s", "ms", "us", "ns").index(cell.type.unit)
        seconds, fraction = divmod(abs(cell.value), 10**digits)
        text = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:0{digits}}"
        return "-" * (cell.value < 0) + _NEEDLESS_ZEROS.sub("", text)
    if pyarrow.types.is_temporal(cell.type):
        return _NEEDLESS_ZEROS.sub("", cell.cast("string").as_py())
    if pyarrow.types.is_floating(cell.type):  # Through text, or a float32's 0.1 would be 0.10000000149.
        number = float(cell.cast("string").as_py())
        return None if math.isnan(number) else number if math.isfinite(number) else str(number)
    value = cell.as_py()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value if isinstance(value, bool | int) else as_text(value)


def as_text(value: object) -> str:
    """Bytes that are not UTF-8, such as an image's, become a data URL."""
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return f"data:application/octet-stream;base64,{base64.b64encode(value).decode()}"
