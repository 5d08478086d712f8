"""Patterns for URLs, email addresses and IP networks, as pydantic reads them."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from gbnf.schema.parse import formats
from gbnf.schema.python.bounds import NATURAL, any_of, numerals


def _up_to(most: int) -> str:
    return f"(?={NATURAL}(?![0-9.])){numerals('<=', Decimal(most))}"


def _in_any_case(word: str) -> str:
    return "".join(f"[{c}{c.upper()}]" if c.isalpha() else re.escape(c) for c in word)


# Letters that a host name may have in any order: Latin, Greek, Cyrillic, kana, Han and Hangul. Other scripts
# have rules of order or joining, so their names must be written as xn--.
_LETTER = r"A-Za-zÀ-ÖØ-öø-ıĴ-ľŁ-ňŊ-žΑ-ΡΣ-Ωά-ώЀ-џぁ-ゖァ-ヺー一-龥가-힣"
_IPV4, _IPV6 = (f"(?:{formats.PATTERNS[name]})" for name in ("ipv4", "ipv6"))
_LABEL = f"[0-9_{_LETTER}]+(?:-+[0-9_{_LETTER}]+)*"
# A last label that is a number would be read as part of an IP address.
_HOST = rf"(?:(?:{_LABEL}\.)*(?![0-9]+(?:[:/?#,.]|$)|0[xX]){_LABEL}\.?|{_IPV4}|\[{_IPV6}\])"
_PORT = f"(?::{_up_to(65_535)})?"
_USER = "(?:[-A-Za-z0-9._~!$&'()*+;=:%]+@)?"
_TEXT = r'[^\x00-\x20\x7f-\x9f\s"]*'
_WEB_SCHEMES = ("http", "https", "ws", "wss", "ftp")  # These always have a host.


def url(core_schema: Mapping[str, Any]) -> str:
    allowed = core_schema.get("allowed_schemes")

    def schemes(*, but: tuple[str, ...]) -> str:
        if allowed:
            return any_of(_in_any_case(scheme) for scheme in allowed if scheme not in but)
        return f"(?!{any_of(map(_in_any_case, but))}:)[A-Za-z][-+.A-Za-z0-9]*"

    server = _HOST + _PORT
    has_many = core_schema["type"] == "multi-host-url"
    servers = f"{server}(?:,{server})*" if has_many else server
    forms = [f"{schemes(but=('file',))}://{_USER}{servers}(?:[/?#]{_TEXT})?"]
    if not (has_many or core_schema.get("host_required")):
        forms.append(f"{schemes(but=('file', *_WEB_SCHEMES))}:(?:///|(?!//)){_TEXT}")
        if not allowed or "file" in allowed:
            forms.append(f"{_in_any_case('file')}://{_HOST}?/{_TEXT}")
    return any_of(forms)


_ATOM = f"[-0-9!#$%&'*+/=?^_`{{|}}~{_LETTER}]+"
# A label has at most 63 bytes, of which a letter outside ASCII takes several.
_DOMAIN_LABEL = (
    f"(?!-|(?!xn)[^.][^.]--)(?:[-0-9A-Za-z]{{0,62}}[0-9A-Za-z]|[-0-9{_LETTER}]{{0,23}}[0-9{_LETTER}])"
)
_RESERVED = any_of(map(_in_any_case, ("arpa", "invalid", "local", "localhost", "onion", "test")))
EMAIL = (
    rf"{_ATOM}(?:\.{_ATOM})*@(?:{_DOMAIN_LABEL}\.)+"
    rf"(?!{_RESERVED}(?:>|$)){_DOMAIN_LABEL}(?<![0-9])"
)
NAME_EMAIL = f'{EMAIL}|(?:{_ATOM}(?: {_ATOM})*|"[^"\\x00-\\x1f]+") <{EMAIL}>'


def _ipv4_networks() -> str:
    """The bits after the prefix are zero."""
    forms = [r"0\.0\.0\.0/0"]
    for bits in range(1, 33):
        whole, kept = divmod(bits - 1, 8)
        octet = "[0-9]+" if kept == 7 else any_of(map(str, range(0, 256, 128 >> kept)))
        forms.append(r"\.".join(["[0-9]+"] * whole + [octet] + ["0"] * (3 - whole)) + f"/{bits}")
    return f"(?={_IPV4}(?:/|$))(?:[0-9.]+|{'|'.join(forms)})"


IPV4_INTERFACE = f"{_IPV4}(?:/{_up_to(32)})?"
IPV6_INTERFACE = f"{_IPV6}(?:/{_up_to(128)})?"
IPV4_NETWORK = _ipv4_networks()
