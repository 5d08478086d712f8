"""Resuming and ordering, with a runner that needs no model. tests/cli/test_batch.py has the real runs."""

import json
import os
import shutil
import tracemalloc
from contextlib import closing
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import pytest

from gbnf import Grammar
from gbnf.jobs.errors import JobError
from gbnf.jobs.identity import Identity
from gbnf.jobs.outcome import Outcome
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.rows import Rows
from gbnf.jobs.worker import Work
from gbnf.jobs.writers import output
from gbnf.jobs.writers.json_lines import JsonLines
from gbnf.jobs.writers.output import OutputFile
from tests.support.jobs import run_job


def echo_backwards(work, files, tasks):
    while chunk := list(islice(tasks, 3)):
        for number, task in reversed(chunk):
            yield number, Outcome(task.line, task.id, json.dumps(task.prompt, ensure_ascii=False))


@pytest.fixture
def job(tmp_path):
    source, out, model = tmp_path / "in.jsonl", tmp_path / "out.jsonl", tmp_path / "model.gguf"
    source.write_text('"é"\n{bad\n\n"b\\u2028"\n{"id": "\\ud800", "text": "c"}\n"d"\n', encoding="utf-8")
    model.write_bytes(b"weights")

    def run(template=None, runner=echo_backwards, images=(), **work):
        prompter = Prompter(template, image_columns=images, folder=tmp_path)
        return run_job(Rows(source), prompter, Work(str(model), **work), out, runner)

    return SimpleNamespace(run=run, source=source, out=out, model=model)


def test_rows_are_written_in_the_inputs_order(job):
    tally = job.run()
    rows = [json.loads(line) for line in job.out.read_text(encoding="utf-8").splitlines()]
    assert [(row["id"], row["line"], row["value"]) for row in rows] == [
        (None, 1, "é"),
        (None, 2, None),
        (None, 4, "b\u2028"),
        ("\ud800", 5, "c"),
        (None, 6, "d"),
    ]
    assert list(rows[0]) == [
        "version",
        "job",
        "id",
        "line",
        "value",
        "error",
        "stop_reason",
        "usage",
        "digest",
    ]
    assert (tally.total, tally.done, tally.failed) == (5, 5, 1)


def test_a_file_cut_at_any_byte_resumes_to_the_same_file(job):
    job.run()
    whole = job.out.read_bytes()
    for size in [*range(400), *range(400, len(whole), 7), len(whole) - 1]:
        job.out.write_bytes(whole[:size] + b"\0" * (size % 3))
        tally = job.run()
        assert job.out.read_bytes() == whole
        assert (tally.resumed, tally.failed) == (whole[:size].count(b"\n"), 1)


def test_a_finished_job_runs_nothing(job):
    job.run()
    assert job.run(runner=None).resumed == 5


def test_the_same_content_saved_another_way_resumes(job):
    job.run()
    job.source.write_bytes(job.source.read_text(encoding="utf-8").replace("\n", "\r\n").encode("utf-16"))
    assert job.run().resumed == 5


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda job: job.source.write_text('"other"'), {}, "another input,"),
        (lambda job: job.model.write_bytes(b"Weights"), {}, "another model,"),
        (None, {"grammar": Grammar.from_string('root ::= "a"')}, "another schema or grammar,"),
        (None, {"template": "Say {text}"}, "another template or options,"),
        (None, {"options": {"max_tokens": 3}}, "another template or options,"),
        (lambda job: job.out.write_bytes(job.out.read_bytes().split(b"\n", 1)[1]), {}, "rows were removed"),
        (
            lambda job: job.out.write_bytes(job.out.read_bytes().replace(b'"d"', b'"e"')),
            {},
            "line 5 .* edited",
        ),
        (
            lambda job: job.out.write_bytes(job.out.read_bytes().replace(b"digest", b"d")),
            {},
            "line 1 .* edited",
        ),
        (lambda job: job.out.write_bytes(job.out.read_bytes() * 2), {}, "or added"),
        (lambda job: job.out.write_bytes(job.out.read_bytes() + b"my note"), {}, "line 6 .* not written by"),
        (
            lambda job: job.out.write_bytes(job.out.read_bytes().replace(b'n": 1', b'n": 2')),
            {},
            "another version",
        ),
    ],
)
def test_another_jobs_output_is_left_alone(job, change, options, words):
    job.run()
    if change:
        change(job)
    before = job.out.read_bytes()
    with pytest.raises(JobError, match=words):
        job.run(**options)
    assert job.out.read_bytes() == before


@pytest.mark.parametrize(
    "content", [b"notes", b"notes\n", b'{"a": 1}\n', b"\n", b"\0\0\1", b'{"version": 1}']
)
def test_a_strangers_file_is_left_alone(job, content):
    job.out.write_bytes(content)
    with pytest.raises(JobError, match="not the output of"):
        job.run()
    assert job.out.read_bytes() == content


def test_two_runs_cannot_share_an_output(job):
    other = OutputFile(job.out, Identity(*"abcd"), JsonLines())
    with closing(other), pytest.raises(JobError, match="another run"):
        job.run()


def test_an_input_that_changes_under_the_job_is_noticed(job):
    job.source.write_text('"a row"\n' * 5000)

    def meddle(work, files, tasks):
        job.source.write_text('"a row"\n' * 3000 + '"b row"\n' * 2000)
        yield from echo_backwards(work, files, tasks)

    with pytest.raises(JobError, match="changed while the job ran"):
        job.run(runner=meddle)
    assert (b"a row" in job.out.read_bytes(), b"b row" in job.out.read_bytes()) == (True, False)


@pytest.mark.parametrize(
    "meddle",
    [
        lambda out: os.replace(shutil.copy(out, out.with_name("copy")), out),
        lambda out: out.write_bytes(b""),
        lambda out: out.unlink(),
    ],
)
@pytest.mark.parametrize("after", [0, 5])
def test_an_output_that_is_replaced_under_the_job_is_noticed(job, meddle, after):
    def runner(work, files, tasks):
        for number, task in tasks:
            yield number, Outcome(task.line, task.id)
            if number == after:
                meddle(job.out)

    job.source.write_text('"a"\n' * 6)
    with pytest.raises(JobError, match="replaced, changed or deleted while the job ran"):
        job.run(runner=runner)
    assert job.run().done == 6


def failing(*lines, **outcome):
    def runner(work, files, tasks):
        for number, done in echo_backwards(work, files, tasks):
            yield number, replace(done, **outcome) if done.line in lines else done

    return runner


@pytest.mark.parametrize("outcome", [{"error": "no room"}, {"stop_reason": "out_of_tokens"}])
@pytest.mark.parametrize("kept", [3, 5])
def test_rows_that_failed_or_were_cut_are_tried_again_in_their_places(job, outcome, kept):
    job.run()
    whole = job.out.read_bytes()
    job.out.unlink()
    job.run(runner=failing(1, 4, **outcome))
    job.out.write_bytes(b"".join(job.out.read_bytes().splitlines(keepends=True)[:kept]))
    job.out.chmod(0o600)
    tally = job.run()
    assert (tally.again, tally.done, tally.failed, tally.closed_early) == (2, 5, 1, 0)
    assert (job.out.read_bytes(), job.out.stat().st_mode & 0o777) == (whole, 0o600)
    assert len(list(job.out.parent.iterdir())) == 3


def test_a_row_that_max_tokens_cut_is_not_tried_again(job):
    job.run(runner=failing(1, stop_reason="out_of_tokens"), options={"max_tokens": 3})
    assert job.run(runner=None, options={"max_tokens": 3}).closed_early == 1


@pytest.mark.parametrize("seconds", [-1, 10])
def test_an_interrupted_second_try_keeps_what_it_mended(job, monkeypatch, seconds):
    def interrupted(work, files, tasks):
        yield from islice(echo_backwards(work, files, tasks), 2)
        assert (job.out.read_bytes() != before) == (seconds < 0)
        raise KeyboardInterrupt

    monkeypatch.setattr(output, "_REWRITE_SECONDS", seconds)
    job.run(runner=failing(1, 4, 5, error="no room"))
    before = job.out.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        job.run(runner=interrupted)
    assert job.run().again == 1


def test_a_row_whose_image_was_replaced_is_done_again(job):
    job.source.write_text('{"text": "a", "photo": "a.png"}\n{"text": "b", "photo": "b.png"}\n')
    first, second = (job.source.with_name(name) for name in ("a.png", "b.png"))
    first.write_bytes(b"one")
    second.write_bytes(b"two")
    job.run(images=["photo"])
    first.unlink()  # That is no reason to lose its answer.
    second.write_bytes(b"three")
    assert [job.run(images=["photo"]).again for _ in range(2)] == [1, 0]


def test_an_input_without_a_usable_row_makes_no_output(job):
    with pytest.raises(JobError, match=r"no row .* line 1: there is no column 'txt'"):
        job.run(template="{txt}")
    assert not job.out.exists()


def test_memory_is_flat_from_1000_to_10000_rows(job):
    def peak(count):
        job.out.unlink(missing_ok=True)
        job.source.write_text("".join(f'"row {number}"\n' for number in range(count)))
        tracemalloc.start()
        try:
            assert job.run().done == count
            assert job.run().resumed == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # So that what a first job loads and caches does not count, whichever test runs first.
    peak(1_000)  # The first job of a process fills caches and free lists.
    assert peak(10_000) < peak(1_000) + 50_000
