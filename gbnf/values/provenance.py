"""Whether a value comes from the conversation or is invented, and whether a text may be shortened."""

import re
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate

import regex

from gbnf.values.dates import months
from gbnf.values.durations import duration_of, durations_in
from gbnf.values.numbers import FACTOR, IN_WORDS, readings
from gbnf.values.spelling import folded

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"(?V1)\d+|{_UNSPACED}|\p{{Hangul}}|[[\p{{L}}\p{{M}}]--{_UNSPACED}]+|\p{{So}}")
_NUMBER = re.compile(rf"(\d+(?:[.,'’]\d+)*|{IN_WORDS})((?:{FACTOR})*)")
_WORD_END = regex.compile(rf"(?r)(?<=\S)(?=\p{{P}}*(?:\s|$))|(?<={_UNSPACED}\p{{M}}*|[。、，])(?!\p{{M}})")
_ASKS_TO_WRITE = re.compile(
    r"(?im)(?:^|[.!?:] |please |you )(?:invent|make up|imagine|suggest|propose|come up with|think of"
    r"|summari[sz]e|sum \w* ?up|classify|(?:write|generate|pick|choose|name) (?:an?|one))\b"
    r"|\b(?:keyword|tag|slug)s? (?:for|of)\b"
)
_PHONE_DIGITS = 7  # So many last digits are the same, whatever prefix the model has put before them.


def is_taken(wanted: str, said: str) -> bool:
    """Whether the value stands in the conversation, in any spelling or notation."""
    text, words, bounds, numbers = _index(said)
    wanted = re.sub(r"^https?://|/$", "", folded(wanted))
    letters = "".join(_WORD.findall(wanted))
    if values := readings(wanted):
        if any(value.copy_abs() in numbers for value in values):
            return True
        if len(letters) < 5:  # 15 is not in "1.5", but a long number may be written in groups.
            return False
    if len(letters) > _PHONE_DIGITS and re.fullmatch(r"\+[\d ().-]+", wanted):
        return letters[-_PHONE_DIGITS:] in words
    places = re.finditer(f"(?={re.escape(letters)})", words) if letters and letters in words else ()
    if any(place.start() in bounds and place.start() + len(letters) in bounds for place in places):
        return True
    if re.match(r"pt?\d", wanted) and (duration := duration_of(wanted, said)):
        return any(duration == stated for _, stated in durations_in(said))
    return is_taken(wanted.replace("@", " at "), said) if "@" in wanted else _has_moment(wanted, text)


def has_number(text: str) -> bool:
    return _NUMBER.search(folded(text)) is not None


def is_subject(wanted: str, said: str) -> bool:
    """Whether the value only echoes what the model was asked to write about: "BAKERY", for "a bakery".

    Names, codes and numbers never do, and a request is only recognised in English.
    """
    words = re.sub("[-_]", " ", wanted.lower())
    is_common = words.replace(" ", "").isalpha() and (
        words in said or (" " in words and words.capitalize() in said)
    )
    return is_common and bool(_ASKS_TO_WRITE.search(said))


@lru_cache(maxsize=8)
def _index(said: str) -> tuple[str, str, set[int], set[Decimal]]:
    """The folded text, its words run together, the offsets between those words, and its numbers."""
    text = folded(said)
    words = _WORD.findall(text)
    numbers = set()
    for count, factor in set(_NUMBER.findall(text)):
        pieces = [count, count + factor] if readings(count) else re.findall(r"\d+", count)
        numbers |= {number for piece in pieces for number in readings(piece)}
    return text, "".join(words), {0, *accumulate(map(len, words))}, numbers


def _has_moment(wanted: str, text: str) -> bool:
    """Whether the text has the day and month of an ISO date, or else the hour and minute of a time."""
    if date := re.match(r"\d{4}-(\d\d)-(\d\d)", wanted):
        names = [name for name, number in months().items() if number == int(date[1])]
        month, day = f"(?:{'|'.join([f'0?{int(date[1])}', *names])})", f"0?{int(date[2])}(?:st|nd|rd|th|er)?"
        gap = r"(?:[-./, 月]{1,2}| (?:of|the|de) )"
        return bool(re.search(rf"(?<![a-z\d])(?:{month}{gap}{day}|{day}{gap}{month})(?![a-z\d])", text))
    if clock := re.match(r"(\d\d):(\d\d)", wanted):
        rest = f"[:.h]{clock[2]}" + (r"| ?(?:[ap]\.?m|o.clock)" if clock[2] == "00" else "")
        return bool(re.search(rf"(?<![\d:])0?(?:{int(clock[1])}|{int(clock[1]) % 12 or 12})(?:{rest})", text))
    return False


def is_prose(text: str) -> bool:
    """Whether this is running text, which may end early, and not a name, an address or a code."""
    if len(regex.findall(_UNSPACED, text)) * 2 > len(text):
        return len(text) > 20 or bool(regex.search(r"[。，、！？]|\p{Hiragana}{2}", text))
    words = text.split()
    small = [word for word in words if regex.fullmatch(r"\p{P}*[\p{Ll}\p{Lo}][\p{L}\p{M}\p{P}]*", word)]
    if len(words) < 8 and (text[:1].isdigit() or all(len(word) < 4 for word in small)):
        return False
    return len(words) >= 3 and len(small) >= 0.4 * len(words)


def whole_words(text: str, most: int) -> str:
    """The longest start of at most `most` characters that ends after a whole word. It may be empty."""
    if len(text) <= most:
        return text
    ends = (found.start() for found in _WORD_END.finditer(text[: most + 20]))
    end = next((end for end in ends if end <= most), 0)
    return regex.sub(r"(?r)[\s,;:、，\p{Pd}\p{Ps}]+$", "", text[:end])
