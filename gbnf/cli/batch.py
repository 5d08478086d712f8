"""`gbnf batch`: one completion for each row of a file."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbnf.cli import inputs
from gbnf.cli.model_options import with_model_flags
from gbnf.cli.terminal import print_warning
from gbnf.grammar import grammar_of
from gbnf.jobs.errors import JobError
from gbnf.jobs.readers.delimited import Quoting
from gbnf.jobs.readers.rows import Format, Rows
from gbnf.support.files import read_text

if TYPE_CHECKING:
    from gbnf.jobs.worker import Work


def _input(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Input", **settings)


def _scale(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Scale", **settings)


@inputs.with_constraint_flags()
@with_model_flags()
def batch(
    source: Annotated[
        str,
        typer.Argument(
            metavar="INPUT", help="CSV, JSON Lines, .xlsx, Parquet or lines; - is standard input."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .jsonl to write, or to resume."),
    ] = None,
    output_delimiter: Annotated[
        str | None,
        typer.Option(metavar="CHAR", help="Between the output's cells, such as ; in much of Europe."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the columns, row count and first prompts, and stop.")
    ] = False,
    schema: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="A JSON Schema or file.py:Class for every row.")
    ] = None,
    grammar: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="A GBNF or Lark grammar for every row.")
    ] = None,
    template: Annotated[
        str | None,
        _input("--template", "-t", metavar="TEXT", help="The prompt, with {column} for a row's value."),
    ] = None,
    template_file: Annotated[
        Path | None, _input(metavar="FILE", help="Read the template from a file.")
    ] = None,
    examples: Annotated[
        Path | None, _input(metavar="FILE", help="Rows like the input's, with the right answer in `value`.")
    ] = None,
    id_column: Annotated[
        str | None,
        _input(metavar="NAME", help="The column with each row's id. Without it: id, else the line."),
    ] = None,
    image_column: Annotated[
        list[str] | None, _input(metavar="NAME", help="A column with image paths or data: URLs. Repeatable.")
    ] = None,
    input_format: Annotated[
        Format | None, _input("--format", help="Without it: by the file's suffix.")
    ] = None,
    encoding: Annotated[
        str | None, _input(metavar="NAME", help="Such as cp1252. Without it: UTF-8 or UTF-16.")
    ] = None,
    delimiter: Annotated[
        str | None, _input(metavar="CHAR", help="Between CSV cells. Without it: detected.")
    ] = None,
    quoting: Annotated[
        Quoting | None, _input(help="Whether double quotes enclose cells (csv) or are plain text (none).")
    ] = None,
    sheet: Annotated[str | None, _input(metavar="NAME", help="The sheet of a workbook.")] = None,
    parallel: Annotated[int | None, _scale(min=1, help="Rows that a model decodes at once (16).")] = None,
    ray: Annotated[
        str | None, _scale(metavar="ADDRESS", help="Run on this Ray cluster, or on a `local` one.")
    ] = None,
    workers: Annotated[int | None, _scale(min=1, help="Ray workers, each with its own model.")] = None,
    worker_gpus: Annotated[float, _scale(min=0, help="GPUs that Ray reserves for each worker.")] = 0,
    *,
    flags: inputs.ConstraintFlags,
    options: dict[str, Any],
    loading: dict[str, Any],
) -> None:
    """Answer a prompt for each row of a file. After an interruption, the same command resumes."""
    for clash, message in (
        (output is None and not dry_run, "name the output with -o, such as -o out.csv"),
        (not grammar and (flags.root or flags.rule), "--root and --rule need --grammar"),
        (schema and grammar, "give --schema or --grammar, not both"),
        (template is not None and template_file, "give --template or --template-file, not both"),
        (not ray and (workers or worker_gpus), "--workers and --worker-gpus need --ray"),
        (source == "-" and "-" in (schema, grammar), "only one file can come from standard input"),
    ):
        if clash:
            raise typer.BadParameter(message)

    from gbnf.cli.batch_preview import preview
    from gbnf.cli.batch_progress import Reporter
    from gbnf.jobs.cluster import RayRunner
    from gbnf.jobs.prompts import Prompter
    from gbnf.jobs.readers.examples import read_examples
    from gbnf.jobs.running import run_job
    from gbnf.jobs.worker import run_here

    work = _work(schema, grammar, flags, options, loading, parallel)
    if template_file:
        template = read_text(template_file, error=JobError).rstrip("\n")
    prompter = Prompter(
        template, work.options.pop("system"), id_column, image_column or (), Path(source).parent
    )
    if examples:
        work.options["examples"] = read_examples(examples, work.grammar, template)
    runner = RayRunner(ray, workers, worker_gpus) if ray else run_here
    if ray and not worker_gpus and loading["n_gpu_layers"] > 0:
        print_warning("--gpu-layers has no effect on Ray without --worker-gpus")
    name = "standard input" if source == "-" else source
    with _rereadable(source) as path:
        rows = Rows(
            path,
            name=name,
            format=input_format,
            encoding=encoding,
            delimiter=delimiter,
            quoting=quoting,
            sheet=sheet,
            expected=prompter.expected_headers(),
        )
        if dry_run or output is None:
            failed = preview(rows, prompter, work, output, output_delimiter)
        else:
            with Reporter(name, output) as reporter:
                failed = run_job(rows, prompter, work, output, reporter, runner, output_delimiter).failed
    if failed:
        raise typer.Exit(1)


def _work(
    schema: str | None,
    grammar: str | None,
    flags: inputs.ConstraintFlags,
    options: dict[str, Any],
    loading: dict[str, Any],
    parallel: int | None,
) -> Work:
    from gbnf.jobs.worker import Work

    model, mmproj = loading.pop("model"), loading.pop("mmproj")
    work = Work(model, mmproj, None, flags.schema_options, options, loading, parallel)
    if (named := schema if grammar is None else grammar) is None:
        return work
    binding = inputs.read_input(named, kind="schema" if grammar is None else "grammar").binding(flags)
    if binding.type is not None and (flags.extra_keys or flags.whitespace != inputs.Whitespace.spaced):
        raise typer.BadParameter(f"--whitespace and --extra-keys are for a JSON Schema, not for {named}")
    if binding.type is not None and flags.key_order:
        work.options["key_order"] = flags.key_order.value
    return replace(work, grammar=grammar_of(binding.constraint), type=binding.type)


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
