import csv
import json
import re
import sys
from pathlib import Path

import pytest

from gbnf.cli.main import main
from tests.support.documents import reader, write_pdf

SCHEMA = {
    "type": "object",
    "properties": {"who": {"type": "string", "x-quote": True}, "sum": {"type": "integer"}},
    "required": ["who", "sum"],
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("s.json").write_text(json.dumps(SCHEMA))

    def run(*arguments, model=None):
        monkeypatch.setattr("gbnf.cli.model_options.open_model", lambda _: model or reader())
        monkeypatch.setattr(sys, "argv", ["gbnf", "extract", "--schema", "s.json", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code or 0, " ".join(capsys.readouterr().err.replace("│", "").split())

    return run


def table():
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_row_has_its_file_its_line_or_page_and_its_offsets(run, encoding, line_end):
    Path("a.md").write_text("# Notes\n\nZoë paid 5.\n", encoding, newline=line_end)
    write_pdf("b.pdf", ["Nothing.", "", "Bo paid 70."])
    status, said = run("a.md", "b.pdf", "-o", "out.csv")
    assert (status, "2 records in out.csv" in said, "no text on page 2" in said) == (0, True, True)
    assert [list(row.values())[:-1] for row in table()] == [
        ["Zoë", "5", "a.md", "", "3", "9", "19"],
        ["Bo", "70", "b.pdf", "3", "", "10", "20"],
    ]
    assert list(table()[0]) == ["who", "sum", "file", "page", "line", "start", "end", "confidence"]
    assert all(0.9 < float(row["confidence"]) <= 1 for row in table())


def test_json_lines_and_a_page_whose_links_lead_both_ways(run):
    Path("a.txt").write_text("<script>Al paid 5.</script>\nBo paid 7.")
    assert run("a.txt", "-o", "out.jsonl", "--html", "out.html")[0] == 0
    first, second = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert (first["value"], first["fields"]["/who"]["span"], second["line"]) == (
        {"who": "Al", "sum": 5},
        [8, 10],
        2,
    )
    page = Path("out.html").read_text()
    assert "<script" not in page
    assert re.findall(r'href="#record-(\d)"><mark[^>]*>(\w+)', page) == [
        ("1", "Al"),
        ("1", "5"),
        ("2", "Bo"),
        ("2", "7"),
    ]
    names = {"at-1", "at-2", "record-1", "record-2"}
    assert set(re.findall(r'href="#([^"]+)', page)) == set(re.findall(r' id="([^"]+)', page)) == names


def test_a_failed_chunk_is_named_and_the_other_rows_are_written(run):
    Path("r.py").write_text(
        "import pydantic, typing\n"
        "def small(n):\n    assert n < 9, 'too much'\n    return n\n"
        "class R(pydantic.BaseModel):\n    who: str\n"
        "    sum: typing.Annotated[int, pydantic.AfterValidator(small)]\n"
    )
    Path("a.txt").write_text("\nAl paid 50.")
    Path("b.txt").write_text("Bo paid 7.")
    status, said = run("a.txt", "b.txt", "-o", "out.csv", "--schema", "r.py:R")
    assert (status, [row["who"] for row in table()]) == (1, ["Bo"])
    assert re.search("a.txt, line 2, characters 1 to 12: .*too much", said)


def test_examples_come_from_a_table(run):
    Path("a.txt").write_text("Al paid 5.")
    Path("e.jsonl").write_text(json.dumps({"text": "Cy paid 1.", "value": [{"who": "Cy", "sum": 1}]}))
    model = reader()
    assert run("a.txt", "-o", "out.csv", "--examples", "e.jsonl", model=model)[0] == 0
    assert "Cy paid 1." in model.vocabulary.detokenize(model.backend.prompts[0])


def test_examples_take_an_encoding(run):
    Path("a.txt").write_text("Al paid 5.")
    Path("e.csv").write_text("text,value\nZoë left.,[]\n", encoding="cp1252")
    model = reader()
    assert run("a.txt", "-o", "out.csv", "--examples", "e.csv", "--encoding", "cp1252", model=model)[0] == 0
    assert "Zoë left." in model.vocabulary.detokenize(model.backend.prompts[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scan.pdf"], "scan.pdf has no text"),
        (["locked.pdf"], "needs a password"),
        (["torn.pdf"], "cannot read torn.pdf as a PDF"),
        (["a.docx"], "not text, Markdown or PDF"),
        (["latin.txt"], "save it as UTF-8"),
        (["gone.txt"], "cannot read gone.txt"),
        (["out.csv"], "named twice"),
        (["s.json", "--html", "no/page.html"], "cannot write"),
        (["s.json", "-o", "out.xlsx"], "must end in"),
    ],
)
def test_a_bad_file_is_named_and_the_output_is_left_alone(run, arguments, message):
    write_pdf("scan.pdf", [""])
    Path("torn.pdf").write_bytes(write_pdf(Path("locked.pdf"), ["x"], "secret").read_bytes()[:200])
    Path("a.docx").write_bytes(b"PK\3\4")
    Path("latin.txt").write_bytes(b"Zo\xeb paid")
    Path("out.csv").write_text("earlier")
    status, said = run("-o", "out.csv", *arguments)
    assert (status > 0, message in said, Path("out.csv").read_text()) == (True, True, "earlier")
