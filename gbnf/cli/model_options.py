"""The flags of every command that runs a model."""

import inspect
import json
import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, get_args, get_origin

import typer

from gbnf.cli import python_objects
from gbnf.cli.flags import Command, flag, flag_group
from gbnf.options import Option, SamplerOptions, declared

if TYPE_CHECKING:
    from gbnf.model import Model


def _option_flag(name: str, kind: Any, option: Option, default: Any) -> inspect.Parameter:
    word = name.replace("_", "-")
    spelling = f"--{word}/--no-{word}" if default is True else f"--{word}"
    settings: dict[str, Any] = {"help": option.help}
    if {kind, *get_args(kind)} & {int, float}:
        settings |= {"min": option.least, "max": None if option.most == math.inf else option.most}
    if any(get_origin(member) is Mapping for member in get_args(kind)):
        kind = list[str] | None
        settings |= {"metavar": "KEY=VALUE", "help": f"{option.help} Repeatable."}
    if name == "check":
        kind, settings["metavar"] = str | None, "FILE.py:NAME"
    if name in SamplerOptions.__annotations__:
        settings["rich_help_panel"] = "Sampling"
    return flag(name, kind, default, spelling, **settings)


_MODEL_HELP = (
    "A GGUF file, a name on the Hub, or a safetensors folder. Without it: GBNF_MODEL, else the default."
)
_LLAMA_HELP = "A field of llama.cpp's model or context parameters. Repeatable."
_load_flag = partial(flag, rich_help_panel="Model")
_LOAD_FLAGS = [
    _load_flag("model", str | None, None, "--model", "-m", metavar="MODEL", help=_MODEL_HELP),
    _load_flag("mmproj", str | None, None, "--mmproj", metavar="FILE", help="A vision model's projector."),
    _load_flag("n_ctx", int | None, None, "--n-ctx", min=16, help="The size of the context, in tokens."),
    _load_flag("n_threads", int | None, None, "--threads", min=1, help="CPU threads."),
    _load_flag("n_gpu_layers", int, -1, "--gpu-layers", min=-1, help="Layers on the GPU; -1 is all."),
    _load_flag("cache_mb", int | None, None, "--cache-mb", min=0, help="Host memory for cached prompts."),
    _load_flag("kv_type", str, "f16", "--kv-type", metavar="TYPE", help="The KV cache's type, such as q8_0."),
    _load_flag("lora", str | None, None, "--lora", metavar="FILE", help="A LoRA adapter, as GGUF."),
    _load_flag("chat_template", str | None, None, "--chat-template", help="Jinja, or a file with it."),
    _load_flag("llama", list[str] | None, None, "--llama", metavar="NAME=VALUE", help=_LLAMA_HELP),
    _load_flag("verbose", bool, False, "--verbose", help="Show llama.cpp's log."),
]


def with_model_flags(*, without: Collection[str] = (), **defaults: Any) -> Callable[[Command], Command]:
    """Turns a command's parameters `loading` and `options` into flags, and fills them with dicts.

    `loading` is for `open_model`. `options`, which a command may leave out, is for `Model.generate`.
    """
    option_flags = [
        _option_flag(name, kind, option, defaults.get(name, option.default))
        for name, (kind, option) in declared().items()
        if option.help and name not in without
    ]
    with_options = flag_group("options", option_flags, _gathered)
    load_flags = [each for each in _LOAD_FLAGS if each.name not in without]
    return lambda command: flag_group("loading", load_flags, _gathered)(with_options(command))


def _gathered(**options: Any) -> dict[str, Any]:
    if options.get("raw") and options.get("system") is not None:
        raise typer.BadParameter("--system needs the chat template, which --raw skips")
    if (check := options.get("check")) is not None:
        if not python_objects.is_reference(check):
            raise typer.BadParameter(f"--check takes FILE.py:NAME or MODULE:NAME, not {check!r}")
        options["check"] = python_objects.find(check)
    return {
        name: dict(map(_pair, value)) if isinstance(value, list) else value for name, value in options.items()
    }


def _pair(text: str) -> tuple[object, object]:
    """A key of digits is a number, and a value is JSON if it can be."""
    key, equals, value = text.rpartition("=")
    if not (key and equals):
        raise typer.BadParameter(f"{text!r} is not KEY=VALUE")
    with suppress(ValueError, RecursionError):
        value = json.loads(value)
    return int(key) if key.isdecimal() else key, value


def open_model(loading: Mapping[str, Any]) -> "Model":
    from gbnf.model import load

    return load(loading["model"], **{name: value for name, value in loading.items() if name != "model"})
