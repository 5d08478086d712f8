"""Classes and the options of answers, in a job in this process and on Ray."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from gbnf.jobs.cluster import RayRunner
from gbnf.jobs.worker import Work
from gbnf.models.sources import DEFAULT_MODEL

needs_ray = pytest.mark.skipif(find_spec("ray") is None, reason="needs the [ray] extra")
MAIN = "from gbnf.cli.main import main; main()"
EVERY_OPTION = [
    *("in.csv", "--schema", "code/classes.py:Quoted", "--template", "~~~ {text} ~~~", "--system", "Copy."),
    *("--examples", "shots.jsonl", "--retries", "1", "--confidence", "--parallel", "1"),
    *("--check", "code/house_rules.py:accept"),
]

RULES = """
def refuse(value):
    raise ValueError("not today")

accept = lambda value: None

def only_spam(value):
    return value if value == "spam" else refuse(value)

def only_ham(value):
    return value if value == "ham" else refuse(value)
"""
CLASSES = """
from datetime import date
from typing import Annotated, Literal
from pydantic import AfterValidator, BaseModel, Field, computed_field
from house_rules import only_ham, only_spam, refuse
import gbnf

class Place(BaseModel):
    city: Annotated[Literal["rome"], AfterValidator(str.title)] = Field(serialization_alias="town")

class Row(BaseModel):
    place: Place
    day: Annotated[Literal["2024-05-01"], AfterValidator(date.fromisoformat)]

    @computed_field
    def year(self) -> int:
        return self.day.year

class Refused(BaseModel):
    ok: Annotated[bool, AfterValidator(refuse)]

class Quoted(BaseModel):
    words: gbnf.Quote
    ok: bool

Spam = Annotated[Literal["spam", "ham"], AfterValidator(only_spam)]
Ham = Annotated[Literal["spam", "ham"], AfterValidator(only_ham)]

class Hidden(BaseModel):
    name: Annotated[gbnf.Quote, AfterValidator(lambda _: "***")] = Field(alias="a", serialization_alias="out")

class NotANumber(Hidden):
    @computed_field
    def ratio(self) -> float:
        return float("nan")

class Uncomputed(Hidden):
    @computed_field
    def ratio(self) -> float:
        return 1 / 0

class Broken(BaseModel):
    ok: Annotated[bool, AfterValidator(lambda value: {}[value])]
"""


@pytest.fixture(autouse=True)
def files(batch, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("code").mkdir()
    Path("code/house_rules.py").write_text(RULES)
    Path("code/classes.py").write_text(CLASSES)
    Path("in.csv").write_text("id,text\na,one two\nb,three four\n")
    Path("shots.jsonl").write_text('{"text": "five six", "value": {"words": "six", "ok": false}}\n')


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_a_value_is_what_the_class_made_of_it(batch, written):
    for output in ("out.jsonl", "out.csv"):
        assert batch("in.csv", "-o", output, "--schema", "code/classes.py:Row").exit_code == 0
    assert written("out.jsonl")[0]["value"] == {"place": {"town": "Rome"}, "day": "2024-05-01", "year": 2024}
    assert list(written("out.csv")[0].items())[2:6] == [
        ("place.town", "Rome"),
        ("day", "2024-05-01"),
        ("year", "2024"),
        ("error", ""),
    ]


@pytest.mark.parametrize(
    ("name", "words"),
    [("Refused", "not today"), ("Broken", "KeyError"), ("NotANumber", "as JSON"), ("Uncomputed", "by zero")],
)
def test_a_row_that_the_class_rejects_has_failed(batch, written, name, words):
    run = batch("in.csv", "-o", "out.csv", "--schema", f"code/classes.py:{name}")
    assert (run.exit_code, "0 succeeded, 2 failed" in run.stderr) == (1, True)
    assert [
        (row.get("ok", "") + row.get("out", ""), words in row["error"]) for row in written("out.csv")
    ] == [("", True)] * 2


@needs_ray
@pytest.mark.parametrize(("gpus", "layers"), [(0, 0), (0.5, -1)])
def test_a_ray_worker_uses_a_gpu_only_if_it_reserved_one(gpus, layers):
    work = Work(load_options={"n_gpu_layers": -1})
    assert RayRunner("local", gpus=gpus).load_options(work, 2) == {"n_gpu_layers": layers, "n_threads": 2}


def test_examples_retries_quotes_and_confidence(batch, written):
    refusing = ["--check", "code/house_rules.py:refuse", "-o", "refused.jsonl"]
    assert "no valid result in 2 attempts" in batch(*EVERY_OPTION, *refusing).stderr
    assert batch(*EVERY_OPTION, "-o", "out.jsonl").exit_code == 0
    assert batch(*EVERY_OPTION, "-o", "out.csv").exit_code == 0
    for row, cells in zip(written("out.jsonl"), written("out.csv"), strict=True):
        words = row["fields"]["/words"]
        assert cells["text"][slice(*words["span"])] == row["value"]["words"] == cells["words"] != ""
        assert 0 < words["confidence"] == pytest.approx(float(cells["words.confidence"]))


@pytest.mark.parametrize("by", ["validator", "check"])
def test_a_retry_mends_the_rows_that_were_refused(batch, written, by):
    """Whichever label the random model likes for a row, one of the two rules refuses it."""
    Path("kind.json").write_text('{"enum": ["spam", "ham"]}')
    refused = []
    for label in ("spam", "ham"):
        command = ["in.csv", "--schema", "kind.json", "--check", f"code/house_rules.py:only_{label}"]
        if by == "validator":
            command = ["in.csv", "--schema", f"code/classes.py:{label.title()}"]
        batch(*command, "--retries", "0", "-o", f"once-{label}.jsonl")
        refused += [row["id"] for row in written(f"once-{label}.jsonl") if "not today" in str(row["error"])]
        assert batch(*command, "--retries", "1", "-o", f"{label}.jsonl").exit_code == 0
        assert [(row["value"], row["error"]) for row in written(f"{label}.jsonl")] == [(label, None)] * 2
    assert sorted(refused) == ["a", "b"]


def test_a_row_that_failed_is_mended_by_a_larger_context(batch, written):
    Path("long.txt").write_text("short\n" + "word " * 30)
    Path("kind.json").write_text('{"type": "boolean"}')
    command = ["long.txt", "--schema", "kind.json", "--no-show-schema", "-o", "out.csv"]
    assert "1 succeeded, 1 failed" in batch(*command, "--n-ctx", "64").stderr
    kept = written("out.csv")[0]
    assert "2 succeeded, 0 failed" in batch(*command, "--n-ctx", "512").stderr
    first, second = written("out.csv")
    assert (first, second["error"], second["value"] in ("true", "false")) == (kept, "", True)


def test_confidence_and_spans_follow_a_field_to_its_alias(batch, written):
    assert (
        batch("in.csv", "-o", "out.csv", "--schema", "code/classes.py:Hidden", "--confidence").exit_code == 0
    )
    for row in written("out.csv"):
        assert (row["out"], row["wanted"]) == ("***", "")
        assert row["out.confidence"]
        assert row["out.span"]


def test_a_quote_lies_within_one_cell(batch, written):
    Path("two.csv").write_text('a,b\nAnn,Bob\n"Cy\nDi",Bob\n')
    Path("quote.json").write_text('{"type": "string", "x-quote": true, "minLength": 5}')
    batch("two.csv", "-o", "out.jsonl", "--schema", "quote.json", "-t", "{a} wrote to {b}")
    assert [row["value"] for row in written("out.jsonl")] == [None, "Cy\nDi"]


def test_doubts_about_the_schema_are_told_before_the_job(batch):
    Path("sketch.json").write_text('{"name": "string"}')
    assert "any JSON" in batch("in.csv", "--dry-run", "--schema", "sketch.json").stderr


def test_a_check_refuses_rows_and_is_part_of_the_job(batch, written):
    Path("kind.json").write_text('{"type": "boolean"}')
    command = ["in.csv", "-o", "out.csv", "--schema", "kind.json"]
    assert "0 succeeded, 2 failed" in batch(*command, "--check", "code/house_rules.py:refuse").stderr
    assert all("not today" in row["error"] for row in written("out.csv"))
    assert "another validator or check," in batch(*command, "--check", "code/house_rules.py:accept").stderr
    assert "another template or options and validator" in batch(*command).stderr


@pytest.mark.model
def test_a_value_that_does_not_fit_is_null_or_the_rows_error(batch, written):
    Path("ages.txt").write_text("Noor is 9 years old.\nBo is 40 years old.\n")
    rows = {}
    for name, kind in {"required": "integer", "nullable": ["integer", "null"]}.items():
        schema = {"type": "object", "properties": {"age": {"type": kind, "minimum": 21}}, "required": ["age"]}
        Path("age.json").write_text(json.dumps(schema))
        batch("ages.txt", "-o", f"{name}.csv", "--schema", "age.json", model=DEFAULT_MODEL)
        rows[name], adult = written(f"{name}.csv")
        assert (adult["age"], adult["error"], adult["wanted"]) == ("40", "", "")
    assert (rows["required"]["age"], "minimum" in rows["required"]["error"]) == ("", True)
    assert [rows["nullable"][key] for key in ("age", "error", "overruled", "wanted")] == [
        "",
        "",
        "age",
        '{"age": "9"}',
    ]


def test_probabilities(batch, written):
    Path("kind.json").write_text('{"enum": ["spam", "ham", null]}')
    for output in ("out.jsonl", "out.csv"):
        assert batch("in.csv", "-o", output, "--schema", "kind.json", "--probabilities").exit_code == 0
    shares = written("out.jsonl")[0]["probabilities"]
    assert (set(shares), sum(shares.values())) == ({"spam", "ham", "null"}, pytest.approx(1))
    assert {name: float(written("out.csv")[0][f"probabilities.{name}"]) for name in shares} == pytest.approx(
        shares
    )


def test_examples_are_part_of_the_prompt_and_of_the_job(batch, written):
    Path("kind.json").write_text('{"type": "boolean"}')
    Path("shots.csv").write_text("Text;Label\nfive;TRUE\n")
    batch("in.csv", "-o", "plain.jsonl", "--schema", "kind.json")
    arguments = ["in.csv", "-o", "out.jsonl", "--schema", "kind.json", "--examples", "shots.csv"]
    assert batch(*arguments).exit_code == 0
    plain, taught = (written(name)[0]["usage"]["prompt_tokens"] for name in ("plain.jsonl", "out.jsonl"))
    assert taught > plain
    Path("shots.csv").write_text("text,label\nfive,false\n")
    assert "another template or options" in batch(*arguments).stderr
    Path("shots.csv").write_text("text,label\nfive,false\nsix,maybe\n")
    assert "shots.csv, line 3: 'maybe' is not of type 'boolean'" in batch(*arguments).stderr


def test_examples_take_the_encoding_unless_they_are_unicode(batch):
    arguments = ["in.csv", "-o", "out.jsonl", "--examples", "shots.csv", "--max-tokens", "2"]
    Path("shots.csv").write_text("text,label\ncafé,oui\n", encoding="cp1252")
    assert "add --encoding cp1252" in batch(*arguments).stderr
    assert "0 failed" in batch(*arguments, "--encoding", "cp1252").stderr
    Path("shots.csv").write_text("text,label\ncafé,oui\n", encoding="utf-8")
    assert "all done by an earlier run" in batch(*arguments, "--encoding", "cp1252").stderr


@needs_ray
def test_ray_gives_the_same_with_a_class_that_its_workers_cannot_import(batch, tiny, written):
    batch(*EVERY_OPTION, "-o", "here.csv")
    on_ray = ["-o", "ray.csv", "-m", tiny, "--ray", "local", "--workers", "1", "--threads", "1"]
    command = [sys.executable, "-c", MAIN, "batch", *EVERY_OPTION, *on_ray]
    assert "2 succeeded, 0 failed" in subprocess.run(command, capture_output=True, text=True).stderr
    assert written("ray.csv") == written("here.csv")
