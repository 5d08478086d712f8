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
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import typer

from gbnf.cli import inputs, python_objects
from gbnf.cli.flags import Command, flag, flag_group
from gbnf.cli.model_options import plain_warnings
from gbnf.cli.terminal import print_warning
from gbnf.grammar import grammar_of
from gbnf.jobs.errors import JobError
from gbnf.jobs.readers.delimited import Quoting
from gbnf.jobs.readers.header import HeaderHints
from gbnf.jobs.readers.rows import Format, Rows
from gbnf.jobs.user_code import code_behind
from gbnf.support.files import read_text

if TYPE_CHECKING:
    from gbnf.jobs.prompts import Prompter
    from gbnf.jobs.running import Tally
    from gbnf.jobs.worker import Work

DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Show the columns, row count and first prompts, and stop.")
]
_CACHE_MB = 256  # Rows seldom repeat, and each of Ray's workers has a cache.


def _input(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Input", **settings)


def _scale(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Scale", **settings)


@dataclass(frozen=True)
class JobFlags:
    """`with_job_flags` makes each field a flag."""

    output_delimiter: Annotated[
        str | None,
        typer.Option(metavar="CHAR", help="Between the output's cells, such as ; in much of Europe."),
    ] = None
    schema: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="A JSON Schema or file.py:Class for every row.")
    ] = None
    grammar: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="A GBNF or Lark grammar for every row.")
    ] = None
    template: Annotated[
        str | None,
        _input("--template", "-t", metavar="TEXT", help="The prompt, with {column} for a row's value."),
    ] = None
    template_file: Annotated[Path | None, _input(metavar="FILE", help="Read the template from a file.")] = (
        None
    )
    examples: Annotated[
        Path | None, _input(metavar="FILE", help="Rows like the input's, with the right answer in `value`.")
    ] = None
    id_column: Annotated[
        str | None,
        _input(metavar="NAME", help="The column with each row's id. Without it: id, else the line."),
    ] = None
    image_column: Annotated[
        list[str] | None, _input(metavar="NAME", help="A column with image paths or data: URLs. Repeatable.")
    ] = None
    input_format: Annotated[Format | None, _input("--format", help="Without it: by the file's suffix.")] = (
        None
    )
    encoding: Annotated[
        str | None, _input(metavar="NAME", help="Such as cp1252. Without it: UTF-8 or UTF-16.")
    ] = None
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
        self,
        context: typer.Context,
        source: str,
        flags: inputs.ConstraintFlags,
        options: dict[str, Any],
        loading: dict[str, Any],
    ) -> tuple[Prompter, Work]:
        """Reads the schema, the template and the examples, and prints any doubts about them."""
        for clash, message in (
            (not self.grammar and (flags.root or flags.rule), "--root and --rule need --grammar"),
            (self.schema and self.grammar, "give --schema or --grammar, not both"),
            (
                self.template is not None and self.template_file,
                "give --template or --template-file, not both",
            ),
            (not self.ray and (self.workers or self.worker_gpus), "--workers and --worker-gpus need --ray"),
            (
                source == "-" and "-" in (self.schema, self.grammar),
                "only one file can come from standard input",
            ),
        ):
            if clash:
                raise typer.BadParameter(message)

        from gbnf.jobs.prompts import Prompter
        from gbnf.jobs.readers.answers import read_examples

        with plain_warnings():
            work = self._work(flags, options, loading)
        template = (
            read_text(self.template_file, error=JobError).rstrip("\n")
            if self.template_file
            else self.template
        )
        if self.examples:
            work.options["examples"] = read_examples(self.examples, work.grammar, template)
        code: list[str] = []
        named = [self.schema, self.grammar, context.params.get("check"), *flags.sources().values()]
        for reference in filter(python_objects.is_reference, filter(None, named)):
            module, name = reference.rsplit(":", 1)
            code += code_behind(python_objects.module_named(module), name)
        work = replace(work, code=tuple(code))
        columns = self.id_column, self.image_column or ()
        return Prompter(template, work.options.pop("system"), *columns, Path(source).parent), work

    @contextmanager
    def rows(self, source: str, prompter: Prompter, output: Path | None) -> Iterator[Rows]:
        from gbnf.jobs.released import first_line

        expected = prompter.expected_headers(with_answer=bool(prompter.answer_columns))
        skipped = [_lines(text) for text in self.skip_rows or ()]
        with _rereadable(source) as path:
            yield Rows(
                path,
                name="standard input" if source == "-" else source,
                format=self.input_format,
                encoding=self.encoding,
                delimiter=self.delimiter,
                quoting=self.quoting,
                sheet=self.sheet,
                hints=HeaderHints(expected, self.header, skipped, first_line(output) if output else None),
            )

    def run(self, rows: Rows, prompter: Prompter, work: Work, output: Path, *, is_kept: bool = True) -> Tally:
        from gbnf.cli.batch_progress import Reporter
        from gbnf.jobs.cluster import RayRunner
        from gbnf.jobs.running import run_job

        if self.ray and not self.worker_gpus and work.load_options["n_gpu_layers"] > 0:
            print_warning("--gpu-layers has no effect on Ray without --worker-gpus")
        with Reporter(rows.name, output if is_kept else None) as reporter:
            runner = RayRunner(self.ray, self.workers, self.worker_gpus) if self.ray else reporter.run_here
            return run_job(rows, prompter, work, output, reporter, runner, self.output_delimiter)

    def _work(self, flags: inputs.ConstraintFlags, options: dict[str, Any], loading: dict[str, Any]) -> Work:
        from gbnf.jobs.worker import Work
        from gbnf.llama.templates import read_template

        named = self.schema if self.grammar is None else self.grammar
        model, mmproj = loading.pop("model"), loading.pop("mmproj")
        if loading["lora"]:  # Ray's workers start in other folders.
            loading["lora"] = os.path.abspath(os.path.expanduser(loading["lora"]))
        if loading["chat_template"]:
            loading["chat_template"] = read_template(loading["chat_template"])
        if loading["cache_mb"] is None:
            loading["cache_mb"] = _CACHE_MB
        work = Work(model, mmproj, None, flags.schema_options, options, loading, self.parallel)
        if named is not None:
            binding = inputs.read_input(named, kind="schema" if self.grammar is None else "grammar").binding(
                flags
            )
            if binding.type is not None and (
                flags.extra_keys or flags.whitespace != inputs.Whitespace.spaced
            ):
                raise typer.BadParameter(
                    f"--whitespace and --extra-keys are for a JSON Schema, not for {named}"
                )
            if binding.type is not None and flags.key_order:
                work.options["key_order"] = flags.key_order.value
            if binding.constraint.schema:
                binding.constraint.schema.warn_once()
            work = replace(work, grammar=grammar_of(binding.constraint), type=binding.type)
        return work


def with_job_flags(command: Command) -> Command:
    """Turns a command's keyword parameter `job` into the flags of `JobFlags`."""
    kinds = get_type_hints(JobFlags, include_extras=True)
    return flag_group("job", [flag(name, kinds[name], getattr(JobFlags, name)) for name in kinds], JobFlags)(
        command
    )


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
        try:
            with sys.stdin.buffer if source == "-" else open(source, "rb") as pipe, path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        except OSError as error:
            raise JobError(f"cannot copy {source} to {folder}: {error.strerror}") from error
        yield path
