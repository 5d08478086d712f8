"""The flags that `gbnf batch` and `gbnf eval` share, and the job that they describe."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbnf.cli import inputs, python_objects
from gbnf.cli.flags import dataclass_group
from gbnf.cli.terminal import print_warning, say
from gbnf.grammar import grammar_of
from gbnf.jobs.errors import JobError, failing_as
from gbnf.jobs.readers.delimited import Quoting
from gbnf.jobs.readers.header import HeaderHints
from gbnf.jobs.readers.rows import Format, Rows
from gbnf.jobs.user_code import code_behind
from gbnf.support.files import read_text

if TYPE_CHECKING:
    from gbnf.jobs.prompts import Prompter
    from gbnf.jobs.worker import Work

_CACHE_MB = 256  # Rows seldom repeat, and each of Ray's workers has a cache.
_input = partial(typer.Option, rich_help_panel="Input")
_scale = partial(typer.Option, rich_help_panel="Scale")


@dataclass(frozen=True)
class JobFlags(inputs.ReplyFlags):
    """`with_job_flags` makes each field a flag."""

    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the columns, row count and first prompts, and stop.")
    ] = False
    output_delimiter: Annotated[
        str | None,
        typer.Option(metavar="CHAR", help="Between the output's cells, such as ; in much of Europe."),
    ] = None
    template: Annotated[
        str | None,
        _input("--template", "-t", metavar="TEXT", help="The prompt, with {column} for a row's value."),
    ] = None
    template_file: Annotated[Path | None, _input(metavar="FILE", help="A file with the template.")] = None
    id_column: Annotated[
        str | None,
        _input(metavar="NAME", help="The column with each row's id. Without it: id, else the line."),
    ] = None
    image_column: Annotated[
        list[str] | None, _input(metavar="NAME", help="A column with image paths or data: URLs. Repeatable.")
    ] = None
    input_format: Annotated[Format | None, _input("--format", help="Without it: by the suffix.")] = None
    delimiter: Annotated[
        str | None, _input(metavar="CHAR", help="Between CSV cells. Without it: detected.")
    ] = None
    quoting: Annotated[
        Quoting | None, _input(help="Whether double quotes enclose cells (csv) or are plain text (none).")
    ] = None
    sheet: Annotated[str | None, _input(metavar="NAME", help="The sheet of a workbook.")] = None
    header: Annotated[
        bool | None, _input("--header/--no-header", help="Whether the first row names the columns.")
    ] = None
    skip_rows: Annotated[
        list[str] | None,
        _input(metavar="N|A-B", help="Leave out the first N lines, or lines A to B. Repeatable."),
    ] = None
    parallel: Annotated[int | None, _scale(min=1, help="Rows that a model decodes at once (16).")] = None
    ray: Annotated[
        str | None, _scale(metavar="ADDRESS", help="Run on this Ray cluster, or on a `local` one.")
    ] = None
    workers: Annotated[int | None, _scale(min=1, help="Ray workers, each with its own model.")] = None
    worker_gpus: Annotated[float, _scale(min=0, help="GPUs that Ray reserves for each worker.")] = 0

    def prepare(
        self, context: typer.Context, source: str, options: dict[str, Any], loading: dict[str, Any]
    ) -> tuple[Prompter, Work]:
        """Reads the schema, the template and the examples, and prints any doubts about them."""
        if self.template is not None and self.template_file:
            raise typer.BadParameter("give --template or --template-file, not both")
        if not self.ray and (self.workers or self.worker_gpus):
            raise typer.BadParameter("--workers and --worker-gpus need --ray")

        from gbnf.jobs.prompts import Prompter
        from gbnf.jobs.readers.answers import read_examples

        work = self._work(source, options, loading)
        template = self.template
        if self.template_file:
            template = read_text(self.template_file, error=JobError).rstrip("\n")
        if self.examples:
            options["examples"] = read_examples(self.examples, self.encoding, work.grammar, template)
        named = [self.schema, self.grammar, context.params.get("check"), *self.sources().values()]
        for reference in filter(python_objects.is_reference, filter(None, named)):
            module, name = reference.rsplit(":", 1)
            work.code.extend(code_behind(python_objects.module_named(module), name))
        columns = self.id_column, self.image_column or ()
        return Prompter(template, options.pop("system"), *columns, Path(source).parent), work

    @contextmanager
    def rows(self, source: str, prompter: Prompter, output: Path | None) -> Iterator[Rows]:
        from gbnf.jobs.writers.output import Earlier, inspect

        expected = prompter.expected_headers(with_answer=bool(prompter.answer_columns))
        skipped = [_lines(text) for text in self.skip_rows or ()]
        earlier = inspect(output) if output else Earlier()
        first_line = earlier.line if earlier.is_released else None  # Releases guessed the header otherwise.
        with _rereadable(source) as path:
            rows = Rows(
                path,
                name="standard input" if source == "-" else source,
                format=self.input_format,
                encoding=self.encoding,
                delimiter=self.delimiter,
                quoting=self.quoting,
                sheet=self.sheet,
                hints=HeaderHints(expected, self.header, skipped, first_line),
            )
            for note in rows.notes:
                say(note)
            yield rows

    def run(
        self, rows: Rows, prompter: Prompter, work: Work, output: Path | None, is_kept: bool = True
    ) -> int:
        """Runs the job or, under `--dry-run`, shows it. Returns how many rows are bad."""
        from gbnf.cli.batch_preview import preview
        from gbnf.cli.batch_progress import run_with_progress
        from gbnf.jobs.cluster import RayRunner
        from gbnf.jobs.running import open_job

        if self.dry_run or output is None:
            return preview(rows, prompter, work, output, self.output_delimiter)
        if self.ray and not self.worker_gpus and work.load_options["n_gpu_layers"] > 0:
            print_warning("--gpu-layers has no effect on Ray without --worker-gpus")
        runner = RayRunner(self.ray, self.workers, self.worker_gpus) if self.ray else None
        with open_job(rows, prompter, work, output, say, self.output_delimiter) as job:
            run_with_progress(job, runner, rows.name, output if is_kept else None)
        return job.tally.failed + job.tally.closed_early

    def _work(self, source: str, options: dict[str, Any], loading: dict[str, Any]) -> Work:
        from gbnf.jobs.worker import Work
        from gbnf.llama.templates import read_template

        given = self.read(source)
        if loading["lora"]:  # Ray's workers start in other folders.
            loading["lora"] = os.path.abspath(os.path.expanduser(loading["lora"]))
        if loading["chat_template"]:
            loading["chat_template"] = read_template(loading["chat_template"])
        if loading["cache_mb"] is None:
            loading["cache_mb"] = _CACHE_MB
        model, mmproj = loading.pop("model"), loading.pop("mmproj")
        work = Work(model, mmproj, None, self.schema_options, options, loading, self.parallel)
        if given is None:
            return work
        binding = given.binding(self)
        if binding.type is not None and (self.extra_keys or self.whitespace != "spaced"):
            raise typer.BadParameter(f"--whitespace and --extra-keys are for a JSON Schema, not {given.name}")
        if binding.type is not None and self.key_order:
            options["key_order"] = self.key_order
        if binding.constraint.schema:
            binding.constraint.schema.warn_once()
        return replace(work, grammar=grammar_of(binding.constraint), type=binding.type)


with_job_flags = dataclass_group("job", JobFlags)


def _lines(text: str) -> range:
    found = re.fullmatch(r"(?:(\d{1,15})-)?(\d{1,15})", text)
    if not found or int(found[1] or 0) > int(found[2]):
        raise typer.BadParameter(f"--skip-rows takes a count such as 2, or lines such as 2-3; not {text!r}")
    return range(int(found[1] or 1), int(found[2]) + 1)


@contextmanager
def _rereadable(source: str) -> Iterator[Path]:
    """A job reads its input more than once, so a pipe is first copied to a file."""
    if source != "-" and (os.path.isfile(source) or os.path.isdir(source) or not os.path.exists(source)):
        yield Path(source)
        return
    with tempfile.TemporaryDirectory(prefix="gbnf-") as folder:
        path = Path(folder, Path(source).name)
        with (
            failing_as(f"cannot copy {source} to {folder}"),
            sys.stdin.buffer if source == "-" else open(source, "rb") as pipe,
            path.open("wb") as copy,
        ):
            shutil.copyfileobj(pipe, copy)
        yield path
