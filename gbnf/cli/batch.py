"""`gbnf batch`: one completion for each row of a file."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from gbnf.cli import inputs
from gbnf.cli.model_options import with_model_flags
from gbnf.files import read_text
from gbnf.jobs.errors import JobError


class InputFormat(str, Enum):
    jsonl = "jsonl"
    csv = "csv"
    lines = "lines"


def _input(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Input", **settings)


def _scale(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Scale", **settings)


@with_model_flags()
def batch(
    source: Annotated[
        str,
        typer.Argument(metavar="INPUT", help="JSON Lines, CSV, or one prompt a line; - is standard input."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.jsonl", help="Where results go, and resume from.")
    ],
    schema: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="A JSON Schema for every row.")
    ] = None,
    grammar: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="A GBNF grammar for every row.")
    ] = None,
    whitespace: inputs.WhitespaceOption = inputs.Whitespace.spaced,
    extra_keys: inputs.ExtraKeysOption = False,
    template: Annotated[
        str | None,
        _input("--template", "-t", metavar="TEXT", help="The prompt, with {column} for a row's value."),
    ] = None,
    template_file: Annotated[
        Path | None, _input(metavar="FILE", help="Read the template from a file.")
    ] = None,
    id_column: Annotated[
        str | None,
        _input(metavar="NAME", help="The column with each row's id. Without it: id, else the line."),
    ] = None,
    image_column: Annotated[
        list[str] | None, _input(metavar="NAME", help="A column with image paths or data: URLs. Repeatable.")
    ] = None,
    input_format: Annotated[
        InputFormat | None, _input("--format", help="Without it: by the file's suffix.")
    ] = None,
    encoding: Annotated[
        str | None, _input(metavar="NAME", help="Such as cp1252. Without it: UTF-8 or UTF-16.")
    ] = None,
    delimiter: Annotated[
        str | None, _input(metavar="CHAR", help="Between CSV cells. Without it: detected.")
    ] = None,
    parallel: Annotated[int | None, _scale(min=1, help="Rows that a model decodes at once (16).")] = None,
    ray: Annotated[
        str | None, _scale(metavar="ADDRESS", help="Run on this Ray cluster, or on a `local` one.")
    ] = None,
    workers: Annotated[int | None, _scale(min=1, help="Ray workers, each with its own model.")] = None,
    worker_gpus: Annotated[float, _scale(min=0, help="GPUs that Ray reserves for each worker.")] = 0,
    *,
    options: dict[str, Any],
    loading: dict[str, Any],
) -> None:
    """Answer a prompt for each row of a file. After an interruption, the same command resumes."""
    for clash, message in (
        (schema and grammar, "give --schema or --grammar, not both"),
        (template is not None and template_file, "give --template or --template-file, not both"),
        (not ray and (workers or worker_gpus), "--workers and --worker-gpus need --ray"),
        (source == "-" and "-" in (schema, grammar), "only one file can come from standard input"),
    ):
        if clash:
            raise typer.BadParameter(message)

    from gbnf.cli.batch_progress import Reporter
    from gbnf.jobs.cluster import RayRunner
    from gbnf.jobs.job import run_job
    from gbnf.jobs.prompts import Prompter
    from gbnf.jobs.rows import Rows
    from gbnf.jobs.worker import Work, run_here

    schema_options: dict[str, Any] = {
        "whitespace": whitespace.value,
        "extra_keys": extra_keys,
    }
    constraint = None
    if (named := schema if grammar is None else grammar) is not None:
        constraint = inputs.load_grammar(
            named, kind="schema" if grammar is None else "grammar", **schema_options
        )
    if template_file:
        template = read_text(template_file, error=JobError).rstrip("\n")
    system = options.pop("system")
    model, mmproj = loading.pop("model"), loading.pop("mmproj")
    work = Work(model, mmproj, constraint, schema_options, options, loading, parallel)
    prompter = Prompter(template, system, id_column, image_column or (), Path(source).parent)
    runner = RayRunner(ray, workers, worker_gpus) if ray else run_here
    name = "standard input" if source == "-" else source
    with _rereadable(source) as path, Reporter(name, output) as reporter:
        rows = Rows(
            path,
            name=name,
            format=input_format.value if input_format else None,
            encoding=encoding,
            delimiter=delimiter,
            expected=prompter.expected_headers(),
        )
        tally = run_job(rows, prompter, work, output, reporter, runner)
    if tally.failed:
        raise typer.Exit(1)


@contextmanager
def _rereadable(source: str) -> Iterator[Path]:
    """A job reads its input more than once, so a pipe is first copied to a file."""
    if source != "-" and (os.path.isfile(source) or os.path.isdir(source) or not os.path.exists(source)):
        yield Path(source)
        return
    with tempfile.TemporaryDirectory(prefix="gbnf-") as folder:
        path = Path(folder, Path(source).name)
        try:
            with sys.stdin.buffer if source == "-" else open(source, "rb") as pipe, path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        except OSError as error:
            raise JobError(f"cannot copy {source} to {folder}: {error.strerror}") from error
        yield path
