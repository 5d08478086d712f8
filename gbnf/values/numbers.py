"""Reads numbers as people write them: "$1,200.50", "1.200,50", "1.5k", "twenty-one"."""

import re
from decimal import MAX_PREC, Context, Decimal

import regex

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} sixteen seventeen eighteen nineteen".split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_FACTORS = {"dozen": 12, "hundred": 100, "thousand": 10**3, "k": 10**3, "lakh": 10**5, "crore": 10**7}
_FACTORS |= {"million": 10**6, "mn": 10**6, "billion": 10**9, "bn": 10**9, "trillion": 10**12}

IN_WORDS = rf"\b(?:(?:{_TENS.replace(' ', '|')})[- ](?:{'|'.join(list(_WORDS)[1:10])})|{'|'.join(_WORDS)})\b"
FACTOR = rf" ?(?:{'|'.join(_FACTORS)})\b"
_CURRENCY = r"(?: ?(?-i:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR) ?)"
_AMOUNT = regex.compile(
    rf"(?i)(?P<sign>[-+]?){_CURRENCY}?(?P<sign>[-+]?)(?P<count>[.,]?\d(?:[\d.,'’_ ]*\d)?|{IN_WORDS})\.?"
    rf"(?P<exponent>e[-+]?\d\d?)?(?P<factor>{FACTOR})*{_CURRENCY}?"
)
_EXACT = Context(prec=MAX_PREC)
_LONGEST = 400


def readings(text: str) -> list[Decimal]:
    """Each number that a plain text can mean. "1,200" has two, of which the English one comes first."""
    found = _AMOUNT.fullmatch(text) if len(text) <= _LONGEST else None
    if not found or len(sign := "".join(found.captures("sign"))) > 1:
        return []
    numbers = [Decimal(sign + numeral + (found["exponent"] or "")) for numeral in _numerals(found["count"])]
    for factor in found.captures("factor"):
        numbers = [_EXACT.multiply(number, _FACTORS[factor.strip().lower()]) for number in numbers]
    return list(dict.fromkeys(Decimal(f"{number:f}") for number in numbers))


def number_in(text: str, said: str = "") -> Decimal | None:
    """The one number that a plain text means. "1,200" is English unless the conversation has a "3,50"."""
    numbers = readings(text)
    if len(numbers) > 1 and (".000" in text or re.search(r"(?<![\d,.])[\d.]{1,20},\d\d(?!,?\d)", said)):
        return None
    return numbers[0] if numbers else None


def _numerals(count: str) -> list[str]:
    if count[0].isalpha():
        return [str(sum(_WORDS.get(word, 0) for word in re.split("[- ]", count.lower())))]
    numerals = []
    for point, comma in (".,", ",."):
        whole, _, fraction = count.partition(point)
        grouped = rf"\d*|[1-9]\d{{0,2}}([{comma}'’_ ])(?:\d{{3}}\1)*\d{{3}}|[1-9]\d?(?:,\d\d)+,\d{{3}}"
        if re.fullmatch(grouped, whole) and re.fullmatch(r"\d*", fraction):
            numerals.append(re.sub(r"\D", "", whole) + "." + fraction)
    return numerals
