"""Reads grammars and schemas as people save them, and finds the ones that ship with the package."""

import codecs
import json
import re
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from gbnf import limits
from gbnf.errors import Error, GrammarError, SchemaError
from gbnf.recursion import deep

SCHEMA_SUFFIXES = (".json", ".jsonc", ".yaml", ".yml")  # The last three get an error that names the cause.

_SHIPPED = {"grammar": ("grammars", ".gbnf"), "schema": ("schemas", ".json")}

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_YAML_START = re.compile(r"(?:[ \t]*(?:#.*)?\n)*(?:---|%YAML|- |[ \t]*[\"']?[\w$-]+[\"']?:(?:\s|$))")
_JSON_START = re.compile(r"(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*(?:[{\[]|(?:true|false)\s*\Z)")
_GBNF_RULE = re.compile(r"^[ \t]*[\w-]+[ \t]*::=|^root[ \t]*:", re.MULTILINE)


def read_text(path: str | PathLike[str], *, error: type[Error] | None = None) -> str:
    """The file's text, without a byte-order mark and with plain line ends.

    A failure raises `error`: by default SchemaError for a .json file, and else GrammarError.
    """
    error = error or (SchemaError if Path(path).suffix.lower() in SCHEMA_SUFFIXES else GrammarError)
    return decode_text(read_bytes(path, error=error), file=str(path), error=error)


def read_bytes(path: str | PathLike[str], *, error: type[Error] = GrammarError) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as problem:
        reason = getattr(problem, "strerror", None) or problem
        raise _failure(error, f"cannot read {_abridged(str(path))}: {reason}") from None


def decode_text(
    data: bytes, *, file: str, error: type[Error] = GrammarError, plain_line_ends: bool = True
) -> str:
    """What `read_text` gives for a file that holds `data`."""
    if len(data) > limits.FILE_BYTES:
        raise _failure(error, f"{file} is larger than the limit of {limits.FILE_BYTES >> 20} MB")
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as problem:
        line = data[: problem.start].decode(encoding, "replace").count("\n") + 1
        raise _failure(
            error,
            f"{file}:{line}: byte 0x{data[problem.start]:02X} is not valid {encoding.upper()}; "
            "if this is a text file, save it as UTF-8",
        ) from None
    text = text.lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if plain_line_ends else text


def marked_encoding(data: bytes) -> str | None:
    """The encoding that a byte-order mark names. Decoding as UTF-8 leaves the mark in the text."""
    return next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)


def _encoding_of(data: bytes) -> str:
    if marked := marked_encoding(data):
        return marked
    if len(data) >= 2 and len(data) % 2 == 0 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"


def _abridged(path: str) -> str:
    return path if path.isprintable() and len(path) < 300 else repr(path[:60] + "...")


def _failure(kind: type[Error], message: str) -> Error:
    """An error about a whole file, so without the JSON pointer that a SchemaError starts with."""
    error = kind(message)
    error.args = (message,)
    return error


def shipped_names(kind: str) -> list[str]:
    """The names of the ready-made files of one kind, "grammar" or "schema"."""
    folder, suffix = _SHIPPED[kind]
    return sorted(path.stem for path in _shipped_folder(folder).glob(f"*{suffix}"))


def shipped_path(name: str, kind: str | None = None) -> Path | None:
    """The ready-made grammar or schema of that name, which may end in its suffix."""
    for candidate in [kind] if kind else _SHIPPED:
        folder, suffix = _SHIPPED[candidate]
        stem = name.removesuffix(suffix)
        if stem in shipped_names(candidate):
            return _shipped_folder(folder) / (stem + suffix)
    return None


def _shipped_folder(folder: str) -> Path:
    package = Path(__file__).resolve().parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def looks_like_schema(text: str) -> bool:
    """For a text without a telling name: whether it was meant as a schema, even in YAML, or as GBNF."""
    start = text[:65_536]
    return bool(_JSON_START.match(start) or (_YAML_START.match(start) and not _GBNF_RULE.search(start)))


def parse_json(text: str, *, file: str | None = None) -> Any:
    """The JSON value, or a SchemaError that names what keeps the text from being JSON."""
    name = file or "the text"
    text = text.lstrip("\ufeff")
    try:
        return deep(json.loads, text, parse_constant=_refuse_constant)
    except json.JSONDecodeError as problem:
        where = f"line {problem.lineno}, column {problem.colno}"
        raise _failure(SchemaError, f"{name} is not valid JSON ({where}): {_cause(problem)}") from problem
    except RecursionError:
        raise _failure(SchemaError, f"{name} is nested too deeply to be read") from None
    except ValueError as problem:
        raise _failure(SchemaError, f"{name} is not valid JSON: {problem}") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no number {name}")


def _cause(problem: json.JSONDecodeError) -> str:
    text, before, rest = problem.doc, problem.doc[: problem.pos].rstrip(), problem.doc[problem.pos :]
    if not text.strip():
        return "it is empty"
    if not text.lstrip().startswith(("{", "[")):
        if _GBNF_RULE.search(text):
            return "it looks like GBNF, so give it as a grammar"
        if _YAML_START.match(text):
            return "it looks like YAML; convert it to JSON first"
        if re.fullmatch(r"[^\n]+\.json", text.strip()):
            return "it looks like the path of a file; load files with Grammar.from_file"
    if rest.startswith(("//", "/*", "#")):
        return "JSON allows no comments; remove this one"
    if rest.startswith("```"):
        return "it is inside a Markdown code fence; remove the ``` lines"
    if re.match(r",\s*[]}]", rest) or (before.endswith(",") and rest.startswith(("]", "}"))):
        return "JSON allows no trailing comma; remove the comma before the closing bracket"
    if rest.startswith("'"):
        return "JSON strings take double quotes, not single quotes"
    if rest.startswith(("“", "”", "‘", "’", "„")):
        return 'JSON strings take straight double quotes ("), not curly quotes'
    if rest.startswith(("True", "False", "None")):
        return "this is Python's spelling; JSON has true, false and null"
    if not rest.strip():
        return "it ends before its brackets are closed"
    if rest[0].isspace() and rest[0] not in " \t\r\n":
        return f"U+{ord(rest[0]):04X} looks like a space but is none; replace it with one"
    if problem.msg.startswith("Invalid \\escape"):
        return "this is no JSON escape; write a backslash as \\\\"
    return problem.msg[0].lower() + problem.msg[1:].removesuffix(" at").removesuffix(" starting")
