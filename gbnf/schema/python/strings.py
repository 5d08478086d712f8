"""Schemas for pydantic's constrained strings, and for the types that JSON writes as strings."""

import re
import zoneinfo
from collections.abc import Mapping
from typing import Any

import pydantic

from gbnf.errors import GrammarError
from gbnf.regular.dialects import DIALECT_KEYWORD, PARSERS
from gbnf.schema.parse.reader import CHECKED_LATER, UNENFORCED
from gbnf.schema.python import network
from gbnf.schema.python.bounds import FRACTION, NATURAL, any_of
from gbnf.schema.python.keywords import Schema, both, spelled_out

_INLINE_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_VISIBLE = r"[^\s\x85]"
_REAL = f"{NATURAL}{FRACTION}(?:[eE][-+]?[0-9]{{1,2}})?"
_UNITS = any_of(pydantic.ByteSize.byte_sizes)


def _base64(extra: str) -> str:
    digit = f"[A-Za-z0-9{extra}]"
    return f"(?:{digit}{{4}})*(?:{digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?"


_PATTERNS = {  # By the name of the format.
    "base64": _base64("+/"),
    "base64url": _base64("_-"),
    "byte-size": f"{NATURAL}{FRACTION} ?(?i:{_UNITS})?",
    "card-number": "[0-9]{12,19}",
    "complex": f"-?{_REAL}(?:j|[-+]{_REAL}j)?",
    "email": network.EMAIL,
    "fraction": f"-?{NATURAL}(?:/[1-9][0-9]*|{FRACTION})",
    "hex": "(?:[0-9A-Fa-f]{2})*",
    "import-path": r"[A-Za-z_]\w*(?:[.:][A-Za-z_]\w*)*",
    "ipv4interface": network.IPV4_INTERFACE,
    "ipv4network": network.IPV4_NETWORK,
    "ipv6interface": network.IPV6_INTERFACE,
    "ipv6network": network.IPV6_INTERFACE,
    "ipvanyinterface": f"{network.IPV4_INTERFACE}|{network.IPV6_INTERFACE}",
    "ipvanynetwork": f"{network.IPV4_NETWORK}|{network.IPV6_INTERFACE}",
    "name-email": network.NAME_EMAIL,
}
# Types for which pydantic's schema has no format, by the name of their validator.
_FORMATS = {"PaymentCardNumber.validate": "card-number", "import_string": "import-path"}
_HOST_BITS = {UNENFORCED: "the bits after the prefix of an IPv6 network must be zero"}
_ON_DISK = {CHECKED_LATER: "whether a path exists depends on the disk"}
_GAPS = {  # By the name of the format or of the validator.
    "card-number": {UNENFORCED: "a card's number has a check digit"},
    "import-path": {UNENFORCED: "the name must be one that Python can import"},
    "ipv6network": _HOST_BITS,
    "ipvanynetwork": _HOST_BITS,
    "EncodedStr.decode_str": {UNENFORCED: "the decoded bytes must be UTF-8"},
    **{f"PathType.validate_{kind}": _ON_DISK for kind in ("file", "directory", "new", "socket")},
}


def of_format(name: str) -> Schema:
    pattern = _PATTERNS.get(name) or "|".join(map(re.escape, sorted(zoneinfo.available_timezones())))
    return spelled_out(name, f"^(?:{pattern})$") | _GAPS.get(name, {})


def of_validator(schema: Schema, validator: Any) -> Schema:
    """What one of pydantic's own validators demands of the string that this schema describes."""
    module, name = getattr(validator, "__module__", None) or "", getattr(validator, "__qualname__", "")
    if module.startswith(("pydantic_extra_types", "pydantic.color")):
        return schema | {CHECKED_LATER: f"a grammar does not hold the checks of {name.partition('.')[0]}"}
    if not module.startswith("pydantic."):
        return schema
    if name == "ByteSize._validate":
        return schema | {"anyOf": [of_format("byte-size"), {"type": "integer", "minimum": 0}]}
    kind = _FORMATS.get(name, schema.get("format"))
    if kind == "ipvanyaddress":
        return schema | {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]}
    if kind in _PATTERNS or kind == "zoneinfo":
        schema = {key: value for key, value in schema.items() if key != "format"} | of_format(kind)
    return schema | _GAPS.get(name, {})


def constrained(schema: Schema, core_schema: Mapping[str, Any], config: Mapping[str, Any]) -> Schema:
    """The schema of a `str`, with the constraints that pydantic leaves out or writes in another dialect."""

    def setting(name: str) -> Any:
        return core_schema.get(name, config.get(name, config.get(f"str_{name}")))

    if (pattern := core_schema.get("pattern")) is not None:
        schema = schema | _pattern(pattern, setting("regex_engine"))
    also = [r"^[\x00-\x7f]*$"] if setting("ascii_only") else []
    if setting("strip_whitespace") and (shortest := setting("min_length")):  # Counted after stripping.
        also.append(f"^{_VISIBLE}" if shortest == 1 else rf"^{_VISIBLE}[\s\S]*{_VISIBLE}$")
    return both(schema, {"allOf": [{"pattern": pattern} for pattern in also]}) if also else schema


def _pattern(pattern: str | re.Pattern[str], engine: str | None) -> Schema:
    """Pydantic gives a compiled pattern to Python's `re`, and by default a plain one to Rust's `regex`."""
    dialect = "python" if isinstance(pattern, re.Pattern) or engine == "python-re" else "rust"
    if isinstance(pattern, re.Pattern):
        flags = "".join(letter for letter, flag in _INLINE_FLAGS.items() if pattern.flags & flag)
        pattern = f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
    try:
        is_standard = PARSERS[dialect](pattern).expression == PARSERS["ecma"](pattern).expression
    except GrammarError:
        is_standard = False
    return {"pattern": pattern} if is_standard else {"pattern": pattern, DIALECT_KEYWORD: dialect}
