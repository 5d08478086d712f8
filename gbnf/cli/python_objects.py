"""Finds the Python object that `module:Name` or `file.py:Name` names."""

import importlib
import importlib.util
import os
import re
import sys
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

_REFERENCE = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<name>[^\W\d][\w.]*)")


def is_reference(argument: str) -> bool:
    return _REFERENCE.fullmatch(argument) is not None and not os.path.exists(argument)


def find(reference: str) -> Any:
    module_name, name = reference.rsplit(":", 1)
    module = module_named(module_name)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        where = getattr(module, "__file__", "built in")
        raise ValueError(f"{module.__name__} ({where}) has no {name}") from None


def module_named(module_name: str) -> ModuleType:
    """Imports the module or file, from the current folder if it is there."""
    folder = Path.cwd()
    file = Path(module_name).resolve() if module_name.endswith(".py") else None
    if file:
        if not file.is_file():
            raise ValueError(f"no such file: {module_name}")
        folder, module_name = file.parent, file.stem
    sys.path.insert(0, str(folder))
    try:
        # What the module prints must not end up in the grammar.
        with redirect_stdout(sys.stderr):
            return _import_file(file) if file else importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot import {module_name}: {type(error).__name__}: {error}") from None


def _import_file(file: Path) -> ModuleType:
    """By its own name, so that other processes can find its classes, unless another module has that name."""
    name = file.stem
    while (loaded := sys.modules.get(name)) and getattr(loaded, "__file__", None) != str(file):
        name += "_"
    if loaded:
        return loaded
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
