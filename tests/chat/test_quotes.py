import gc
import json
import random
import re
import warnings
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field

import gbnf
from gbnf.matching.filters.quotes import Spans
from tests.support.chats import family, request_of, saying
from tests.support.scripted import random_logits, scripted_model, writes

ENGINES = ["numpy", "llama.cpp"]


class Sale(BaseModel):
    vendor: gbnf.Quote
    city: gbnf.Quote | None


def wanting(*replies):
    """A model that goes on with the first of the replies that starts with its text, whatever the case."""
    vocabulary = family("plain")

    def script(prompt, reply):
        written = b"".join(map(vocabulary.piece, reply))
        goals = [json.dumps(each, ensure_ascii=False).encode() for each in replies]
        goal = next((each for each in goals if each.lower().startswith(written.lower())), written)
        text = (written + goal[len(written) :]).decode(errors="replace")
        return writes(vocabulary, text)(prompt, reply)

    return scripted_model(vocabulary, script, n_ctx=8192)


def spans_of(result):
    return {pointer: field.span for pointer, field in result.fields.items()}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "vendor", ["Acme Ltd.", 'the "A" team', "C:\\new\\x", "one\ntwo\tthree", "Zoë 😀", "東京"]
)
def test_a_quote_has_its_character_offsets(engine, vendor):
    source = f"Ünder 🙂 it: {vendor} sold this in Rome"
    result = wanting({"vendor": vendor, "city": "Rome"}).generate(source, output=Sale, engine=engine)
    assert result.value == Sale(vendor=vendor, city="Rome")
    assert [source[slice(*field.span)] for field in result.fields.values()] == [vendor, "Rome"]
    assert result.source == source


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("city", ["Paris", "New Jersey", "New York City", "Yor", "ork", ""])
@pytest.mark.parametrize("options", [{}, {"logprobs": True}, {"fast_forward": False}], ids=str)
def test_what_is_not_in_the_source_becomes_null(engine, city, options):
    model = wanting({"vendor": "Acme", "city": city})
    chunks = list(model.stream("Acme of New York", output=Sale, engine=engine, confidence=True, **options))
    result = chunks[-1].result
    assert result.text == '{"vendor": "Acme", "city": null}'
    assert "".join(chunk.text for chunk in chunks) == result.text
    assert "".join(token.text for chunk in chunks for token in chunk.tokens) == result.text
    city = result.fields["/city"]
    assert (city.span, city.overruled, city.confidence < 0.01) == (None, True, True)
    assert all((token.logprob is None) != ("logprobs" in options) for token in result.tokens)


@pytest.mark.parametrize("around", [lambda kind: kind | None, lambda kind: list[kind]])
def test_the_prompt_is_that_of_a_plain_string(around):
    quoted, plain = (request_of("Go", family("plain"), output=around(kind)) for kind in (gbnf.Quote, str))
    assert quoted.prompt == plain.prompt


class Trip(BaseModel):
    start: gbnf.Quote | None
    goal: gbnf.Quote | None


def imitating(**backend_options):
    """A model that invents a start, and finds the goal unless it has just read a null."""
    vocabulary = family("plain")

    def script(prompt, reply):
        read = b"".join(map(vocabulary.piece, reply)).decode()
        head, found, _ = read.partition('"goal":')
        goal = "null" if "null" in head else '"Rome"'
        text = f"{head}{found} {goal}}}" if found else '{"start": "Paris", "goal":'
        return writes(vocabulary, text)(prompt, reply)

    return scripted_model(vocabulary, script, **backend_options)


@pytest.mark.parametrize("can_rewind", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"logprobs": True}, {"fast_forward": False}, {"max_tokens": None}, {"truncate": True}],
    ids=str,
)
def test_a_withdrawn_value_does_not_lead_the_model_to_more_nulls(can_rewind, options):
    chunks = list(imitating(can_rewind=can_rewind).stream("To Rome", output=Trip, **options))
    result = chunks[-1].result
    assert "".join(chunk.text for chunk in chunks) == result.text == '{"start": null, "goal": "Rome"}'
    assert "".join(token.text for token in result.tokens) == result.text
    assert result.fields["/goal"].span == (3, 7)


def test_a_withdrawn_value_never_overfills_the_context():
    usage = imitating().generate("To Rome", output=Trip).usage
    for spare in range(8):
        model = imitating(n_ctx=usage.prompt_tokens + usage.completion_tokens + spare)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*closed early")
            assert model.generate("To Rome", output=Trip).value.start is None


@pytest.mark.parametrize(
    ("wanted", "source"), [("New York", "new york"), ("o'hare", "O\u2019Hare"), ("New York", "New\nYork")]
)
def test_case_and_typography_are_taken_from_the_source(wanted, source):
    def continuing(prompt, reply):
        written = b"".join(map(vocabulary.piece, reply)).decode(errors="replace")
        done = len(written.replace("\\n", " "))
        return writes(vocabulary, written + f'"{wanted}"'[done:])(prompt, reply)

    vocabulary = family("plain")
    result = scripted_model(vocabulary, continuing).generate(f"Not in {source}!", output=gbnf.Quote | None)
    assert (result.value, result.fields[""].span) == (source, (7, 7 + len(source)))


@pytest.mark.parametrize("wanted", ["Ann Bob Zed", "Zed Ann Bob", "Ann Zed Yan Bob", "Zed", "Zed Yan"])
def test_an_item_that_is_not_in_the_source_is_skipped(wanted):
    names = wanted.split()
    chunks = list(wanting(names).stream("Bob met Ann", output=list[gbnf.Quote]))
    result = chunks[-1].result
    assert result.value == [name for name in names if name in ("Ann", "Bob")]
    assert "".join(chunk.text for chunk in chunks) == result.text
    assert (result.fields[""].overruled, result.fields[""].wanted) == (True, "Zed")


@pytest.mark.parametrize("missing", [{0}, {1}, {2}, {0, 1}, {0, 1, 2}], ids=str)
def test_a_record_whose_required_quote_is_missing_is_skipped(missing):
    sales = [
        {"vendor": "Zed" * (n in missing) + name, "city": "Rome"} for n, name in enumerate(["Al", "Bo", "Cy"])
    ]
    result = wanting(sales).generate("Al, Bo and Cy of Rome", output=list[Sale])
    assert [sale.vendor for sale in result.value] == [
        name for n, name in enumerate(["Al", "Bo", "Cy"]) if n not in missing
    ]


def test_a_key_that_is_not_in_the_source_is_skipped_with_its_value():
    result = wanting({"Zed": 1, "Bob": 2, "Yan": 3, "Ann": 4}).generate(
        "Ann, Bob", output=dict[gbnf.Quote, int]
    )
    assert result.value == {"Bob": 2, "Ann": 4}


@pytest.mark.parametrize("missing", "abc")
def test_an_optional_quote_that_is_missing_is_left_out(missing):
    schema = {"type": "object", "properties": {key: {"type": "string", "x-quote": True} for key in "abc"}}
    model = wanting({key: "Zed" if key == missing else "Ann" for key in "abc"})
    assert model.generate("Ann", output=schema).value == {key: "Ann" for key in "abc" if key != missing}


def test_a_required_quote_is_never_some_other_span():
    with pytest.raises(gbnf.MismatchError) as caught:
        wanting({"vendor": "Zed", "city": None}).generate("Acme Ltd", output=Sale)
    assert (caught.value.pointer, caught.value.wanted, caught.value.keyword) == ("/vendor", "Zed", "x-quote")


def test_a_forced_quote_is_some_span_and_says_so():
    model = wanting({"vendor": "Zed", "city": None})
    result = model.generate("Acme Ltd", output=Sale, confidence=True, on_mismatch="force")
    vendor = result.fields["/vendor"]
    assert "Acme Ltd"[slice(*vendor.span)] == vendor.value
    assert vendor.overruled
    assert vendor.confidence < 0.01


def test_only_the_marked_alternative_is_a_quote():
    output = list[gbnf.Quote | Literal["n/a"]]
    result = wanting(["n/a", "no"]).generate("yes or no", output=output)
    assert (result.value, spans_of(result)) == (["n/a", "no"], {"/0": None, "/1": (7, 9)})


def test_a_quote_that_no_span_fits_is_null_or_an_error():
    year = Annotated[gbnf.Quote, Field(pattern=r"^\d{4}$")]
    assert wanting("1999").generate("In 19999", output=year | None).value is None
    assert wanting("1999").generate("In 19999 or 2001", output=year, on_mismatch="force").value == "2001"
    with pytest.raises(gbnf.GenerationError, match="no span that fits"):
        wanting("1999").generate("In 19999", output=year)
    with pytest.raises(gbnf.GenerationError, match="source is empty"):
        wanting("x").generate("x", source="", output=gbnf.Quote)


def test_a_key_whose_quote_no_span_fits_is_left_out():
    fields = {
        "code": {"type": "string", "x-quote": True, "pattern": "^[0-9]+$"},
        "count": {"type": "integer"},
    }
    model = wanting({"code": "1", "count": 1}, {"count": 1})
    assert model.generate("none", output={"type": "object", "properties": fields}, key_order="any").value == {
        "count": 1
    }


def test_the_one_fitting_span_of_a_long_source_is_found():
    code = Annotated[gbnf.Quote, Field(pattern="Z[0-9]", max_length=3)]
    source = "some words, " * 5000 + "Z7." + " and Z more" * 5000
    assert (
        wanting("x").generate("Go", source=source, output=code, on_mismatch="force").fields[""].span[0]
        == 60_000
    )


def test_quotes_in_the_rules_of_a_grammar():
    grammar = gbnf.Grammar.from_string('root ::= "Sold: " sale', rules={"sale": Sale})
    result = saying("plain", 'Sold: {"vendor": "Acme", "city": "Oz"}').generate("By Acme", output=grammar)
    assert spans_of(result) == {"/captures/sale/0/vendor": (3, 7), "/captures/sale/0/city": None}


def test_the_source_is_the_last_user_message_unless_it_is_given():
    messages = [
        {"role": role, "content": text} for role, text in [("user", "a"), ("assistant", "a"), ("user", "b a")]
    ]
    assert wanting("a").generate(messages, output=gbnf.Quote).fields[""].span == (2, 3)
    assert wanting("a").generate(messages, output=gbnf.Quote, source="c c a").fields[""].span == (4, 5)
    assert wanting("a").generate(messages, output=str, source="c").value == "a"


@pytest.mark.parametrize(
    ("source", "value", "spans"),
    [
        ("Ship to: Rome. Bill to: Rome.", {"bill_to": "Rome"}, [(24, 28)]),
        ("Al, Rome; Bo, Rome", {"a": "Bo", "b": "Rome"}, [(10, 12), (14, 18)]),
        ("Rome or Rome", {"a": "Rome", "b": "Rome"}, [(0, 4), (8, 12)]),
        ("10 people at 10", {"a": "10 people", "b": "10"}, [(0, 9), (13, 15)]),
        ("Romeo in Rome", {"a": "Rome"}, [(9, 13)]),
    ],
)
def test_a_repeated_span_gets_the_likelier_place(source, value, spans):
    schema = {"properties": {key: {"type": "string", "x-quote": True} for key in value}, "type": "object"}
    assert list(spans_of(wanting(value).generate(source, output=schema)).values()) == spans


@pytest.mark.parametrize("name", ["hermes", "hermes-control", "llama", "thinks"])
def test_quotes_in_tool_arguments(name):
    def book(city: gbnf.Quote, hotel: gbnf.Quote | None):
        """Book a room."""

    call = '{"name": "book", "%s": {"city": "Oslo", "hotel": "Ritz"}}'
    reply = call % "parameters" if name == "llama" else f"<tool_call>\n{call % 'arguments'}\n</tool_call>"
    result = saying(name, reply).generate("A room in Oslo", tools=[book], confidence=True)
    assert result.tool_calls[0].arguments == {"city": "Oslo", "hotel": None}
    assert spans_of(result) == {
        "/tool_calls/0/arguments/city": (10, 14),
        "/tool_calls/0/arguments/hotel": None,
    }
    assert result.fields["/tool_calls/0/arguments/city"].confidence > 0.99


class Mixed(BaseModel):
    code: Annotated[gbnf.Quote, Field(pattern=r"\d")]
    words: Annotated[list[Annotated[gbnf.Quote, Field(min_length=2, max_length=9)]], Field(min_length=1)]
    note: Annotated[str, Field(max_length=4)]
    last: gbnf.Quote | None


def random_source(seed):
    parts = ["the", "then", "a1", "é", "東京", '"', "\\", "\n", ", ", " ", " ", "😀", '"}']
    return "".join(random.Random(seed).choices(parts, k=25)) + " 42"


@pytest.mark.parametrize("seed", range(16))
def test_any_model_writes_only_spans_within_any_budget(seed):
    source, vocabulary = random_source(seed), family("plain")
    options = {
        "engine": ENGINES[seed % 2],
        "key_order": "any" if seed % 3 else None,
        "max_tokens": 70 + 5 * seed,
    }
    model = scripted_model(vocabulary, random_logits(vocabulary, seed), n_ctx=8192)
    options |= {"output": Mixed, "temperature": seed % 4, "seed": seed, "confidence": True}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            result = model.generate(source, **options)
        except gbnf.MismatchError:
            result = model.generate(source, on_mismatch="force", **options)
    for pointer, field in result.fields.items():
        assert 0 <= field.confidence <= 1
        if pointer not in ("/note", "/words") and field.value is not None:
            assert source[slice(*field.span)] == field.value
            assert not any(
                re.fullmatch("[a-zé]{2}|[0-9]{2}", source[max(0, at - 1) : at + 1]) for at in field.span
            )


@pytest.mark.parametrize("seed", range(3))
def test_the_mask_is_the_allowed_tokens_and_never_empty(seed):
    vocabulary, choose = family("plain"), random.Random(seed).choice
    guide = request_of(random_source(seed), vocabulary, output=Mixed).guide(ENGINES[seed % 2])
    for _ in range(45):
        allowed = np.flatnonzero(guide.mask()).tolist()
        assert allowed == [token for token in range(len(vocabulary)) if guide.allows(token)]
        ended = guide.copy()
        assert all(map(ended.accept, guide.ending()))
        assert ended.is_complete
        if guide.must_end:
            break
        assert guide.accept(choose(allowed))


def test_nothing_of_the_source_outlives_its_request():
    model = wanting({"vendor": "Acme", "city": None})
    model.generate("Who?", source="Acme and Sons " * 7000, output=Sale)
    model.generate("Who?", max_tokens=1)
    gc.collect()
    assert not [each for each in gc.get_objects() if type(each) is Spans and len(each.data) > 90_000]


def test_a_quote_is_drafted_from_its_source(vocab):
    quote = "the quick brown fox jumps over the lazy dog and runs far away from all of them"
    model = scripted_model(vocab, writes(vocab, f'"{quote}"'))
    result = model.generate("Go", source=f"So {quote}.", output=gbnf.Quote)
    assert result.value == quote
    assert result.usage.decodes < len(result.tokens) * 0.7


def test_a_real_model_quotes(model):
    source = "Invoice from Initech Ltd, sent to Berlin."
    result = model.generate(source, output=Sale, confidence=True)
    assert "Initech" in result.value.vendor
    assert all(source[slice(*field.span)] == field.value for field in result.fields.values() if field.value)
