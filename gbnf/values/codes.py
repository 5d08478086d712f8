"""The ISO codes of countries, their subdivisions, currencies and languages, by English name."""

from collections import defaultdict
from functools import cache

from gbnf.values.spelling import label_key

# Where addresses give a subdivision's code without the country's. Berlin's "BE" would be read as Belgium.
_SHORT_SUBDIVISIONS = ("US", "CA", "AU", "BR")


def codes_of(name: str) -> set[tuple[str, ...]]:
    """The codes of each thing that has this name: Georgia is ("GE", "GEO") and ("GA", "US-GA")."""
    key = label_key(name.replace(".", "")).removeprefix("the")
    return _by_name().get(key) or _by_name().get(key.removesuffix("s"), set())


@cache
def _by_name() -> dict[str, set[tuple[str, ...]]]:
    import pycountry
    from babel import Locale

    english = Locale("en")  # It has the everyday names, such as "Russia" for "Russian Federation".
    found = defaultdict(set)

    def add(codes: tuple[str, ...], *names: str | None) -> None:
        for name in filter(None, names):
            found[label_key(name.replace(".", "")).removeprefix("the")].add(codes)

    for country in pycountry.countries:
        codes = (country.alpha_2, country.alpha_3)
        add(codes, *codes, english.territories.get(codes[0]), *(v for k, v in country if k.endswith("name")))
    add(("GB", "GBR"), "UK", "Great Britain")
    for part in pycountry.subdivisions:
        short = [part.code[3:]] if part.country_code in _SHORT_SUBDIVISIONS else []
        add((*short, part.code), part.name)
    for currency in pycountry.currencies:
        code = currency.alpha_3
        add((code,), currency.name, english.currencies.get(code), english.currency_symbols.get(code))
    add(("USD",), "dollar")
    add(("GBP",), "pound", "sterling")
    for language in pycountry.languages:
        if code := getattr(language, "alpha_2", ""):
            add((code, language.alpha_3), language.name, english.languages.get(code))
    return found
