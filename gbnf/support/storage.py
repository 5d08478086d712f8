"""The folder for what is slow to make and can be made again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("GBNF_CACHE"):
        return Path(os.path.expanduser(chosen)).absolute()
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "gbnf").absolute()
