import json
import random

import pytest
from pydantic import BaseModel, field_validator

import gbnf
from tests.support.documents import payments_in, reader


class Quoted(BaseModel):
    who: gbnf.Quote
    sum: int


class Plain(BaseModel):
    who: str
    sum: int


def values(result):
    return json.loads(result.text)


def lines(count):
    return "\n".join(f"P{n} paid {n + 100}." for n in range(count))


@pytest.mark.parametrize("output", [Quoted, Plain])
@pytest.mark.parametrize("seed", range(4))
def test_every_record_comes_once_for_each_place_and_in_order(output, seed):
    choose = random.Random(seed)
    forms = ["{} paid {}.", "{} came. They paid {}.", "It rained all day."]
    sentences = (
        choose.choice(forms).format(choose.choice(["Zoë", "Bo"]), choose.choice([5, 70])) for _ in range(25)
    )
    text = "".join(sentence + choose.choice([" ", "\n", "\n\n"]) for sentence in sentences)

    def whole_ones(chunk):
        return [each for each in payments_in(chunk) if each["who"] != "They"]

    result = reader(whole_ones).extract(text, output=output, chunk_tokens=50)
    assert values(result) == payments_in(text) == [record.model_dump() for record in result.value]
    assert [payments_in(text[start:end]) for start, end in result.spans] == [
        [each] for each in values(result)
    ]
    assert len(set(result.spans)) == len(result.value)
    for index, (start, _) in enumerate(result.spans):
        who = result.fields[f"/{index}/who"]
        assert who.span == ((start, start + len(who.value)) if output is Quoted else None)
    assert (result.source, result.failures) == (text, ())


@pytest.mark.parametrize("output", [Quoted, Plain])
def test_the_order_is_the_texts_and_not_the_models(output):
    result = reader(lambda chunk: payments_in(chunk)[::-1]).extract(lines(9), output=output, chunk_tokens=50)
    assert values(result) == payments_in(lines(9))


def test_what_is_made_of_a_cut_record_gives_way_to_the_whole_one():
    text = "\n".join(f"P{n} came.\nThey paid {n + 100}." for n in range(12))
    for size in (30, 45):
        assert values(reader().extract(text, output=Quoted, chunk_tokens=size)) == payments_in(text)


def test_chunks_share_their_prefix_and_their_decodes():
    model = reader(n_ctx=2048)
    result = model.extract(lines(40), output=Plain, chunk_tokens=40)
    assert result.usage.prompt_tokens > model.n_ctx
    assert result.usage.cached_tokens > 0.7 * result.usage.prompt_tokens
    assert max(map(len, model.backend.decodes)) > 1


@pytest.mark.parametrize("text", ["", " \n", "It rained."])
def test_a_text_may_have_no_record(text):
    result = reader().extract(text, output=Quoted)
    assert (result.value, result.fields, result.text) == ([], {}, "[]")


def test_records_that_are_empty_repeated_or_invented_are_left_out():
    def inventing(chunk):
        return [*payments_in(chunk) * 2, {"who": "", "sum": 0}, {"who": "John Doe", "sum": 1}]

    text = "Al paid 5. Bo paid 6. Cy paid 7. Di paid 8. Ed paid 9."
    assert values(reader(inventing).extract(text, output=Plain, chunk_tokens=24)) == payments_in(text)


def test_a_record_with_a_value_that_is_not_in_the_text_gets_a_second_look():
    text = "Al paid 5. Bo paid 6. Cy paid 7. Di paid 8. Ed paid 9. Fay paid 3. Rain fell. Gus paid two."

    def inventing(chunk):
        invented = [{"who": "Rain", "sum": 0}] * ("Al" in chunk)
        return payments_in(chunk) + invented + [{"who": "Gus", "sum": 2}] * ("Gus" in chunk)

    found = values(reader(inventing).extract(text, output=Quoted, chunk_tokens=200))
    assert found == [*payments_in(text), {"who": "Gus", "sum": 2}]


def test_a_record_that_mixes_up_two_lines_is_replaced_by_theirs():
    def mixing(chunk):
        found = payments_in(chunk)
        return [{**found[0], "sum": found[2]["sum"]}, found[1]] if len(found) == 3 else found

    assert values(reader(mixing).extract(lines(3), output=Quoted, chunk_tokens=200)) == payments_in(lines(3))


def test_a_record_whose_quote_is_not_in_the_text_is_skipped():
    model = reader(lambda chunk: [{"who": "Zed", "sum": 1}, *payments_in(chunk)])
    assert values(model.extract("Al paid 5.", output=Quoted)) == [{"who": "Al", "sum": 5}]


def test_check_gets_one_record_at_a_time():
    seen = []
    assert reader().extract(lines(2), output=Plain, check=seen.append).value == seen


def test_records_in_the_models_own_words_are_kept():
    result = reader(lambda chunk: [f"about {chunk[0]}"]).extract(
        "A b.\n\nC d e f g.", output=str, chunk_tokens=8
    )
    assert result.value == ["about A", "about C"]


class Picky(Plain):
    @field_validator("sum")
    @classmethod
    def not_this_one(cls, value):
        if value == 107:
            raise ValueError("unlucky")
        return value


def test_a_failure_is_reported_with_its_place_and_the_rest_is_kept():
    text = lines(16)
    with pytest.warns(UserWarning, match=r"characters \d+ to \d+.*unlucky"):
        result = reader().extract(text, output=Picky, chunk_tokens=60)
    assert values(result) == [each for each in payments_in(text) if each["sum"] != 107]
    assert {"paid 107" in text[slice(*failure.span)] for failure in result.failures} == {True}


def test_a_failure_is_raised_if_there_is_no_record():
    with pytest.raises(gbnf.GenerationError, match=r"characters 0 to 12.*unlucky"):
        reader().extract("Al paid 107.", output=Picky)


def test_a_reply_that_runs_out_of_tokens_is_asked_for_in_parts():
    result = reader().extract(lines(8), output=Plain, chunk_tokens=80, max_tokens=90)
    assert (values(result), result.failures) == (payments_in(lines(8)), ())


@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_a_schema_with_references_and_a_list_are_outputs_too(dialect):
    properties = {"who": {"$ref": "#/definitions/name"}, "sum": {"type": "integer"}}
    schema = {
        **dialect,
        "definitions": {"name": {"type": "string", "x-quote": True}},
        "properties": properties,
    }
    schema |= {"type": "object", "required": ["who", "sum"]}
    listed = {"type": "array", "items": Quoted.model_json_schema(), "minItems": 1}
    for output in (schema, gbnf.Grammar.from_json_schema(schema), listed, list[Quoted]):
        result = reader().extract("So Al paid 5.", output=output)
        assert (values(result), result.fields["/0/who"].span) == ([{"who": "Al", "sum": 5}], (3, 5))


def test_an_example_has_a_record_or_a_list_of_them():
    model, one = reader(), Plain(who="Cy", sum=1)
    model.extract("Al paid 5.", output=Plain, examples=[("Cy paid 1.", one), ("Cy gave 1.", [one])])
    assert model.vocabulary.detokenize(model.backend.prompts[0]).count('[{"who": "Cy", "sum": 1}]') == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": b"x"}, "text must be"),
        ({"output": None}, "type or JSON Schema of a record"),
        ({"source": "x"}, "takes no source"),
        ({"chunk_tokens": 0}, "chunk_tokens"),
        ({"sytem": "x"}, "did you mean 'system'"),
        ({"examples": [("x", {"who": 1})]}, "examples"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        reader().extract(**{"text": "x", "output": Plain, **arguments})
