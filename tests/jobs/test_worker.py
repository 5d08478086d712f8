"""Classes and the options of answers, in a job in this process and on Ray."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from gbnf.jobs.cluster import RayRunner
from gbnf.jobs.worker import Work

needs_ray = pytest.mark.skipif(find_spec("ray") is None, reason="needs the [ray] extra")
MAIN = "from gbnf.cli.main import main; main()"

RULES = """
def refuse(value):
    raise ValueError("not today")
"""
CLASSES = """
from datetime import date
from typing import Annotated, Literal
from pydantic import AfterValidator, BaseModel, Field, computed_field
from house_rules import refuse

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


@pytest.mark.parametrize(("name", "words"), [("Refused", "not today"), ("Broken", "KeyError")])
def test_a_row_that_the_class_rejects_has_failed(batch, written, name, words):
    run = batch("in.csv", "-o", "out.csv", "--schema", f"code/classes.py:{name}")
    assert (run.exit_code, "0 succeeded, 2 failed" in run.stderr) == (1, True)
    assert [(row["ok"], words in row["error"]) for row in written("out.csv")] == [("", True)] * 2


@needs_ray
@pytest.mark.parametrize(("gpus", "layers"), [(0, 0), (0.5, -1)])
def test_a_ray_worker_uses_a_gpu_only_if_it_reserved_one(gpus, layers):
    work = Work(load_options={"n_gpu_layers": -1})
    assert RayRunner("local", gpus=gpus).load_options(work, 2) == {"n_gpu_layers": layers, "n_threads": 2}


@needs_ray
def test_ray_runs_a_class_that_its_workers_cannot_import(batch, tiny, written):
    arguments = ["in.csv", "--schema", "code/classes.py:Refused"]
    batch(*arguments, "-o", "here.csv")
    on_ray = ["-o", "ray.csv", "-m", tiny, "--ray", "local", "--workers", "1", "--threads", "1"]
    run = subprocess.run(
        [sys.executable, "-c", MAIN, "batch", *arguments, *on_ray], capture_output=True, text=True
    )
    assert "0 succeeded, 2 failed" in run.stderr
    assert written("ray.csv") == written("here.csv")
