import sys
from datetime import date, datetime
from decimal import Decimal

import pytest

from gbnf.jobs.errors import JobError
from gbnf.jobs.readers.rows import Rows

openpyxl = pytest.importorskip("openpyxl")
pyarrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")


@pytest.fixture
def workbook(tmp_path):
    def save(formats=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        for place, format in formats:
            sheet[place].number_format = format
        book.save(tmp_path / "in.xlsx")
        return tmp_path / "in.xlsx"

    return save


def test_a_sheet_reads_as_its_csv_would(workbook):
    header = ["id", "text", "day", "at", "sum", "share", "ok", "note"]
    first = [7, " Zoë\nsays ", date(2024, 5, 1), datetime(2024, 5, 1, 9, 30), 0.1 + 0.2, 0.07, True, None]
    path = workbook(
        [("A4", "000"), ("F4", "0%")], Data=[["Survey export"], [], header, first, [], [8.0, "b"]]
    )
    cells = ["007", "Zoë\nsays", "2024-05-01", "2024-05-01 09:30:00", "0.3", "7%", "TRUE", ""]
    assert [(row.line, row.columns) for row in Rows(path)] == [
        (4, dict(zip(header, cells, strict=True))),
        (6, dict.fromkeys(header, "") | {"id": "8", "text": "b"}),
    ]


def test_the_sheet_is_the_one_with_the_columns_or_must_be_named(workbook):
    path = workbook(Notes=[["Read me"]], Empty=[], May=[["text"], ["a"]], June=[["text", "n"], ["b", 1]])
    assert [row.columns["text"] for row in Rows(path, expected=[["text", "n"]])] == ["b"]
    assert [row.columns["text"] for row in Rows(path, sheet="May")] == ["a"]
    with pytest.raises(JobError, match="the sheets 'May', 'June'; choose one with --sheet"):
        Rows(path, expected=[["text"]])
    with pytest.raises(JobError, match="no sheet 'July', only 'Notes'"):
        Rows(path, sheet="July")
    with pytest.raises(JobError, match="has no rows"):
        Rows(path, sheet="Empty")


def test_a_formula_without_a_value_is_not_read_as_empty(workbook):
    with pytest.raises(JobError, match="formula in Data!B2 has no stored value"):
        Rows(workbook(Data=[["a", "text"], ["x", "=A2"]]))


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
    first = [2**60, columns["messages"][0], "2024-05-01", "1970-01-01 00:00:01", "1.50", 0.1, "é"]
    assert [(row.line, [*row.columns.values()]) for row in Rows(tmp_path / "in.parquet")] == [
        (1, first),
        (2, [2, *[None] * 6]),
    ]


@pytest.mark.parametrize(("name", "library"), [("in.xlsx", "openpyxl"), ("in.parquet", "pyarrow.parquet")])
def test_a_damaged_file_and_a_missing_library_are_named(tmp_path, monkeypatch, name, library):
    (tmp_path / name).write_text("id,text\n1,a\n")
    with pytest.raises(JobError, match=f"{name} cannot be read as"):
        list(Rows(tmp_path / name))
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(JobError, match=r"\[tables\]"):
        list(Rows(tmp_path / name))
