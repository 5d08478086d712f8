"""jsonschema judges random schemas. GBNF_FUZZ_SECONDS makes each test run that long."""

import json
import math
from itertools import permutations, product

from jsonschema.validators import validator_for

from gbnf import SchemaError
from gbnf.constraints.constraint import MATCHERS, Constraint
from gbnf.grammar import grammar_of
from gbnf.matching.expressions.endings import shortest_ending
from gbnf.matching.expressions.text import after_text, matches
from gbnf.schema.compiler import compile_schema
from gbnf.schema.parse.dialects import UNDECLARED, subschemas
from gbnf.syntax.examples import example
from tests.support.patterns import fuzz_runs
from tests.support.schemas import DRAFTS, random_object, random_object_schema, random_schema, random_value


def key_orders(value):
    if isinstance(value, list):
        return [list(items) for items in product(*map(key_orders, value))]
    if not isinstance(value, dict):
        return [value]
    return [
        dict(zip(keys, items, strict=True))
        for keys in permutations(value)
        for items in product(*(key_orders(value[key]) for key in keys))
    ]


def check_against_jsonschema(seed, rng):
    schema = random_schema(rng, rng.choice([*DRAFTS, 2020, 2020]), rng.choice([1, 2, 2, 3]))
    judge = validator_for(schema)(schema)
    values = [random_value(rng) for _ in range(30)]
    try:
        compiled = compile_schema(schema, whitespace="flexible", extra_keys=True)
        closed = compile_schema(schema)
    except SchemaError as error:
        if "too complex" not in str(error):
            assert "allows no value" in str(error), (seed, schema)
            assert not any(map(judge.is_valid, values)), (seed, schema)
        return
    grammar = grammar_of(Constraint(compiled.tree, compiled))
    for value in values:
        valid = judge.is_valid(value)
        assert compiled.is_valid(value) == valid, (seed, schema, value)
        accepted = any(grammar.accepts(json.dumps(v, ensure_ascii=False)) for v in key_orders(value))
        assert accepted == valid or (accepted and compiled.unenforced), (seed, schema, value, valid)
    for each, number in product((compiled, closed), range(3)):
        text = example(each.tree, number)
        # Python's `$` also matches before a last line break, and its `.` more than ECMA-262's.
        if not each.unenforced:
            assert each.is_valid(json.loads(text)), (seed, schema, text)
            if "multipleOf" not in json.dumps(schema) and "\\n" not in text and "\\r" not in text:
                assert judge.is_valid(json.loads(text)), (seed, schema, text)


def test_a_grammar_holds_exactly_the_valid_values():
    for seed, rng in fuzz_runs(250):
        check_against_jsonschema(seed, rng)


def test_keys_in_any_order_are_held_exactly():
    for seed, rng in fuzz_runs(100):
        schema = random_schema(rng, rng.choice([*DRAFTS, 2020, 2020]), rng.choice([1, 2, 2, 3]))
        if rng.random() < 0.7:
            schema = random_object_schema(rng)
        try:
            compiled = compile_schema(
                schema, whitespace="flexible", extra_keys=True, key_order="any", portable=False
            )
        except SchemaError:
            continue
        judge, constraint = validator_for(schema)(schema), Constraint(compiled.tree, compiled)
        start = MATCHERS.compile(compiled.tree).start
        values = [random_value(rng) for _ in range(15)] + [random_object(rng) for _ in range(25)]
        values += [json.loads(example(compiled.tree, number)) for number in range(5)]
        for value in values:
            text = json.dumps(shuffled(value, rng), ensure_ascii=False)
            valid, accepted = compiled.is_valid(value), constraint.accepts(text)
            if value in values[:40]:  # An example may have numbers that json.dumps spells otherwise.
                assert judge.is_valid(value) == valid and (accepted or not valid), (seed, schema, text)
            assert valid or not accepted or compiled.unenforced, (seed, schema, text)
            if isinstance(value, dict) and value:
                again = json.dumps(dict([rng.choice(list(value.items()))]), ensure_ascii=False)
                assert not constraint.accepts(f"{text[:-1]}, {again[1:]}"), (seed, schema, text)
            if not compiled.unenforced:
                check_ending(compiled, start, text[: rng.randrange(len(text))], (seed, schema))


def check_ending(compiled, start, text, case):
    """Whatever can be begun can be ended, and only in a valid way."""
    state = after_text(start, text)
    if state is not None:
        ending = b"".join(shortest_ending(state))
        assert matches(state, ending.decode()), (*case, text)
        pairs = []
        value = json.loads(
            text.encode() + ending, object_pairs_hook=lambda each: pairs.append(each) or dict(each)
        )
        if all(len(each) == len(dict(each)) for each in pairs) and "uniqueItems" not in str(case):
            assert compiled.is_valid(value), (*case, text)


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


def test_a_range_holds_exactly_the_numbers_in_it():
    def number(rng):
        digits = rng.choice([0, 0, 1, 3, 17])
        value = round(rng.uniform(-1, 1) * 10 ** rng.choice([-7, -2, 0, 1, 2, 5, 18]), digits)
        return int(value) if not digits and rng.random() < 0.8 else value

    for seed, rng in fuzz_runs(40):
        bounds = sorted([number(rng), number(rng)])
        names = [
            rng.choice(["minimum", "exclusiveMinimum", "x"]),
            rng.choice(["maximum", "exclusiveMaximum", "y"]),
        ]
        schema = {
            "type": rng.choice(["number", "number", "integer"]),
            **dict(zip(names, bounds, strict=True)),
        }
        judge = validator_for(schema)(schema)
        values = [number(rng) for _ in range(30)] + [bound + step for bound in bounds for step in (-1, 0, 1)]
        values += [math.nextafter(bound, side) for bound in bounds if bound for side in (-math.inf, math.inf)]
        if schema["type"] == "integer":
            values = [int(value) if value == int(value) else value for value in values]
        try:
            compiled = compile_schema(schema, whitespace="flexible")
        except SchemaError:
            assert not any(map(judge.is_valid, values)), (seed, schema)
            continue
        grammar = grammar_of(Constraint(compiled.tree, compiled))
        for value in values:
            text = json.dumps(value + 0)
            assert grammar.accepts(text) == judge.is_valid(value), (seed, schema, text)
        for text in (example(compiled.tree, n) for n in range(10)):
            assert judge.is_valid(json.loads(text)) and math.isfinite(float(text)), (seed, schema, text)


def test_a_damaged_schema_gives_a_grammar_or_a_schema_error():
    keywords = [*sorted(UNDECLARED.keywords), "$id", "id", "$anchor", "$dynamicAnchor", "$schema", "$defs"]
    odd = [
        "#",
        "#/definitions",
        "#/a/0",
        "#x",
        "a.json",
        "http://[",
        "(",
        "date",
        "\ud800",
        10**400,
        1e308,
        -1e-300,
    ]
    odd += [math.inf, math.nan, 10**6, {"$ref": "#"}, [{}], {"a": {}}, DRAFTS[4], DRAFTS[2020]]
    for seed, rng in fuzz_runs(400):
        schema = random_schema(rng, rng.choice(list(DRAFTS)), 2)
        if rng.random() < 0.5:
            del schema["$schema"]
        places = [schema]
        for place in places:
            places += [inner for _, inner in subschemas(place)]
        for _ in range(rng.randint(1, 3)):
            damage = rng.choice(odd) if rng.random() < 0.6 else random_value(rng)
            rng.choice(places)[rng.choice(keywords)] = json.loads(json.dumps(damage))
        try:
            compiled = compile_schema(schema)
        except SchemaError as error:
            assert error.pointer == "" or error.pointer.startswith("/"), (seed, schema)
        else:
            assert compiled.tree.rules["root"], (seed, schema)
            compiled.is_valid(random_value(rng))
