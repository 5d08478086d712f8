"""Finds the Python type or function that `module:Name` or `file.py:Name` names."""

import importlib
import inspect
import os
import re
import sys
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any

_REFERENCE = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<name>[^\W\d][\w.]*)")


def is_reference(argument: str) -> bool:
    return _REFERENCE.fullmatch(argument) is not None and not os.path.exists(argument)


def schema_of(reference: str) -> Any:
    from gbnf.schema.python.functions import function_schema
    from gbnf.schema.python.types import type_schema

    found = _find(*reference.rsplit(":", 1))
    if isinstance(found, dict):
        return found
    return (function_schema(found) if inspect.isroutine(found) else type_schema(found)).schema


def _find(module_name: str, name: str) -> Any:
    folder = Path.cwd()
    if module_name.endswith(".py"):
        folder, module_name = Path(module_name).resolve().parent, Path(module_name).stem
    sys.path.insert(0, str(folder))
    try:
        # What the module prints must not end up in the grammar.
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot import {module_name}: {type(error).__name__}: {error}") from None
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ValueError(f"{module_name} ({getattr(module, '__file__', 'built in')}) has no {name}") from None
