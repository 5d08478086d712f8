"""The options of every command that runs a model."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbnf.cli.terminal import print_warning

if TYPE_CHECKING:
    from gbnf.generation.model import Model


class Engine(str, Enum):
    numpy = "numpy"
    llama_cpp = "llama.cpp"


def _model(*names: str, help: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Model", **settings)


def _sampling(*names: str, help: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Sampling", **settings)


ModelOption = Annotated[
    str | None,
    _model(
        "--model",
        "-m",
        metavar="MODEL",
        help="A GGUF file, owner/repo/file.gguf, or a safetensors repository or folder. "
        "Without it: GBNF_MODEL, else SmolLM2-360M-Instruct.",
    ),
]
MmprojOption = Annotated[str | None, _model("--mmproj", metavar="FILE", help="A vision model's projector.")]
ContextOption = Annotated[int | None, _model("--n-ctx", min=16, help="The size of the context, in tokens.")]
ThreadsOption = Annotated[int | None, _model("--threads", min=1, help="CPU threads.")]
GpuLayersOption = Annotated[int, _model("--gpu-layers", min=-1, help="Layers on the GPU; -1 is all.")]
VerboseOption = Annotated[bool, _model("--verbose", help="Show llama.cpp's log.")]
EngineOption = Annotated[Engine, _model("--engine", help="What computes the allowed tokens.")]

TemperatureOption = Annotated[float, _sampling("--temperature", min=0, help="0 is greedy.")]
TopKOption = Annotated[int, _sampling("--top-k", min=-1, help="Keep the K likeliest tokens; 0 is off.")]
TopPOption = Annotated[
    float, _sampling("--top-p", min=0, max=1, help="Keep the fewest tokens that hold this probability.")
]
MinPOption = Annotated[
    float, _sampling("--min-p", min=0, max=1, help="Drop tokens below this share of the likeliest.")
]
RepetitionPenaltyOption = Annotated[
    float, _sampling("--repetition-penalty", min=0.01, help="Above 1 discourages repeated tokens.")
]
SeedOption = Annotated[int | None, _sampling("--seed", min=0, help="Makes sampling repeatable.")]
MaxTokensOption = Annotated[int, _sampling("--max-tokens", min=1, help="The most tokens to generate.")]

RawOption = Annotated[bool, typer.Option("--raw", help="Skip the chat template.")]
SystemOption = Annotated[str | None, typer.Option("--system", metavar="TEXT", help="A system message.")]
ShowSchemaOption = Annotated[
    bool, typer.Option("--show-schema/--no-show-schema", help="Put the schema in the prompt.")
]
TruncateOption = Annotated[
    bool, typer.Option("--truncate", help="Drop the oldest tokens when the context is full.")
]
ImageOption = Annotated[
    list[Path] | None, typer.Option("--image", metavar="FILE", help="An image for the prompt. Repeatable.")
]

DEFAULT_MAX_TOKENS = 1024


def with_system(prompt: str, system: str | None) -> str | list[dict[str, Any]]:
    if system is None:
        return prompt
    return [{"role": "system", "content": system}, {"role": "user", "content": prompt}]


def open_model(
    model: str | None,
    *,
    mmproj: str | None = None,
    n_ctx: int | None = None,
    threads: int | None = None,
    gpu_layers: int = -1,
    verbose: bool = False,
) -> Model:
    from gbnf.generation.model import load

    return load(
        model, mmproj=mmproj, n_ctx=n_ctx, n_threads=threads, n_gpu_layers=gpu_layers, verbose=verbose
    )


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print warnings on standard error when the block ends, without Python's file and line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        try:
            yield
        finally:
            for warning in caught:
                print_warning(str(warning.message))
