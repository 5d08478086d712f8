"""`gbnf batch`: one completion for each row of a file."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gbnf.cli.job_flags import JobFlags, with_job_flags
from gbnf.cli.model_options import with_model_flags


@with_job_flags
@with_model_flags()
def batch(
    context: typer.Context,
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
    *,
    job: JobFlags,
    options: dict[str, Any],
    loading: dict[str, Any],
) -> None:
    """Answer a prompt for each row of a file. After an interruption, the same command resumes."""
    if output is None and not job.dry_run:
        raise typer.BadParameter("name the output with -o, such as -o out.csv")
    prompter, work = job.prepare(context, source, options, loading)
    with job.rows(source, prompter, output) as rows:
        if job.run(rows, prompter, work, output):
            raise typer.Exit(1)
