"""Reads text and JSON as people save them, and finds the grammars and schemas that ship with the package."""

import io
import json
import re
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, TextIO

from gbnf import limits
from gbnf.errors import Error, GrammarError, SchemaError

SCHEMA_SUFFIXES = (".json", ".jsonc", ".yaml", ".yml")

_SHIPPED = {"grammar": "grammars/*.gbnf", "schema": "schemas/*.json"}

_YAML_START = re.compile(r"(?:[ \t]*(?:#.*)?\n)*(?:---|%YAML|- |[ \t]*[\"']?[\w$-]+[\"']?:(?:\s|$))")
_JSON_START = re.compile(r"(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*(?:[{\[]|(?:true|false)\s*\Z)")
_LARK_LINE = re.compile(
    r"^[ \t]*(?:[?!]{0,2}start(?:\.\d+)?[ \t]*:(?![:=])|%(?:import|ignore|declare|llguidance)\b)",
    re.MULTILINE,
)
_GBNF_RULE = re.compile(r"^[ \t]*[\w-]+[ \t]*::=|^root[ \t]*:", re.MULTILINE)
# What the text starts with where JSON's parser stops, and the mistake that this shows.
_JSON_MISTAKES = {
    r"//|/\*|#": "JSON allows no comments; remove this one",
    r"```": "it is inside a Markdown code fence; remove the ``` lines",
    r",\s*[]}]": "JSON allows no trailing comma; remove the comma before the closing bracket",
    r"'": "JSON strings take double quotes, not single quotes",
    r"[“”‘’„]": 'JSON strings take straight double quotes ("), not curly quotes',
    r"True|False|None": "this is Python's spelling; JSON has true, false and null",
    r"\s*\Z": "it ends before its brackets are closed",
}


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
        name = path if str(path).isprintable() and len(str(path)) < 300 else repr(str(path)[:60] + "...")
        raise _failure(error, f"cannot read {name}: {reason}") from None


def decode_text(
    data: bytes, *, file: str, error: type[Error] = GrammarError, plain_line_ends: bool = True
) -> str:
    """What `read_text` gives for a file that holds `data`."""
    if len(data) > limits.FILE_BYTES:
        raise _failure(error, f"{file} is larger than the limit of {limits.FILE_BYTES >> 20} MB")
    try:
        return open_text(io.BytesIO(data), newline=None if plain_line_ends else "").read().lstrip("\ufeff")
    except UnicodeDecodeError as bad:
        line = bad.object.count(b"\n", 0, bad.start) + 1
        finding = f"byte 0x{bad.object[bad.start]:02X} is not valid {bad.encoding.upper()}"
        raise _failure(error, f"{file}:{line}: {finding}; if this is a text file, save it as UTF-8") from None


def open_text(file: BinaryIO, encoding: str | None = None, **options: Any) -> TextIO:
    """Where users' bytes become text: UTF-8, 16 or 32 as for JSON, or `encoding` if they have no mark."""
    found = json.detect_encoding(file.read(4))
    file.seek(0)
    is_unicode = found in ("utf-8-sig", "utf-16", "utf-32") or found.startswith(encoding or "")
    return io.TextIOWrapper(file, found if is_unicode else encoding, **options)


def _failure(kind: type[Error], message: str) -> Error:
    """An error about a whole file, so without the JSON pointer that a SchemaError starts with."""
    error = kind(message)
    error.args = (message,)
    return error


def shipped_names(kind: str) -> list[str]:
    """The names of the ready-made files of one kind, "grammar" or "schema"."""
    return sorted(path.stem for path in _shipped(kind))


def shipped_path(name: str, kind: str | None = None) -> Path | None:
    """The ready-made grammar or schema of that name, which may end in its suffix."""
    paths = (path for each in ([kind] if kind else _SHIPPED) for path in _shipped(each))
    return next((path for path in paths if name in (path.stem, path.name)), None)


def _shipped(kind: str) -> list[Path]:
    """They lie in the package once it is installed, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return [*package.glob(_SHIPPED[kind])] or [*package.parent.glob(_SHIPPED[kind])]


def looks_like_lark(text: str) -> bool:
    start = text[:1_000_000]
    return bool(_LARK_LINE.search(start)) and not re.search(r"(?m)^[ \t]*[\w-]+[ \t]*::=", start)


def looks_like_schema(text: str) -> bool:
    """For a text without a telling name: whether it was meant as a schema, even in YAML, or as GBNF."""
    start = text[:65_536]
    return bool(_JSON_START.match(start) or (_YAML_START.match(start) and not _GBNF_RULE.search(start)))


def is_yaml(text: str, file: str | None) -> bool:
    """By the file's suffix or, if that tells nothing, by how the text starts."""
    suffix = Path(file or "").suffix.lower()
    return suffix in (".yaml", ".yml") or (suffix not in SCHEMA_SUFFIXES and bool(_YAML_START.match(text)))


def parse_document(text: str, *, file: str | None) -> Any:
    """The value of a file of JSON or YAML. Raises SchemaError."""
    if not is_yaml(text, file):
        return parse_json(text, file=file)
    from gbnf.support.yaml_values import parse_yaml

    try:
        return parse_yaml(text)
    except ValueError as problem:
        causes = {"```": "; remove the ``` lines", "\xa0": "; it holds U+00A0, which is no space to YAML"}
        cause = next((causes[mark] for mark in causes if re.search(f"(?m)(^|:){mark}", text)), "")
        raise _failure(SchemaError, f"{file} is not valid YAML: {problem}{cause}") from None


def parse_json(text: str, *, file: str | None = None) -> Any:
    """The JSON value, or a SchemaError that names what keeps the text from being JSON."""
    name = file or "the text"
    text = text.lstrip("\ufeff")
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except json.JSONDecodeError as problem:
        where, mistake = f"line {problem.lineno}, column {problem.colno}", json_mistake(problem)
        raise _failure(SchemaError, f"{name} is not valid JSON ({where}): {mistake}") from problem
    except RecursionError:
        raise _failure(SchemaError, f"{name} is nested too deeply to be read") from None
    except ValueError as problem:
        raise _failure(SchemaError, f"{name} is not valid JSON: {problem}") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no number {name}")


def json_mistake(problem: json.JSONDecodeError) -> str:
    """In words, why a text is not JSON."""
    text, before, rest = problem.doc, problem.doc[: problem.pos].rstrip(), problem.doc[problem.pos :]
    if not text.strip():
        return "it is empty"
    if not text.lstrip().startswith(("{", "[")):
        if _GBNF_RULE.search(text):
            return "it looks like GBNF, so give it as a grammar"
        if _YAML_START.match(text):
            return "it looks like YAML; load it from a file whose name ends in .yaml"
        if re.fullmatch(r"[^\n]+\.json", text.strip()):
            return "it looks like the path of a file; load files with Grammar.from_file"
    if before.endswith(",") and rest.startswith(("]", "}")):  # Before Python 3.13, it stops at the bracket.
        rest = "," + rest
    for start, mistake in _JSON_MISTAKES.items():
        if re.match(start, rest):
            return mistake
    if rest[0].isspace() and rest[0] not in " \t\r\n":
        return f"U+{ord(rest[0]):04X} looks like a space but is none; replace it with one"
    if problem.msg.startswith("Invalid \\escape"):
        return "this is no JSON escape; write a backslash as \\\\"
    return problem.msg[0].lower() + problem.msg[1:].removesuffix(" at").removesuffix(" starting")
