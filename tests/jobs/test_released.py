"""Jobs that versions 0.1 and 0.2 (`v2-`) left half done, in data/release-jobs, by the commands there.

They were then cut in their third row. The model that they ran is not kept, so its mark is replaced.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from gbnf.jobs import released, running
from gbnf.jobs.identity import model_mark
from gbnf.models.sources import ModelFiles

JOBS = Path(__file__).parents[1] / "data" / "release-jobs"
COMMANDS = json.loads((JOBS / "commands.json").read_text())
MODEL_MARK = b"57ce8b0601"
LINES = {
    "reviews.csv": [2, 3, 4, 6, 7],
    "rows.jsonl": [1, 2, 4, 5, 6],
    "lines.txt": [1, 2, 3, 4],
    "quotes.tsv": [2, 3, 4, 5, 6],
    "one-column.csv": [2, 3, 4, 5],
    "survey.csv": [2, 3, 4, 5],
    "titled.csv": [3, 4, 5, 6],
    "prices.xlsx": [3, 4, 5, 6],
    "laps.parquet": [1, 2, 3, 4],
}
SHIPPED = {
    "--grammar": {
        "arithmetic": "75260363b5",
        "chess": "1dd5f73a47",
        "csv": "7cc37ec36a",
        "json": "9709b04bd2",
        "list": "27b34b447d",
        "sql": "ac55bdde26",
    },
    "--schema": {
        "contact": "598de353f4",
        "event": "59bfef7126",
        "invoice": "7c921a2f89",
        "person": "0c35519450",
        "review": "e085adef33",
    },
}


@pytest.fixture(autouse=True)
def half_done(tmp_path, tiny):
    shutil.copytree(JOBS, tmp_path, dirs_exist_ok=True)
    for name in COMMANDS:
        output = tmp_path / name
        output.write_bytes(output.read_bytes().replace(MODEL_MARK, model_mark(ModelFiles(tiny)).encode()))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_half_done_job_resumes(batch, written, name):
    kept = Path(name).read_bytes().rpartition(b"\n")[0]
    if name == "quotes.out.jsonl":  # Its second row failed for a quote that can now be read.
        kept = kept.partition(b"\n")[0]
    assert "Resuming after 2 of" in batch(*COMMANDS[name], "-o", name).stderr
    assert Path(name).read_bytes().startswith(kept)
    rows = written(name)
    assert [int(row["line"]) for row in rows] == LINES[COMMANDS[name][0]]
    assert len({(row.get("version"), row["job"]) for row in rows}) == 1
    assert not rows[-1]["error"]
    assert "all done by an earlier run" in batch(*COMMANDS[name], "-o", name).stderr


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "more", "words"),
    [
        ("schema.out.jsonl", "schema.json", "6", "7", [], "another schema or grammar,"),
        ("plain.out.jsonl", "plain.gbnf", '"bad"', '"bad" | "fair"', [], "another schema or grammar,"),
        ("refers.out.jsonl", "part.json", "1", "2", [], "another schema or grammar,"),
        ("left.out.jsonl", "left.gbnf", "+", "-", [], "another schema or grammar,"),
        ("refers.out.jsonl", "rows.jsonl", "four", "five", [], "another input"),
        ("schema.out.jsonl", "schema.json", "", "", ["--retries", "1"], "another template or options,"),
        ("v2-schema.out.csv", "schema.json", "6", "7", [], "another schema or grammar,"),
        ("v2-schema.out.jsonl", "schema.json", "", "", ["--max-tokens", "9"], "another template or options,"),
        ("v2-sql.out.jsonl", "schema.json", "", "", ["--grammar", "list"], "another schema or grammar,"),
        ("v2-survey.out.csv", "survey.csv", "seats", "desks", [], "another input,"),
        ("v2-class.out.jsonl", "classes.py", "took:", "lasted:", [], "another schema or grammar,"),
        ("v2-class.out.csv", "classes.py", "low = 1", "low = 0", [], "another schema or grammar,"),
        ("lines.out.csv", "schema.json", "", "", ["--seed", "1"], "another template or options,"),
    ],
)
def test_a_changed_job_is_refused(batch, name, file, old, new, more, words):
    Path(file).write_bytes(Path(file).read_bytes().replace(old.encode(), new.encode()))
    before = Path(name).read_bytes()
    assert words in batch(*COMMANDS[name], *more, "-o", name).stderr
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("name", ["refers.out.jsonl", "left.out.jsonl"])
def test_where_the_mark_was_of_compiled_gbnf_the_finished_rows_decide(batch, monkeypatch, name):
    monkeypatch.setattr(released.printer, "to_gbnf", lambda tree: "compiled in another way")
    errors = batch(*COMMANDS[name], "-o", name).stderr
    assert "Every finished row fits it" in errors
    assert "Resuming after 2 of" in errors


@pytest.mark.parametrize(
    ("rule", "words"), [("list", "Every finished row fits it"), ("chess", "another schema")]
)
def test_under_a_shipped_grammar_that_may_have_changed_the_finished_rows_decide(batch, rule, words):
    output = Path("v2-bound.out.jsonl")
    output.write_text(re.sub(r'"value": "<.>"', r'"value": "<- a\\n>"', output.read_text()))
    command = ["lines.txt", "--grammar", "bound.gbnf", "--rule", f"urgency={rule}", "-o", output.name]
    assert words in batch(*command, "--n-ctx", "64").stderr


def test_the_rest_of_a_workbook_is_read_as_the_sheet_shows_it(batch, written):
    name = "v2-workbook.out.csv"
    Path(name).write_bytes(b"\r\n".join([*Path(name).read_bytes().split(b"\r\n")[:2], b""]))
    batch(*COMMANDS[name], "-o", name)
    assert [(row["product"], row["price"]) for row in written(name)[:2]] == [
        ("Kettle", "5"),
        ("Kettle", "$1,234.57"),
    ]


def test_a_job_that_names_no_model_stays_on_the_default_of_its_time(batch, monkeypatch, tiny):
    hub = {"HuggingFaceTB/SmolLM2-360M-Instruct": ModelFiles(tiny)}
    monkeypatch.delenv("GBNF_MODEL", raising=False)
    monkeypatch.setattr(running, "resolve", lambda name, mmproj: hub[name])
    name = "schema.out.jsonl"
    assert "Resuming after 2 of" in batch(*COMMANDS[name], "-o", name, model=None).stderr


def test_a_job_begun_offline_on_the_former_default_stays_on_it(batch, monkeypatch, tiny):
    command = [*COMMANDS["schema.out.jsonl"], "-o", "new.jsonl"]
    batch(*command)
    monkeypatch.delenv("GBNF_MODEL", raising=False)
    monkeypatch.setattr(released.cache, "finished", lambda *_: ModelFiles(tiny))
    monkeypatch.setattr(
        running, "resolve", lambda name, mmproj: {released.FORMER_DEFAULT: ModelFiles(tiny)}[name]
    )
    assert "all done by an earlier run" in batch(*command, model=None).stderr


@pytest.mark.parametrize(("flag", "name"), [(flag, name) for flag in SHIPPED for name in SHIPPED[flag]])
def test_shipped_grammars_and_schemas_keep_their_marks(batch, flag, name):
    output = Path("left.out.jsonl")
    row = output.read_text().splitlines(keepends=True)[0].replace("78d2db5805", SHIPPED[flag][name])
    output.write_text("".join(row.replace('"line": 1', f'"line": {line}') for line in LINES["lines.txt"]))
    errors = batch("lines.txt", flag, name, "--max-tokens", "9", "-o", str(output)).stderr
    assert "all done by an earlier run" in errors


def test_a_model_keeps_its_mark(tmp_path):
    (tmp_path / "model").write_bytes(bytes(range(251)) * 1000)
    assert model_mark(ModelFiles(tmp_path / "model")) == "b032021f30"


@pytest.mark.parametrize("version", ["2", '"1.5"', "0"])
@pytest.mark.parametrize("line", [0, 1])
def test_another_row_version_is_named(batch, version, line):
    output = Path("schema.out.jsonl")
    lines = output.read_text().split("\n")
    lines[line] = lines[line].replace('"version": 1', f'"version": {version}')
    output.write_text("\n".join(lines))
    run = batch(*COMMANDS[output.name], "-o", output.name)
    assert (run.exit_code, f"a row of version {version}, and this one reads version 1" in run.stderr) == (
        1,
        True,
    )
    assert output.read_text() == "\n".join(lines)
