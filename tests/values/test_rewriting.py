"""The first rewriting that a schema's grammar accepts means what the model wanted, or there is none."""

import json
import random
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import pydantic
import pytest

import gbnf
from gbnf.schema.compiler import compile_schema
from gbnf.schema.parts import parts_of
from gbnf.schema.python.types import type_schema
from gbnf.values.rewriting import rewritings

NOTHING = "nothing fits"


def rewritten(wanted, output, said=""):
    schema = output if isinstance(output, dict) else type_schema(output).schema
    grammar = gbnf.Grammar.from_json_schema(schema)
    for value in rewritings(wanted, list(parts_of(compile_schema(schema))), said):
        text = f"{value:f}" if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
        if grammar.accepts(text):
            return json.loads(text)
    return NOTHING


def text(pattern=None, **more):
    return {"type": "string", **({"pattern": f"^{pattern}$"} if pattern else {}), **more}


def check(output, cases, said=""):
    assert {wanted: rewritten(wanted, output, said) for wanted in cases} == cases


def refuses(output, *texts, said=""):
    check(output, dict.fromkeys(texts, NOTHING), said)


def test_integers():
    check(int, {"00731": 731, "+5": 5, "−5": -5, "3.0": 3, "1,200": 1200, "1 200 000": 1_200_000, "$40": 40})
    check(int, {"４２": 42, "٤٢": 42, "1.5k": 1500, "2.3 million": 2_300_000, "twenty-one": 21, "1e3": 1000})
    check(int, {"12,34,567": 1234567, "36 years old": 36, "12kg": 12, "15%": 15, "555-010-4477": 5550104477})
    refuses(int, "3.5", "1.000", "1,2", "5m", "12B", "10-12", "3/4", "12 Main Street", "--5", "1 2", "5 mil")


def test_fractions():
    check(float, {"1,234.50": 1234.5, "1.234,50": 1234.5, "12,5": 12.5, ".5": 0.5, "-$4.20": -4.2})
    check(float, {"0,125": 0.125, "CHF 1'250.50": 1250.5, "19,99 €": 19.99})
    refuses(float, "1,200", said="1,200 kg for 3,50 €")
    refuses({"type": "number", "multipleOf": 0.5}, "1.3")
    refuses(float, "1.2.3", "NaN", "1e999999")


def test_numbers_in_strings():
    check(text(r"\d+\.\d\d"), {"12.5": "12.50", "$1,250": "1250.00", "1250": "1250.00", "1.234": NOTHING})
    refuses(text(r"\d+"), "1.5", "-5", "1234.56", "3/4", "1.2.3", "10-12", "12 kg")
    refuses(text(r"\d{4}"), "02134", "902", "12.50")


def test_truths_and_null():
    check(bool, {"True": True, "yes": True, "No": False, "0": False, "maybe": NOTHING})
    check({"enum": ["Yes", "No"]}, {"true": "Yes", "n": "No"})
    check(int | None, {"None": None, "N/A": None, "many": NOTHING})
    refuses({"type": ["boolean", "integer"], "minimum": 5}, "1")


def test_labels():
    labels = {"enum": ["IN_PROGRESS", "São Paulo", "A", "12", "mW", "MW", "C", 7, [1]]}
    check(labels, {"in progress": "IN_PROGRESS", "In-Progress": "IN_PROGRESS", "sao paulo": "São Paulo"})
    check(labels, {"07": 7, " a ": "A"})
    refuses(labels, "A-", "1-2", "C++", "progress")
    check({"oneOf": [{"const": 1, "title": "Low"}, {"const": 2, "title": "Very high"}]}, {"very_high": 2})
    check({"enum": [1, 2], "x-enum-varnames": ["RED", "GREEN"]}, {"green": 2})


def test_a_label_among_many():
    parts = [{"enum": [f"KT-{n:06}" for n in range(50_000)]}]
    assert "KT-049999" in rewritings("kt 049999", parts, "")
    assert not set(rewritings("KT-999999", parts, "")) & set(parts[0]["enum"])


def test_punctuation():
    phone = text(r"\(\d{3}\) \d{3}-\d{4}")
    check(phone, {"415.555.0132": "(415) 555-0132", "4155550132": "(415) 555-0132", "555-0132": NOTHING})
    check(text(r"\+\d{8,15}"), {"+44 (20) 7946-0958": "+442079460958", "415 555 0132": NOTHING})
    check(text(r"[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}"), {"sw1a1aa": "SW1A 1AA"})
    check(text(r"[A-Z]{2}-\d{2}"), {"ab 12": "AB-12", "AB12": "AB-12", "AB123": NOTHING})
    check(text("#[0-9a-f]{6}"), {"FF8800": "#ff8800"})
    check(text("[a-z]+(-[a-z]+)*"), {"Hello World": "hello-world"})
    check(text(maxLength=16), {"4111 1111 1111 1111": "4111111111111111"})
    check(UUID, {"123e4567e89b12d3a456426614174000": "123e4567-e89b-12d3-a456-426614174000"})
    refuses(text(r"\d+-\d+"), "1234567")
    refuses(text("[A-Za-z]+"), "Mary Jane", "a@b")
    refuses(text(r"\d{4}-\d\d-\d\d"), "11/12/2010")
    refuses(text(r"\d+\.\d+\.\d+\.\d+"), "10.0.1", "192.168.1")


def test_punctuation_never_changes_a_letter_or_digit():
    rng, written = random.Random(0), 0
    for _ in range(150):
        pattern = "".join(rng.choice([r"\d{2}", r"\d{3}", r"\d+", "-", " ?", "[A-Z]"]) for _ in range(4))
        wanted = "".join(rng.choice(["12", "345", "6789", "-", " ", "a"]) for _ in range(4))
        for value in rewritings(wanted, [text(pattern)], ""):
            if isinstance(value, str) and re.fullmatch(pattern, value):
                written += 1
                assert re.findall(r"\w", value.lower()) == re.findall(r"\w", wanted)
    assert written > 5


def test_dates():
    spellings = ["03/15/27", "15/03/27", "15.3.2027", "March 15th, 2027", "Mon, 15 Mar 2027", "2027/3/15"]
    spellings += ["15. März 2027", "15 de marzo de 2027", "2027年3月15日", "20270315", "2027-03-15T09:30:00"]
    check(date, dict.fromkeys(spellings, "2027-03-15"))
    check(date, {"2027/03/04": "2027-03-04", "4 March 2027": "2027-03-04", "03/03/27": "2027-03-03"})
    refuses(date, "03/04/27", "03/04/2027", "27-03-15", "March 15", "March 2027", "2027", "2027-02-30")
    refuses(date, "tomorrow", "Monday", "03/15/62", "15/13/2027", "2027-13-01", "", "9" * 90)
    check(text(r"\d\d/\d\d/\d{4}"), {"3/5/2027": "03/05/2027"})


def test_times():
    check(time, {"2:30 PM": "14:30:00", "9am": "09:00:00", "noon": "12:00:00", "14h30": "14:30:00"})
    check(time, {"7.15 p.m.": "19:15:00", "12:05 am": "00:05:00", "9:00 UTC+2": "09:00:00+02:00"})
    refuses(time, "25:00", "9", "10:00-11:00", "9:00 IST", "20 minutes", "9:00+99:00")
    check(text(format="time"), {"2:30 PM": NOTHING, "2:30 PM EST": "14:30:00-05:00", "9:00 UTC": "09:00:00Z"})
    check(text(r"\d\d:\d\d"), {"2:30 PM": "14:30", "9:05": "09:05", "14:30:00": "14:30", "14:30:15": NOTHING})


def test_a_zone_is_taken_from_the_conversation_only_for_its_own_time():
    said = "It starts at 2:30 pm UTC and ends at 18:00."
    check(text(format="time"), {"14:30": "14:30:00Z", "18:00": NOTHING}, said)
    check(pydantic.AwareDatetime, {"2027-03-15T09:15:00": "2027-03-15T09:15:00+02:00"}, "at 9:15 +02:00")


def test_date_times():
    check(datetime, {"2027-03-15 14:30": "2027-03-15T14:30:00", "March 15, 2027": "2027-03-15T00:00:00"})
    check(datetime, {"March 15, 2027 at 2pm": "2027-03-15T14:00:00", "2pm": NOTHING})
    check(datetime, {"2027-03-15 14:30-05:00": "2027-03-15T14:30:00-05:00"})
    refuses(pydantic.AwareDatetime, "2027-03-15 14:30")
    refuses(pydantic.NaiveDatetime, "2027-03-15T14:30:00+02:00")


@pytest.mark.parametrize("output", [timedelta, text(format="duration")])
def test_durations(output):
    check(output, {"20 minutes": "PT20M", "1h30": "PT1H30M", "1:30:00": "PT1H30M", "1.5 hours": "PT1H30M"})
    check(output, {"two weeks": "P14D", "an hour and a half": "PT1H30M", "half an hour": "PT30M"})
    check(output, {"1 day, 2 hours and 5 seconds": "P1DT2H0M5S", "P2H": "PT2H", "PT3D": "P3D", "0s": "PT0S"})
    refuses(output, "1:30", "20", "2-3 hours", "20 miles", "a while")
    check(output, {"20": "PT20M", "90": "PT1H30M", "7": NOTHING}, "Stir for 20 min, bake 1 hour 30 minutes.")
    check(output, {"1:30": "PT1M30S", "Two weeks of leave.": "P14D"}, "It took 1 minute 30 seconds.")
    refuses(output, "two or three hours", "a quarter of an hour", "-5 minutes", "2 days or 5 hours")
    refuses(output, "20", said="20 minutes or 20 hours")


def test_months_are_not_minutes():
    check(text(format="duration"), {"18 months": "P1Y6M"})
    refuses(timedelta, "3 months", "P3M", said="3 months")
    check(timedelta, {"P20M": "PT20M"}, "20 minutes")
    refuses(Annotated[timedelta, pydantic.Field(le=timedelta(hours=1))], "90 minutes")


def test_urls():
    check(pydantic.HttpUrl, {"example.net/about": "https://example.net/about", "see our site": NOTHING})
    check(
        text(format="uri"), {"www.example.net/café": "https://www.example.net/caf%C3%A9", "a@b.co": NOTHING}
    )


def test_codes():
    two, three = text("[A-Z]{2}"), text("[A-Z]{3}")
    check(two, {"California": "CA", "Germany": "DE", "Russia": "RU", "U.K.": "GB", "the Netherlands": "NL"})
    check(three, {"Germany": "DEU", "euros": "EUR", "€": "EUR", "Japanese yen": "JPY", "Swiss francs": "CHF"})
    check(text("[a-z]{2}"), {"French": "fr"})
    check(text(minLength=2, maxLength=2), {"New York": "NY", "USA": "US"})
    check({"enum": ["GA", "FL"]}, {"Georgia": "GA"})
    check(text("[A-Z]{3}"), {"yen": "JPY", "usd": "USD", "kip": "KIP"}, said="500 yen or 3 usd, says kip")
    check(text("[A-Z]{2}-[A-Z]{2}"), {"Texas": "US-TX"})
    refuses(two, "Georgia", "Berlin", "Narnia")
    refuses(three, "pesos", "Liverpool")
    refuses(text(maxLength=5), "Jordan")


def test_no_text_raises():
    rng = random.Random(1)
    pieces = [*"019:/-+., TPZeh%$\ud800\x00٣²İſ", "March", "pm", "UTC", "99999999999", "ſix", "minutes", "k"]
    parts = [text(format=name) for name in ("date", "time", "duration", "uri")] + [text(r"\d+-\d+")]
    for _ in range(400):
        wanted = "".join(rng.choices(pieces, k=rng.randrange(7)))
        assert next(iter([*rewritings(wanted, parts, wanted)])) == wanted
