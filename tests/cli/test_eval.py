"""`gbnf eval`, on outputs with scripted results and on a tiny model of random weights."""

import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gbnf import Grammar
from gbnf.cli.main import app
from gbnf.jobs.outcome import Outcome
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.rows import Rows
from gbnf.jobs.worker import Work
from tests.support.checkpoints import tiny_gguf
from tests.support.jobs import run_job

PERSON = {
    "type": "object",
    "properties": {"kind": {"enum": ["cat", "dog", "-"]}, "age": {"type": ["integer", "null"]}},
}
ROWS = "id,text,kind,age\na,one,Cat,3\nb,two,dog,\nc,three,dog,5\nd,four,-,1\ne,five,cat,2\nf,six,,\n"
FOUND = [("cat", 3, 0.9), ("dog", None, 0.8), ("cat", 5, 0.4), ("-", 7, 0.6), None, ("cat", 1, 0.5)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(ROWS)
    Path("pet.json").write_text(json.dumps(PERSON))
    Path("model.gguf").write_text("weights")


def finished(name, found=FOUND, source="rows.csv"):
    def answer(work, files, tasks):
        for number, task in tasks:
            if found[number] is None:
                yield number, Outcome(task.line, task.id, error="no <b>room</b>\x1b[2J")
                continue
            kind, age, confidence = found[number]
            fields = {"/kind": {"confidence": 0.95}, "/age": {"confidence": confidence}}
            yield number, Outcome(task.line, task.id, json.dumps({"kind": kind, "age": age}), fields=fields)

    work = Work("model.gguf", grammar=Grammar.from_json_schema(PERSON), options={"confidence": True})
    run_job(Rows(Path(source)), Prompter(), work, Path(name), answer)
    return name


def run(*arguments):
    return CliRunner().invoke(app, ["eval", *map(str, arguments)], catch_exceptions=False)


def report(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("schema", [[], ["--schema", "pet.json"]])
@pytest.mark.parametrize("files", [["rows.csv", "out.jsonl"], ["rows.csv", "out.csv"], ["out.tsv"]])
def test_a_finished_job_is_scored_without_a_model(files, schema):
    finished(files[-1])
    found = report(*files, *schema, "-m", "absent.gguf")
    assert next(iter(found)) == "accuracy"
    assert [found[key] for key in ("accuracy", "rows", "failed", "unlabelled")] == [0.4, 5, 1, 1]
    assert {name: each["right"] for name, each in found["fields"].items()} == {"kind": 3, "age": 3}
    assert found["fields"]["kind"]["confusions"] == [{"expected": "dog", "found": "cat", "rows": 1}]
    assert [(row["id"], row["confidence"], *row["fields"]) for row in found["wrong"]] == [
        ("c", 0.4, "kind"),
        ("d", 0.6, "age"),
        ("e", None),
    ]
    assert found["kept"][-1] == {"precision": 0.99, "kept": 0.4, "threshold": 0.8}


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "some.jsonl",
            '{"id": "c", "value": {"kind": "dog", "age": 5}}\n{"id": "b", "value": {"kind": "dog"}}',
        ),
        ("some.csv", 'ID;Answer\nc;"{""kind"": ""dog"", ""age"": 5}"\nb;"{""kind"": ""dog""}"'),
        ("some.csv", "id,Kind\nc,dog\nb,dog\n"),
    ],
)
def test_a_sample_of_the_rows_is_matched_by_id(name, content, output):
    Path(name).write_text(content)
    found = report(name, finished(output))
    assert (found["accuracy"], [row["id"] for row in found["wrong"]]) == (0.5, ["c"])


def test_two_jobs_are_compared_row_by_row():
    other = finished("new.csv", [("dog", 3, 0.9), FOUND[1], ("dog", 5, 0.4), FOUND[3], ("cat", 2, 0.7), None])
    found = report("rows.csv", finished("old.jsonl"), other)
    assert (found["accuracy"], found["other"]["accuracy"]) == (0.4, 0.6)
    assert (found["comparison"]["gained_lines"], found["comparison"]["lost_lines"]) == ([4, 6], [2])
    assert "new.csv may differ by chance alone: it gains 2" in run("rows.csv", "old.jsonl", other).stdout


def test_the_text_and_the_page_show_users_text_as_text():
    text = run("rows.csv", finished("out.jsonl"), "--precision", "0.95", "--html", "out.html").stdout
    assert "2 of 5 rows are right, 40.0% (95% interval 11.8% to 76.9%). 1 failed" in text
    assert "the rows are too few" in text
    assert re.search(r"kind: cat, not dog +c \| three", text)
    assert text.replace("\n", "").isprintable()
    page = Path("out.html").read_text("utf-8")
    assert "no &lt;b&gt;room" in page
    assert 'points="100.0,-250.0 200.0,-250.0 300.0,-166.7 400.0,-125.0"' in page


def test_a_threshold_is_given_when_the_rows_suffice():
    Path("many.csv").write_text("text,kind,age\n" + "a,cat,1\n" * 400)
    found = [("cat", 1, 0.9) if number < 300 else ("dog", 1, 0.2) for number in range(400)]
    arguments = ["many.csv", finished("out.jsonl", found, "many.csv"), "--precision", "0.95"]
    assert report(*arguments)["threshold"]["value"] == 0.9
    assert "keep rows whose confidence is at least 0.9." in run(*arguments).stdout


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,kind\nz,cat\n", "no row with the id 'z'"),
        ("text,kind\none,cat\n", "are not on the lines of other.csv"),
        ("id,colour\na,red\n", "no right answers in the columns value, output, answer, label, kind, age"),
        ("id,kind\na,cta\n", "line 2: the schema does not allow 'cta' as kind"),
        ('id,age\na,"1,5"\n', "line 2: the schema does not allow '1,5' as age"),
        ("id,kind\na,cat,x\n", "line 2: the row has 3 cells"),
    ],
)
def test_rows_that_cannot_be_scored_are_named(content, words):
    Path("other.csv").write_text(content)
    result = run("other.csv", finished("out.jsonl"), "--schema", "pet.json")
    assert (result.exit_code, words in result.stderr) == (1, True), result.stderr


def test_the_page_never_takes_the_place_of_the_rows():
    assert run("rows.csv", finished("out.csv"), "--html", "./rows.csv").exit_code == 2
    assert "not the output of" in run("rows.csv", "rows.csv").stderr


def test_a_run_keeps_the_answers_out_of_its_prompts_and_can_be_kept(tmp_path):
    model = ["--schema", "kind.json", "-m", tiny_gguf(tmp_path), "--threads", "1"]
    Path("kind.json").write_text('{"enum": ["cat", "dog"]}')
    Path("pets.csv").write_text("pet,note\ncat,purrs\ndog,purrs\n")
    arguments = ["pets.csv", "--answer-column", "pet", *model]
    shown = run(*arguments, "--dry-run").stdout
    assert ("purrs" in shown, "cat" in shown) == (True, False)
    found = report(*arguments)
    assert (found["accuracy"], found["wrong"][0]["confidence"] > 0) == (0.5, True)
    assert report(*arguments, "-o", "out.csv")["right"] == 1
    assert "all done by an earlier run" in run(*arguments, "-o", "out.csv").stderr
    CliRunner().invoke(app, ["batch", "pets.csv", "-t", "{note}", "-o", "plain.csv", *map(str, model)])
    assert "all done by an earlier run" in run(*arguments, "-t", "{note}", "-o", "plain.csv").stderr
