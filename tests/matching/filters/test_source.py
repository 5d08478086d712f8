import random
import unicodedata

import pytest

from gbnf.matching.filters.source import Source


@pytest.mark.parametrize(
    ("text", "spans", "others"),
    [
        ("don't re-use x_1 _Emma_", ["don", "don't", "use", "x_1", "Emma"], ["do", "on", "x", "1"]),
        ("私は東京に三千五百円", ["東", "東京", "は東", "三千五百"], ["三千"]),
        ("cafe\u0301s हिन्दी", ["cafe\u0301s", "हिन्दी"], ["cafe", "cafe\u0301", "s", "हि", "दी"]),
        ("250mg at USD40", ["250", "mg", "USD", "40"], ["25", "g"]),
        ("£48,500.25 in all", ["£", "48,500.25"], ["£48", "500", "48,500", ".25", "25"]),
        ("2.4, 98,5% and .7", ["2.4", "98,5", "%", ".7"], ["4", "2", "98", "5", "7"]),
        ("1.234,56 or 12,34,567 or 9\u202f000", ["1.234,56", "12,34,567"], ["1.234", "34", "9", "000"]),
        ("1’500 ４８，５００ ٣٫٥ 1½", ["1’500", "1½"], ["500", "４８", "٣", "1"]),
        ("Ann,34,5000,7;8", ["34", "5000", "7", "8"], ["500"]),
        ("박지우는 Google에서", ["박지우", "Google"], ["Goo"]),
        ("בירושלים بالقاهرة", ["ירושלים", "القاهرة"], ["ירוש", "هرة"]),
        ("Haus\xadrat 👩‍🔬 🇩🇪🇫🇷", ["👩‍🔬", "🇩🇪"], ["Haus", "rat", "👩", "🇪🇫"]),
    ],
)
def test_where_a_span_starts_and_ends(text, spans, others):
    assert [part for part in [*spans, *others] if list(Source(text).spans(part))] == spans


@pytest.mark.parametrize(
    ("wanted", "spelled"),
    [
        ("New York", "NEW\n  YORK"),
        ("cystic fibrosis", "cystic \ufb01brosis"),
        ("Hausratversicherung", "Haus\xadrat\u200bver-\r\nsicherung"),
        ("STRASSE", "Straße"),
        ("İzmir", "IZMIR"),
        ("Muñoz", "Mun\u0303oz"),
        ("café", "cafe\u0301"),
        ("박지우", unicodedata.normalize("NFD", "박지우")),
        ("ガス", "ｶﾞｽ"),
        ("1,200円", "１，２００円"),
        ("35", "٣٥"),
        ("2500", "2,500"),
        ("-5 °C", "\u22125℃"),
        ("10-20", "10 \u2013 20"),
        ("250 mg", "250mg"),
        ('"Linde" am See', "„Linde“ am See"),
        ('"Oui!"', "«\u202fOui\u202f!\u202f»"),
        ('"東京",大阪.', "「東京」、大阪。"),
        ("well...", "well…"),
        ("Mr Smith", "Mr. Smith"),
        ("very good", "very** good"),
        ("محمد", "مُحَمَّد"),
        (" Paris.", "Paris"),
    ],
)
def test_another_spelling_is_found(wanted, spelled):
    assert list(Source(f"So {spelled} it is").find(wanted)) == [spelled]


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        ("£48", "£48,500"),
        ("24", "2.4"),
        ("12", "1, 2"),
        ("1/2", "1-2"),
        ("-5", "5"),
        ("4%", "4 days"),
        ("$40", "£40"),
        ("C++", "C"),
        ("York", "Yorkshire"),
        ("New York City", "New York"),
        ("New York", "It is new. York is old."),
        ("바", "박"),
        ("か", "が"),
        (".", "The end."),
        ("", "a  b"),
        ("\xad", "a\xadb"),
        ("a", ""),
    ],
)
def test_another_value_is_not_found(wanted, text):
    assert list(Source(text).find(wanted)) == []


def test_the_closest_spelling_comes_first():
    assert list(Source("ROME, rome, Rome, rome").find("Rome")) == ["Rome", "rome", "ROME"]


def test_punctuation_is_found_where_it_stands_free():
    assert list(Source("Grade: - (none)").find("-")) == ["-"]


@pytest.mark.parametrize("seed", range(20))
def test_whatever_is_found_is_a_span_and_every_span_is_found(seed):
    choose = random.Random(seed)
    parts = [*"aB1 2.,-'\n\xad\u0301\ufb01½…東박\ud800\0_«»", "000", "👩‍🔬"]
    text = "".join(choose.choices(parts, k=60))
    source = Source(text)
    for _ in range(100):
        start = choose.randrange(len(text))
        wanted = text[start : start + choose.randint(1, 8)].strip()
        found = list(source.find(wanted))
        assert all(any(source.spans(each)) and each == each.strip() for each in found)
        if any(map(str.isalnum, wanted)) and any(source.spans(wanted)):
            assert found[0] == wanted


def records(*rows):
    return [(f"/{index}/{key}", value) for index, row in enumerate(rows) for key, value in row.items()]


DOSES = records({"drug": "Aspirin", "dose": "10 mg"}, {"drug": "Statin", "dose": "10 mg"})


@pytest.mark.parametrize(
    ("marked", "quotes"),
    [
        ("<0>Boston Globe is sold in <1>Boston.", [("/0", "Boston Globe"), ("/1", "Boston")]),
        ("<1>Boston Globe is sold in <0>Boston.", [("/0", "Boston"), ("/1", "Boston Globe")]),
        ("Firmware 2.4 on A4 at 4:30 was rated <0>4.", [("/stars", "4")]),
        ("Ship to: <1>Rome. Bill to: <0>Rome.", [("/bill_to", "Rome"), ("/ship_to", "Rome")]),
        ("<0>Aspirin <1>10 mg at noon. The dose of <2>Statin <3>10 mg stays.", DOSES),
        ("<1>10 mg of <0>Aspirin, <3>10 mg of <2>Statin", DOSES),
        ("<2>Statin <3>10 mg\n<0>Aspirin <1>10 mg", DOSES),
        ("<0>Al came. He paid <1>7. Al paid 5.", records({"who": "Al", "sum": "7"})),
        ("Ann left. <0>Ann paid <1>7.", records({"who": "Ann", "sum": "7"})),
        ("<0>Al: <1>5. <2>Al: <3>5.", records({"who": "Al", "sum": "5"}, {"who": "Al", "sum": "5"})),
        (
            "<0><2>Al has <1>A and <3>B. Al left.",
            records({"who": "Al", "has": "A"}, {"who": "Al", "has": "B"}),
        ),
    ],
)
def test_the_occurrence_that_is_meant(marked, quotes):
    text, starts = "", {}
    for part in marked.split("<"):
        number, _, rest = part.rpartition(">")
        starts[number] = len(text)
        text += rest
    expected = [(starts[str(n)], starts[str(n)] + len(value)) for n, (_, value) in enumerate(quotes)]
    assert Source(text).locate(quotes) == expected


def test_a_value_that_is_no_span_has_no_place():
    assert Source("Romeo").locate([("/a", "Rome"), ("/b", "")]) == [None, None]
