"""Reads text and JSON as people save them, and finds the grammars and schemas that ship with the package."""

import codecs
import io
import json
import re
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, NoReturn, TextIO

from gbnf import limits
from gbnf.errors import Error, GrammarError, SchemaError

SCHEMA_SUFFIXES = (".json", ".jsonc", ".yaml", ".yml")

_SHIPPED = {"grammar": ("grammars", ".gbnf"), "schema": ("schemas", ".json")}

_KEEP_BAD_BYTES = "gbnf.keep-bad-bytes"
_BAD_BYTE = re.compile("[\udc00-\udcff]")
_YAML_START = re.compile(r"(?:[ \t]*(?:#.*)?\n)*(?:---|%YAML|- |[ \t]*[\"']?[\w$-]+[\"']?:(?:\s|$))")
_JSON_START = re.compile(r"(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*(?:[{\[]|(?:true|false)\s*\Z)")
_LARK_LINE = re.compile(
    r"^[ \t]*(?:[?!]{0,2}start(?:\.\d+)?[ \t]*:(?![:=])|%(?:import|ignore|declare|llguidance)\b)",
    re.MULTILINE,
)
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
    with open_text(io.BytesIO(data), newline=None if plain_line_ends else "") as stream:
        text = stream.read()
    if bad := bad_byte(text, stream.encoding):
        line = text.count("\n", 0, bad.position) + 1
        raise _failure(error, f"{file}:{line}: {bad.finding}; if this is a text file, save it as UTF-8")
    return text.lstrip("\ufeff")


def open_text(file: BinaryIO, encoding: str | None = None, *, newline: str | None = None) -> TextIO:
    """The one place where users' bytes become text. `bad_byte` finds those that did not decode.

    The text is UTF-8, UTF-16 or UTF-32, told apart as for JSON. Without a byte-order mark, it is in
    `encoding` if one is given.
    """
    found = json.detect_encoding(file.read(4))
    file.seek(0)
    is_marked = found in ("utf-8-sig", "utf-16", "utf-32")
    chosen = found if is_marked or found.startswith(encoding or "") else encoding
    return io.TextIOWrapper(file, chosen, _KEEP_BAD_BYTES, newline)


class BadByte(NamedTuple):
    position: int
    finding: str
    byte: bytes


def bad_byte(text: str, encoding: str) -> BadByte | None:
    """The first byte that `open_text` could not decode in this text."""
    if not (bad := _BAD_BYTE.search(text)):
        return None
    byte = ord(bad[0]) - 0xDC00
    finding = f"byte 0x{byte:02X} is not valid {encoding.removesuffix('-sig').upper()}"
    return BadByte(bad.start(), finding, bytes([byte]))


def _keep_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    # Unlike "surrogateescape", this also takes the bytes below 128 that broken UTF-16 has.
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_KEEP_BAD_BYTES, _keep_bad_bytes)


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
    package = Path(__file__).resolve().parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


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
        where = f"line {problem.lineno}, column {problem.colno}"
        raise _failure(
            SchemaError, f"{name} is not valid JSON ({where}): {json_mistake(problem)}"
        ) from problem
    except RecursionError:
        raise _failure(SchemaError, f"{name} is nested too deeply to be read") from None
    except ValueError as problem:
        raise _failure(SchemaError, f"{name} is not valid JSON: {problem}") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no number {name}")


def json_mistake(problem: json.JSONDecodeError) -> str:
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
