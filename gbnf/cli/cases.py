"""Reads the file of texts that `gbnf test` tries."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from gbnf.support import files

_FORMS = 'write "+ text" for a text that must match and "- text" for one that must not, or use JSON'
_KEYS = {"accept": True, "reject": False}


class Case(NamedTuple):
    """`place` says where in its file it stands."""

    text: str
    must_match: bool
    place: str


def read_cases(text: str, file: str) -> list[Case]:
    """Raises ValueError for a file that is malformed or holds no case."""
    is_json = text.lstrip().startswith(("{", "["))
    cases = list(_json_cases(text, file) if is_json else _line_cases(text, file))
    if not cases:
        raise ValueError(f"{file} holds no case; {_FORMS}")
    return cases


def _line_cases(text: str, file: str) -> Iterator[Case]:
    for number, line in enumerate(text.split("\n"), 1):
        place = f"{file}:{number}"
        if not line.strip() or line.startswith("#"):
            continue
        if line[0] not in "+-" or line[1:2] not in ("", " ", '"'):
            raise ValueError(f"{place}: this line is no case; {_FORMS}")
        is_quoted = line[1:2] == '"'
        yield Case(files.parse_json(line[1:], file=place) if is_quoted else line[2:], line[0] == "+", place)


def _json_cases(text: str, file: str) -> Iterator[Case]:
    whole = files.parse_json(text, file=file)
    members = whole.items() if isinstance(whole, dict) else ()
    lists = {key: values for key, values in members if isinstance(values, list)}
    if not lists or lists.keys() != whole.keys() & _KEYS:
        raise ValueError(f'{file}: cases in JSON are written {{"accept": [...], "reject": [...]}}')
    for key, values in lists.items():
        for index, value in enumerate(values):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield Case(text, _KEYS[key], f"{file}#/{key}/{index}")
