"""An output that is a table. Most tests script the results."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from gbnf import Grammar
from gbnf.jobs.errors import JobError
from gbnf.jobs.outcome import Outcome
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.rows import Rows
from gbnf.jobs.worker import Work
from gbnf.jobs.writers.columns import fields_of
from tests.support.jobs import run_job

OWN = ["error", "stop_reason", "overruled", "closed_early", "wanted", "looped"]
OWN += ["prompt_tokens", "completion_tokens", "truncated_tokens", "line", "digest", "job"]
TEXT = {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties}


ORDER = record(
    name=TEXT, ship={"anyOf": [{"$ref": "#/$defs/place"}, {"type": "null"}]}, tags={"type": "array"}
) | {"$defs": {"place": record(city=TEXT, zip={"type": "integer"})}}


@pytest.fixture
def job(tmp_path):
    out, model = tmp_path / "out.csv", tmp_path / "model.gguf"
    model.write_bytes(b"weights")

    def run(content, value=None, schema=None, name="in.csv", options=(), delimiter=None, **outcome):
        def answer(work, files, tasks):
            for number, task in tasks:
                text = json.dumps(task.prompt if value is None else value)
                yield number, Outcome(task.line, task.id, text, **{"stop_reason": "end_of_turn"} | outcome)

        (tmp_path / name).write_bytes(content.encode())
        grammar = schema and Grammar.from_json_schema(schema)
        work = Work(str(model), grammar=grammar, options=dict(options))
        return run_job(Rows(tmp_path / name), Prompter(), work, out, answer, delimiter)

    def cells(delimiter=","):
        with out.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file, delimiter=delimiter, strict=True))

    return SimpleNamespace(run=run, cells=cells, out=out)


def test_the_inputs_columns_stand_beside_the_results(job):
    value = {"name": "Zoë", "ship": {"city": "Köln", "zip": -5}, "tags": ["a", 1]}
    job.run('name;text;;job\nAnn;"one\n""two""";x;cook\nBob;;;\nCy;b;c;d;e\n', value, ORDER)
    header, good, empty, long = job.cells()
    assert header == [
        *["name", "text", "", "job", "result.name", "ship.city", "ship.zip", "tags"],
        *[*OWN[:-1], "gbnf.job"],
    ]
    assert good[:-2] == [
        "Ann",
        'one\n"two"',
        "x",
        "cook",
        "Zoë",
        "Köln",
        "-5",
        '["a", 1]',
        "",
        "end_of_turn",
        *["", "", "", "", "0", "0", "0"],
        "2",
    ]
    assert empty[:-2] == ["Bob", *[""] * 7, "the columns for the prompt are empty", *[""] * 5, *"0004"]
    assert (long[0], "5 cells" in long[8]) == ("Cy", True)
    assert job.out.read_bytes().startswith(b"\xef\xbb\xbf")


def test_json_lines_give_every_key_a_column(job):
    job.run(
        '{"text": "a"}\n{bad\n{"n": 1.5, "text": "b", "more": {"x": null}}\n', name="in.jsonl", delimiter=";"
    )
    assert [cells[:4] for cells in job.cells(";")] == [
        ["text", "n", "more", "value"],
        ["a", "", "", "a"],
        ["", "", "", ""],
        ["b", "1.5", '{"x": null}', "b"],
    ]


@pytest.mark.parametrize(
    "text", ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1", "\r=1", " =1", "\n=1", "\0=1", "＝1", "+4912345"]
)
def test_no_cell_is_a_formula(job, text):
    job.run(json.dumps({"text": "a", text: text}), {text: text}, record(**{text: TEXT}), "in.jsonl")
    header, row = job.cells()
    assert header[1] == row[1] == row[2] == f"'{text}"


def test_negative_numbers_stay_numbers(job):
    job.run("text\n-1.5\n")
    assert job.cells()[1][:2] == ["-1.5", "-1.5"]


def test_confidence_and_probabilities_have_columns_when_asked_for(job):
    rated = {"/name": 0.9, "/tags/0": 0.8, "/tags/1": 0.6}
    fields = {pointer: {"confidence": confidence} for pointer, confidence in rated.items()}
    job.run("text\na", {"name": "A", "tags": [1, 2]}, ORDER, options={"confidence": True}, fields=fields)
    row = dict(zip(*job.cells(), strict=True))
    assert [row[f"{name}.confidence"] for name in ("name", "ship.city", "tags")] == ["0.9", "", "0.6"]
    job.out.unlink()
    shares = {"b": 0.75, "a": 0.25}
    job.run("text\na", "b", {"enum": ["a", "b"]}, options={"probabilities": True}, probabilities=shares)
    assert [cells[1:4] for cells in job.cells()] == [
        ["value", "probabilities.a", "probabilities.b"],
        ["b", "0.25", "0.75"],
    ]


def test_a_row_tells_its_spans_tokens_and_what_became_of_its_fields(job):
    quote = {"$ref": "#/$defs/quote"}
    schema = record(name=quote, tags={"type": "array", "items": quote}, age={"type": ["integer", "null"]})
    schema["$defs"] = {"quote": {**TEXT, "x-quote": True}}
    fields = {
        "/name": {"span": (0, 1), "overruled": False},
        "/tags/0": {"span": (2, 3)},
        "/tags/1": {"span": (4, 5), "closed_early": True},
        "/age": {"overruled": True, "wanted": "nine"},
    }
    job.run(
        "text\na b c", {"name": "a", "tags": ["b", "c"]}, schema, fields=fields, prompt_tokens=7, looped=True
    )
    row = dict(zip(*job.cells(), strict=True))
    assert (row["name.span"], row["tags.span"], "age.span" in row) == ("[0, 1]", "[[2, 3], [4, 5]]", False)
    assert [row[name] for name in OWN[2:7]] == ["age", "tags.1", '{"age": "nine"}', "true", "7"]


def test_truncated_rows_are_reported_also_after_a_resume(batch, written):
    Path("in.txt").write_text("short\n" + "word " * 200)
    for name in ("out.csv", "out.csv", "out.jsonl", "out.jsonl"):
        run = batch("in.txt", "-o", name, "--truncate", "--n-ctx", "256", "--max-tokens", "2")
        assert "--truncate dropped text from 1 row;" in run.stderr
    assert (
        int(written("out.csv")[1]["truncated_tokens"])
        == written("out.jsonl")[1]["usage"]["truncated_tokens"]
        > 0
    )


SOURCE = 'id,text\n1,"é, ""a""\n\nb"\n2,\n3,=c\n'


def test_a_table_cut_anywhere_resumes_to_the_same_table(job):
    job.run(SOURCE, stop_reason="out_of_tokens")
    whole = job.out.read_bytes()
    for size in [*range(200), *range(200, len(whole), 5), len(whole) - 1]:
        job.out.write_bytes(whole[:size] + b"\0" * (size % 3))
        tally = job.run(SOURCE, stop_reason="out_of_tokens")
        assert job.out.read_bytes() == whole
        assert tally.resumed == max(0, whole[:size].count(b"\r\n") - 1)
        assert (tally.failed, tally.closed_early) == (1, 2)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda rows: rows, {"schema": ORDER}, "another schema or grammar,"),
        (lambda rows: rows, {"options": {"max_tokens": 3}}, "another template or options,"),
        (lambda rows: rows, {"delimiter": ";"}, "another header or delimiter"),
        (lambda rows: [rows[0], rows[2], rows[1], rows[3]], {}, "rows were removed"),
        (lambda rows: [*rows, rows[1]], {}, "or added"),
        (lambda rows: [*rows[:2], b"my note"], {}, "line 7 .* not written by"),
        (lambda rows: [rows[0], rows[1].replace(b'""a', b'"a'), *rows[2:]], {}, "line 2 .* not written by"),
        (lambda rows: [*rows[:3], rows[3].replace(b"=c", b"=d")], {}, "line 8 .* edited"),
        (lambda rows: [SOURCE.encode()], {}, "not the output of"),
        (lambda rows: [row.replace(b'"', b"") for row in rows], {}, "a spreadsheet has saved it"),
    ],
)
def test_another_table_is_left_alone(job, change, options, words):
    job.run(SOURCE)
    changed = b"".join(change([row + b"\r\n" for row in job.out.read_bytes().split(b"\r\n")[:-1]]))
    job.out.write_bytes(changed)
    with pytest.raises(JobError, match=words):
        job.run(SOURCE, **options)
    assert job.out.read_bytes() == changed


@pytest.mark.parametrize(
    ("schema", "columns"),
    [
        (TEXT, [""]),
        (ORDER, ["name", "ship.city", "ship.zip", "tags"]),
        ({"anyOf": [record(a=TEXT), record(a=record(b=TEXT), c=TEXT)]}, ["a.b", "a", "c"]),
        ({"anyOf": [record(a=TEXT), {"type": "object"}]}, ["a", ""]),
        ({"anyOf": [record(a=TEXT), {"const": 1}]}, ["a", ""]),
        ({"anyOf": [record(a=record(b=TEXT)), record(a={})]}, ["a.b", "a"]),
        (record(a=TEXT) | {"additionalProperties": TEXT}, ["a", ""]),
        (record(a=TEXT) | {"required": ["b"]}, ["a", ""]),
        (record(a=TEXT) | {"dependentRequired": {"a": ["b"]}}, ["a", ""]),
        (record(a=TEXT, next={"$ref": "#"}), ["a", "next"]),
        ({"allOf": [record(a=TEXT), {"properties": {"b": TEXT}}]}, ["a", "b"]),
    ],
)
def test_every_part_of_every_value_has_a_column(schema, columns):
    grammar = Grammar.from_json_schema(schema)
    fields = fields_of(Work(grammar=grammar))
    assert [".".join(keys) for keys in fields.columns()] == columns
    for seed in range(20):
        assert dict(fields.cells(json.loads(grammar.example(seed=seed)))).keys() <= set(fields.columns())


def test_the_command_writes_a_table_and_counts_what_was_closed_early(batch, written):
    Path("in.csv").write_text("id,text\na,one\nb,\nc,two\n")
    for _ in range(2):
        run = batch("in.csv", "-o", "out.csv", "--max-tokens", "2")
        assert "0 succeeded, 2 closed early, 1 failed" in run.stderr
    Path("one.txt").write_text("one")
    assert batch("one.txt", "-o", "one.csv", "--max-tokens", "2").exit_code == 1
    rows = written("out.csv")
    assert list(rows[0]) == ["id", "text", "value", *OWN]
    assert [row["stop_reason"] for row in rows] == ["out_of_tokens", "", "out_of_tokens"]
    assert "name a .csv or .jsonl output" in batch("in.csv", "-o", "out.xlsx").stderr


def test_a_dry_run_needs_no_model_and_writes_nothing(batch):
    Path("in.csv").write_text("Survey;\nid;review\n1;Good\x1b[2J\n2;\n3;c\n4;d\n5;e\n")
    run = batch("in.csv", "--dry-run", "-o", "out.csv", "--system", "Be brief.", model="absent.gguf")
    assert run.stdout.startswith(
        "Input: in.csv (csv, delimiter ';', header on line 2)\nColumns: id, review\n"
        "Rows: 5, of which 1 would fail\n  line 4: the columns for the prompt are empty\n"
        f"Output columns: id, review, value, {', '.join(OWN)}\n\n"
        'Line 3, id "1":\n  system: Be brief.\n  user: Good\\x1B[2J\n'
    )
    assert run.stdout.count("user: ") == 3
    assert not Path("out.csv").exists()
