import base64
from datetime import date, datetime
from decimal import Decimal

import pytest

from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.rows import Rows

pyarrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")


@pytest.fixture
def rows(tmp_path):
    def read(columns, **options):
        parquet.write_table(pyarrow.table(columns), tmp_path / "in.parquet", **options)
        return list(Rows(tmp_path / "in.parquet"))

    return read


def test_parquet_values_are_those_of_json(tmp_path):
    columns = {
        "id": [2**60, 2],
        "messages": [[{"role": "user", "content": "Hi"}], None],
        "day": [date(2024, 5, 1), None],
        "at": pyarrow.array([1_000_000_001, None], pyarrow.timestamp("ns")),
        "price": [Decimal("1.50"), None],
        "share": pyarrow.array([0.1, float("nan")], pyarrow.float32()),
        "data": ["é".encode(), None],
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "in.parquet")
    first = [2**60, columns["messages"][0], "2024-05-01", "1970-01-01 00:00:01.000000001", "1.50", 0.1, "é"]
    assert [(row.line, [*row.columns.values()]) for row in Rows(tmp_path / "in.parquet")] == [
        (1, first),
        (2, [2, *[None] * 6]),
    ]


@pytest.mark.parametrize(
    ("value", "kind", "read"),
    [
        (3_000_000, pyarrow.date32(), "10183-09-21"),
        (0, pyarrow.timestamp("ms", "+02:00"), "1970-01-01 02:00:00+0200"),
        (1_234_567_891, pyarrow.time64("ns"), "00:00:01.234567891"),
        (-135_000_000_000_001, pyarrow.duration("ns"), "-37:30:00.000000001"),
        (60, pyarrow.duration("s"), "0:01:00"),
        (Decimal(0), pyarrow.decimal128(38, 8), "0.00000000"),
        (float("inf"), pyarrow.float64(), "inf"),
        (True, pyarrow.bool_(), True),
        ("a", pyarrow.dictionary(pyarrow.int8(), pyarrow.string()), "a"),
        ([("k", 1)], pyarrow.map_(pyarrow.string(), pyarrow.int8()), [{"key": "k", "value": 1}]),
        ([{"x": 0.1}], pyarrow.list_(pyarrow.struct({"x": pyarrow.float32()})), [{"x": 0.1}]),
        ([1], pyarrow.list_(pyarrow.timestamp("ns")), ["1970-01-01 00:00:00.000000001"]),
    ],
)
def test_values_that_python_would_change_or_refuse(rows, value, kind, read):
    assert [row.columns["a"] for row in rows({"a": pyarrow.array([value, None], kind)})] == [read, None]


def test_sparks_far_dates(rows):
    [row] = rows({"to": [datetime(9999, 12, 31)]}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert row.columns["to"] == "9999-12-31 00:00:00"


def test_an_image_column_has_bytes_or_a_path(rows, tmp_path):
    images = [{"bytes": b"\x89PNG", "path": "a.png"}, {"bytes": None, "path": "b.png"}]
    prompter = Prompter("What is it?", image_columns=["image"], folder=tmp_path)
    (data,), (path,) = (prompter.task(row).images for row in rows({"image": images}))
    assert (base64.b64decode(data.split(",")[1]), path) == (b"\x89PNG", str(tmp_path / "b.png"))
