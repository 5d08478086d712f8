import csv
import shutil
import subprocess
import sys
import zipfile
from datetime import date, datetime
from pathlib import Path

import pytest

from gbnf.jobs.errors import JobError
from gbnf.jobs.readers.header import HeaderHints
from gbnf.jobs.readers.rows import Rows

openpyxl = pytest.importorskip("openpyxl")


@pytest.fixture
def workbook(tmp_path):
    def save(formats=(), merged=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        for place, format in formats:
            sheet[place].number_format = format
        for place in merged:
            sheet.merge_cells(place)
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
    assert [row.columns["text"] for row in Rows(path, hints=HeaderHints([["text", "n"]]))] == ["b"]
    assert [row.columns["text"] for row in Rows(path, sheet="May")] == ["a"]
    with pytest.raises(JobError, match="the sheets 'May', 'June'; choose one with --sheet"):
        Rows(path, hints=HeaderHints([["text"]]))
    with pytest.raises(JobError, match="no sheet 'July', only 'Notes'"):
        Rows(path, sheet="July")
    with pytest.raises(JobError, match="has no rows"):
        Rows(path, sheet="Empty")


def test_a_formula_without_a_value_is_not_read_as_empty(workbook):
    with pytest.raises(JobError, match="formula in Data!B2 has no stored value"):
        Rows(workbook(Data=[["a", "text"], ["x", "=A2"]]))


@pytest.mark.parametrize(
    ("name", "library"), [("in.xlsx", "openpyxl.reader.excel"), ("in.parquet", "pyarrow.parquet")]
)
def test_a_damaged_file_and_a_missing_library_are_named(tmp_path, monkeypatch, name, library):
    (tmp_path / name).write_text("id,text\n1,a\n")
    with pytest.raises(JobError, match=f"{name} cannot be read as"):
        list(Rows(tmp_path / name))
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(JobError, match=r"\[tables\]"):
        list(Rows(tmp_path / name))


# Each row is a number format, and how LibreOffice exports the numbers of the header in it.
EXPORTED = Path(__file__).parents[2] / "data" / "number-formats.csv"
NUMBERS, *FORMATS = csv.reader(EXPORTED.read_text("utf-8").splitlines())


@pytest.fixture
def formatted(workbook):
    numbers = [float(number) for number in NUMBERS[1:]]
    places = [(f"{column}{line}", row[0]) for line, row in enumerate(FORMATS, 2) for column in "BCDEF"]
    return workbook(places, Data=[NUMBERS, *([row[0], *numbers] for row in FORMATS)])


def test_numbers_read_as_libreoffice_exports_them(formatted):
    for row, exported in zip(Rows(formatted), FORMATS, strict=True):
        assert [cell.split() for cell in row.cells] == [cell.split() for cell in exported]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_the_stored_export_is_libreoffices(formatted, tmp_path):
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    export = ["--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033", formatted]
    subprocess.run(["soffice", profile, "--headless", *export], cwd=tmp_path, check=True)
    assert list(csv.reader((tmp_path / "in.csv").read_text("utf-8").splitlines()))[1:] == FORMATS


@pytest.mark.parametrize(
    ("value", "format", "text"),
    [
        (45413, "mm-dd-yy", "2024-05-01"),
        (45413, "mmm yyyy", "May 2024"),
        (-1.5625, "[h]:mm", "-37:30"),
        (1234567890123456, "General", "1234567890123456"),
        ("a_x000D_\nb _xD83D__xDC4D_", "General", "a\nb 👍"),
        ("007", "0.00", "007"),
    ],
)
def test_dates_are_never_ambiguous_and_text_and_long_numbers_stay_whole(workbook, value, format, text):
    assert [row.columns for row in Rows(workbook([("A2", format)], Data=[["text"], [value]]))] == [
        {"text": text}
    ]


def test_a_merged_cell_gives_its_text_to_each_cell_below_the_header(workbook):
    rows = [["Shop"], ["id", "a", "b"], [1, "x", "y"], [2], [3, "z"], []]
    path = workbook(merged=["A1:C1", "C3:C4", "B5:C6"], Data=rows)
    assert [row.cells for row in Rows(path)] == [["1", "x", "y"], ["2", "", "y"], ["3", "z", "z"]]


def test_a_header_of_two_rows_is_not_taken_for_data(workbook):
    path = workbook(merged=["A1:A2"], Data=[["text", "size"], [None, "in cm"], ["Desk", 90]])
    with pytest.raises(JobError, match=r"A1:A2 is merged.*--skip-rows 2-2"):
        Rows(path)
    assert [row.line for row in Rows(path, hints=HeaderHints(skipped=[range(2, 3)]))] == [3]


def test_a_far_cell_does_not_widen_the_rows_in_memory(workbook):
    rows = Rows(workbook(Data=[{"A": "text", "XFD": "x"}, ["a"]]))
    assert (rows.sheet.records[1], [row.columns for row in rows]) == ((2, ["a"]), [{"text": "a", "x": ""}])


def rewritten(path, *changes):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(path.with_name("new.xlsx"), "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            for before, after in changes:
                name, text = name.replace(before, after), text.replace(before, after)
            new.writestr(name, text)
    return path.with_name("new.xlsx")


def test_styles_may_lie_anywhere_and_strict_open_xml_is_named(workbook):
    path = workbook(Data=[["text"], [date(2024, 5, 1)]])
    assert [row.cells for row in Rows(rewritten(path, ("styles.xml", "looks.xml")))] == [["2024-05-01"]]
    strict = ("schemas.openxmlformats.org/officeDocument/2006/rel", "purl.oclc.org/ooxml/officeDocument/rel")
    with pytest.raises(JobError, match="Strict Open XML; save it as CSV"):
        Rows(rewritten(path, strict))
