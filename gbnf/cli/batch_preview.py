"""What `gbnf batch --dry-run` prints: how the input was read, and the first prompts."""

from itertools import islice
from pathlib import Path

from gbnf.jobs.outcome import to_text
from gbnf.jobs.prompts import Prompter, Task
from gbnf.jobs.readers.rows import Rows
from gbnf.jobs.running import output_format
from gbnf.jobs.survey import survey
from gbnf.jobs.worker import Work
from gbnf.jobs.writers.output import inspect
from gbnf.jobs.writers.table import Table
from gbnf.json.values import to_json
from gbnf.syntax.diagnostics import visible

_PROMPTS = 3
_PROBLEMS = 10


def preview(rows: Rows, prompter: Prompter, work: Work, output: Path | None, delimiter: str | None) -> int:
    """Prints the report, and returns how many rows give no prompt."""
    surveyed = survey(rows, prompter)
    format = output and output_format(output, inspect(output), surveyed, work, delimiter)
    bad = [task for task in map(surveyed.prompter.task, rows) if task.problem]
    good = (task for task in map(surveyed.prompter.task, rows) if not task.problem)
    layout = [rows.format, *[f"delimiter {rows.dialect.delimiter!r}"] * (rows.format == "csv")]
    layout += [f"header on line {rows.header.line}"] if rows.header and rows.header.line else []
    lines = [
        f"Input: {rows.name} ({', '.join(layout)})",
        f"Columns: {', '.join(surveyed.columns)}",
        f"Rows: {surveyed.total:,}" + (f", of which {len(bad):,} would fail" if bad else ""),
        *(f"  line {task.line}: {task.problem}" for task in bad[:_PROBLEMS]),
        *([f"Output columns: {', '.join(format.columns)}"] if isinstance(format, Table) else []),
    ]
    for task in islice(good, _PROMPTS):
        lines += ["", f"Line {task.line}, id {to_json(task.id)}:", *(f"  {line}" for line in _shown(task))]
    print(*map(visible, lines), sep="\n")
    return len(bad)


def _shown(task: Task) -> list[str]:
    if isinstance(task.prompt, str):
        text = task.prompt
    else:
        text = "\n".join(f"{message['role']}: {to_text(message.get('content'))}" for message in task.prompt)
    return [*(f"image: {image!s:.200}" for image in task.images), *text.split("\n")]
