"""The specification's formats, as regular expressions written from their RFCs."""

from collections.abc import Callable
from functools import lru_cache

from gbnf.errors import GrammarError
from gbnf.regular import charsets
from gbnf.regular.parser import Irregular, parse
from gbnf.regular.regex import Regex

_HEX = "[0-9A-Fa-f]"

# RFC 3339, without the year 0000 and leap seconds, which Python's own types refuse.
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_MONTH_DAY = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_DATE = rf"(?!0000)(?:\d{{4}}-(?:{_MONTH_DAY})|(?:\d\d{_FOURTH}|{_FOURTH}00)-02-29)"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(?:\.\d{{1,12}})?(?:[Zz]|[+-]{_CLOCK})"
_N = r"\d{1,12}"
_HOURS = f"T(?:{_N}H(?:{_N}M(?:{_N}S)?)?|{_N}M(?:{_N}S)?|{_N}S)"
_DURATION = f"P(?:(?:{_N}Y(?:{_N}M(?:{_N}D)?)?|{_N}M(?:{_N}D)?|{_N}D)(?:{_HOURS})?|{_HOURS}|{_N}W)"

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"


def _ipv6() -> str:
    group = f"{_HEX}{{1,4}}"
    last_two = f"(?:{group}:{group}|{_IPV4})"
    forms = [f"(?:{group}:){{6}}{last_two}"]
    for after in range(8):
        head = f"(?:(?:{group}:){{0,{6 - after}}}{group})?" if after < 7 else ""
        tail = f"(?:{group}:){{{after - 2}}}{last_two}" if after >= 2 else group * after
        forms.append(f"{head}::{tail}")
    return f"(?:{'|'.join(forms)})"


def _email(extra: str, letter: str) -> str:
    atom = rf"[A-Za-z0-9!#$%&'*+/=?^_`{{|}}~{extra}-]+"
    quoted = rf'"(?:[ !#-\[\]-~{extra}]|\\[ -~])*"'
    label = f"[0-9{letter}](?:[0-9{letter}-]*[0-9{letter}])?"
    return rf"(?:{atom}(?:\.{atom})*|{quoted})@(?:{label}(?:\.{label})*|\[{_IPV4}\]|\[IPv6:{_ipv6()}\])"


def _uri(extra: str, private: str, *, relative: bool) -> str:
    """RFC 3986, or with `extra` and `private` characters RFC 3987."""

    def character(more: str) -> str:
        return f"(?:[A-Za-z0-9._~!$&'()*+,;={extra}{more}-]|%{_HEX}{_HEX})"

    future = rf"v{_HEX}+\.[A-Za-z0-9._~!$&'()*+,;=:-]+"
    authority = rf"(?:{character(':')}*@)?(?:\[(?:{_ipv6()}|{future})\]|{character('')}*)(?::\d*)?"
    segments = f"(?:/{character(':@')}*)*"
    rooted = f"//{authority}{segments}|/(?:{character(':@')}+{segments})?"
    start = f"[A-Za-z][A-Za-z0-9+.-]*:(?:{rooted}|{character(':@')}+{segments})?"
    if relative:
        start = f"(?:{start}|{rooted}|{character('@')}+{segments})?"
    return rf"{start}(?:\?{character(':@/?' + private)}*)?(?:#{character(':@/?')}*)?"


_UCS = r"\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\u{e1000}-\u{efffd}" + "".join(
    rf"\u{{{plane:x}0000}}-\u{{{plane:x}fffd}}" for plane in range(1, 14)
)
_PRIVATE = r"\ue000-\uf8ff\u{f0000}-\u{ffffd}\u{100000}-\u{10fffd}"
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_POINTER = "(?:/(?:[^/~]|~[01])*)*"
_VARIABLE = rf"(?:\w|%{_HEX}{_HEX})(?:\.?(?:\w|%{_HEX}{_HEX}))*(?::[1-9]\d{{0,3}}|\*)?"
_TEMPLATE_TEXT = rf"[!#$&(-;=?-\[\]_a-z~{_UCS}{_PRIVATE}]|%{_HEX}{_HEX}"

PATTERNS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[Tt]{_TIME}",
    "duration": _DURATION,
    "email": _email("", "A-Za-z"),
    "idn-email": _email(_UCS, r"\p{L}\p{M}"),
    "hostname": rf"{_LABEL}(?:\.{_LABEL})*",
    "ipv4": _IPV4,
    "ipv6": _ipv6(),
    "uri": _uri("", "", relative=False),
    "uri-reference": _uri("", "", relative=True),
    "iri": _uri(_UCS, _PRIVATE, relative=False),
    "iri-reference": _uri(_UCS, _PRIVATE, relative=True),
    "uri-template": rf"(?:{_TEMPLATE_TEXT}|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*",
    "uuid": f"{_HEX}{{8}}-{_HEX}{{4}}-{_HEX}{{4}}-{_HEX}{{4}}-{_HEX}{{12}}",
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(?:0|[1-9]\d*)(?:#|{_POINTER})",
}
LONGEST = {"hostname": 253}


def _is_regex(text: str) -> bool:
    try:
        parse(text)
    except (GrammarError, RecursionError):
        return False
    return True


def _is_idn_hostname(text: str) -> bool:
    try:
        return conforms("hostname", text.encode("idna").decode())
    except UnicodeError:
        return False


_IRREGULAR: dict[str, tuple[str, Callable[[str], bool]]] = {
    "regex": (r"[\s\S]*", _is_regex),
    "idn-hostname": (r"[A-Za-z0-9.\xa0-\u{10ffff}-]+", _is_idn_hostname),
}
NAMES = (*PATTERNS, *_IRREGULAR)


class _Checked(Regex):
    """A format that its pattern only narrows down, and that a function decides."""

    def __init__(self, name: str) -> None:
        pattern, self._check = _IRREGULAR[name]
        super().__init__(pattern, search=False, name=name)
        self.irregular = Irregular(f"the format {name}", 0)

    def matches(self, text: str) -> bool:
        return super().matches(text) and self._check(text)


@lru_cache(maxsize=len(NAMES))
def regex_of(name: str) -> Regex:
    if name in _IRREGULAR:
        return _Checked(name)
    regex = Regex(PATTERNS[name], search=False, name=name)
    regex.early = charsets.of("[")  # An IP address in brackets.
    return regex


def conforms(name: str, text: str) -> bool:
    """A format that the specification does not define is an annotation, which every text fits."""
    return name not in NAMES or (len(text) <= LONGEST.get(name, len(text)) and regex_of(name).matches(text))
