"""`gbnf eval`: how often the answers are right, on rows that have been checked."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from gbnf.cli import terminal
from gbnf.cli.flags import refuse
from gbnf.cli.job_flags import JobFlags, with_job_flags
from gbnf.cli.model_options import with_model_flags


@with_job_flags
@with_model_flags()
def evaluate(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="ROWS", help="An input of `batch`, with the right answers.")
    ],
    finished: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[OUTPUT [OTHER]]", help="A job's output to score, or two to compare. No model runs."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Keep the results, as `batch` does.")
    ] = None,
    answer_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Without it: value, output, answer, label, or one a field."),
    ] = None,
    precision: Annotated[
        float | None,
        typer.Option(min=0.01, max=0.9999, help="Find the confidence threshold that reaches this."),
    ] = None,
    html: terminal.HtmlOption = None,
    as_json: terminal.JsonOption = False,
    *,
    job: JobFlags,
    options: dict[str, Any],
    loading: dict[str, Any],
) -> None:
    """Measure accuracy on rows whose right answers are known, and find a confidence threshold."""
    finished = finished or []
    refuse(
        {
            "give one output to score, or two to compare": len(finished) > 2,
            "-o is for a new run, not for outputs that are only scored": finished and output,
        }
    )
    read = [source, output, *finished, job.schema, job.grammar, job.template_file, job.examples]
    terminal.check_outputs([html], read)

    from gbnf.cli import eval_report
    from gbnf.jobs import evaluation
    from gbnf.jobs.identity import options_mark
    from gbnf.jobs.readers.answers import ANSWER_COLUMNS, RightAnswers, with_answers
    from gbnf.jobs.readers.results import Results
    from gbnf.jobs.serializer import Serializer
    from gbnf.jobs.writers.columns import column_name, fields_of
    from gbnf.jobs.writers.output import inspect

    prompter, work = job.prepare(context, source, options, loading)
    if not (finished or output) and Path(source).is_file() and inspect(Path(source)).identity:
        finished = [Path(source)]  # A job's table holds its input's columns, and so the right answers.
    runs = [Results(path, job.id_column) for path in finished]
    schema = fields_of(work)
    fields = {column_name(keys): keys for keys in schema.columns() if keys or not schema.children}
    fields = runs[0].fields() if runs and work.grammar is None else fields
    columns = [answer_column] if answer_column else [*ANSWER_COLUMNS, *fields]
    if runs and finished[0].resolve() == Path(source).resolve():
        columns = [name for name in columns if name not in map(runs[0].column, fields)]
    prompter = with_answers(prompter, list(dict.fromkeys(columns)))
    with job.rows(source, prompter, output) as rows, tempfile.TemporaryDirectory(prefix="gbnf-") as folder:
        is_binding = schema.schemas and not (work.type is not None and Serializer(work.type).has_validators)
        right = RightAnswers(rows, prompter, fields, schema if is_binding else None)
        if job.dry_run:
            job.run(rows, prompter, work, output)
            return
        if not runs:
            path = output or Path(folder, "results.jsonl")
            earlier = inspect(path).identity
            # Confidence costs nothing, but a job that was begun without it has to go on so.
            if not earlier or earlier.options != options_mark(work, prompter):
                work.options["confidence"] = True
            job.run(rows, prompter, work, path, is_kept=output is not None)
            runs = [Results(path, job.id_column)]
            runs[0].name = str(output or rows.name)
        report = evaluation.evaluate(right, runs, precision)
    if html:
        terminal.write_output(html, eval_report.as_page(report))
    if as_json:
        terminal.print_json(report)
    else:
        print(eval_report.as_text(report))
