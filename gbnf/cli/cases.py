"""Reads the file of texts that `gbnf test` tries."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from gbnf.errors import SchemaError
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
    """One object, a list of them, or one on each line."""
    try:
        whole = files.parse_json(text, file=file)
        groups = (
            {f"{file}#/{i}": each for i, each in enumerate(whole)}
            if isinstance(whole, list)
            else {f"{file}#": whole}
        )
    except SchemaError as error:
        if getattr(error.__cause__, "msg", "") != "Extra data":
            raise
        lines = {f"{file}:{number}": line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
        groups = {f"{place}#": files.parse_json(line, file=place) for place, line in lines.items()}
    for place, group in groups.items():
        yield from _group_cases(group, place)


def _group_cases(group: Any, place: str) -> Iterator[Case]:
    lists = (
        {key for key, value in group.items() if isinstance(value, list)} if isinstance(group, dict) else None
    )
    if not lists or lists != group.keys() & _KEYS:
        raise ValueError(
            f'{place.rstrip("#")}: cases in JSON are written {{"accept": [...], "reject": [...]}}'
        )
    for key in (key for key in group if key in lists):
        for index, value in enumerate(group[key]):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield Case(text, _KEYS[key], f"{place}/{key}/{index}")
