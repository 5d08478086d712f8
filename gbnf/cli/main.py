"""The `gbnf` command."""

import io
import os
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import gbnf
from gbnf.cli import batch, check, convert, eval, extract, generate, inspect, match, serve, test, trace
from gbnf.cli.terminal import print_error, print_warning
from gbnf.support.recursion import on_large_stack


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Ends a failure with its message and exit status 1, in place of a traceback. Warnings are plain."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", UserWarning)
                warnings.showwarning = lambda message, *_, **__: print_warning(str(message))
                result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:
            raise
        except (gbnf.Error, OSError, TypeError, ValueError) as error:
            print_error(str(error))
        except MemoryError:
            print_error("out of memory")
        raise typer.Exit(1)


def _with_large_stack(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            on_large_stack(lambda: command(**arguments))
        except KeyboardInterrupt:
            os._exit(130)  # A usual exit would wait for the streams, which the command's thread may hold.

    return run


app = typer.Typer(
    name="gbnf",
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (generate.generate, batch.batch, extract.extract, serve.serve):
    app.command(rich_help_panel="Generating")(command)
app.command("eval", rich_help_panel="Generating")(eval.evaluate)
for name, debugging_command in {
    "check": check.check,
    "match": match.match,
    "test": test.run_tests,
    "examples": convert.examples,
    "convert": convert.convert,
    "dump": convert.dump,
    "next": match.next_,
    "trace": trace.trace,
    "inspect": inspect.inspect,
    "diagram": convert.diagram,
}.items():
    runs_model = name in ("trace", "inspect")
    app.command(name, rich_help_panel="Debugging")(
        debugging_command if runs_model else _with_large_stack(debugging_command)
    )


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the versions and GPU support.")] = False,
) -> None:
    """Constrained generation on llama.cpp, and tools for its grammars.

    Exit status: 0 if all is well, 1 for a finding, a bad file or a failed run, 2 for bad usage.
    """
    if version:
        from gbnf.llama import library

        print(f"gbnf {gbnf.__version__}\n{library.describe()}")
        raise typer.Exit


def main() -> None:
    if sys.stdout is None:
        sys.exit("error: standard output is closed")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if not isinstance(error, BrokenPipeError):
            print_error(f"cannot write the output: {error.strerror}")
        sys.exit(1)
