"""One row for each behaviour: a schema, values that its grammar holds, and values that it does not."""

import json

import pytest

from gbnf import Grammar
from gbnf.grammar import constraint_of
from gbnf.schema.compiler import compile_schema
from tests.support import stock
from tests.support.schemas import DRAFTS

INT, STR = {"type": "integer"}, {"type": "string"}


def obj(properties=None, **more):
    return {"type": "object", **({} if properties is None else {"properties": properties}), **more}


def array(**more):
    return {"type": "array", **more}


def tagged(tag, **properties):
    return obj({"kind": {"const": tag}, **properties}, required=["kind"])


CASES = {
    "true": (True, [None, 1.5, "", [[]], {"a": {}}], []),
    "types": ({"type": ["integer", "null"]}, [0, -7, None], [1.5, "1", True]),
    "enum keeps types apart": (
        {"enum": [1, "a", [True], {"k": None}]},
        [1, "a", [True], {"k": None}],
        [True, [1], {}],
    ),
    "enum under siblings": ({"enum": ["a", "bb", 3], "type": "string", "minLength": 2}, ["bb"], ["a", 3]),
    "nullable": ({**STR, "nullable": True}, ["a", None], [1]),
    "nullable beside allOf": ({"allOf": [INT], "nullable": True}, [1, None], ["a"]),
    "allOf": (
        {"allOf": [obj({"a": INT}, required=["a"]), obj({"a": {"minimum": 2}})]},
        [{"a": 2}],
        [{"a": 1}, {}],
    ),
    "oneOf is exact": ({"oneOf": [INT, {"type": "number", "minimum": 2}]}, [1, 2.5], [2, 1.5]),
    "oneOf of open objects": (
        {"oneOf": [obj({"a": INT}, required=["a"]), obj({"b": INT}, required=["b"])]},
        [{"a": 1}, {"b": 1}, {"a": 1, "b": "x"}],
        [{}, {"a": 1, "b": 1}, {"b": 1, "a": 1}],
    ),
    "an unsatisfiable branch is dropped": (
        {"anyOf": [{**INT, "minimum": 2, "maximum": 1}, STR]},
        ["a"],
        [1, 2],
    ),
    "not of words": ({**STR, "not": {"enum": ["a", "ab"]}}, ["", "b", "abc"], ["a", "ab"]),
    "not of items": (array(**{"not": {"items": INT}}), [[1, "a"], [None]], [[], [1, 2]]),
    "not of other keys": (obj(**{"not": {"additionalProperties": INT}}), [{"a": 1, "b": ""}], [{}, {"a": 1}]),
    "if": (
        {**obj({"n": INT, "unit": STR}), "if": {"required": ["n"]}, "then": {"required": ["unit"]}},
        [{}, {"unit": "m"}, {"n": 1, "unit": "m"}],
        [{"n": 1}],
    ),
    "if on a later key": (
        {
            **obj({"v": {}, "k": INT}, required=["v", "k"]),
            "allOf": [
                {
                    "if": {"properties": {"k": {"const": n}}},
                    "then": {"properties": {"v": obj({f"x{n}": INT})}},
                }
                for n in range(30)
            ],
        },
        [{"v": {"x3": 1}, "k": 3}, {"v": {"x3": ""}, "k": 4}, {"v": 1, "k": 30}],
        [{"v": {"x3": ""}, "k": 3}, {"v": 1, "k": 29}],
    ),
    "dependentRequired": (
        obj({"a": {}, "b": {}}, dependentRequired={"b": ["a"]}),
        [{"a": 1, "b": 1}],
        [{"b": 1}],
    ),
    "dependencies": (
        {"$schema": DRAFTS[7], **obj({"a": {}, "b": {}}), "dependencies": {"a": {"properties": {"b": INT}}}},
        [{"b": ""}, {"a": 1, "b": 1}],
        [{"a": 1, "b": ""}],
    ),
    "overlapping patterns": (
        obj(patternProperties={"^a": INT, "z$": {"minimum": 5}}, additionalProperties=False),
        [{"a": 1, "az": 5, "z": "x"}],
        [{"az": 4}, {"az": "x"}, {"b": 1}],
    ),
    "a pattern covers listed keys": (
        obj({"ab": {}}, patternProperties={"^a": INT}),
        [{"ab": 1}],
        [{"ab": ""}],
    ),
    "propertyNames": (obj(propertyNames={"maxLength": 2}), [{"ab": 1, "": 2}], [{"abc": 1}]),
    "property counts": (
        obj({"a": {}, "b": {}, "c": {}}, minProperties=1, maxProperties=2, additionalProperties=False),
        [{"b": 1}, {"a": 1, "c": 1}],
        [{}, {"a": 1, "b": 1, "c": 1}],
    ),
    "few free keys are counted": (
        obj(propertyNames={"enum": ["a", "b", "c"]}, minProperties=2),
        [{"a": 1, "c": 1}],
        [{"a": 1}],
    ),
    "unevaluatedProperties": (
        obj(anyOf=[{"properties": {"a": INT}}, {"properties": {"b": INT}}], unevaluatedProperties=False),
        [{}, {"a": 1}, {"a": 1, "b": 1}],
        [{"c": 1}, {"a": 1, "b": ""}],
    ),
    "tuple": (
        array(prefixItems=[INT, STR], items=False, minItems=1),
        [[1], [1, ""]],
        [[], [1, 1], [1, "", 1]],
    ),
    "old tuple": (
        {"$schema": DRAFTS[4], "items": [INT], "additionalItems": STR},
        [[1, "", ""]],
        [[1, 1], [""]],
    ),
    "old tuple, undeclared": ({"items": [INT], "additionalItems": False}, [[1]], [[1, 1]]),
    "additionalItems without a tuple": (
        {"$schema": DRAFTS[7], "items": True, "additionalItems": False},
        [[1]],
        [],
    ),
    "contains": (
        array(contains=INT, minContains=2, maxContains=3),
        [[1, "", 2], [1, 2, 3]],
        [[1, ""], [1] * 4],
    ),
    "unevaluatedItems": (
        array(prefixItems=[INT], contains=STR, unevaluatedItems={"type": "null"}),
        [[1, "", None]],
        [[1, "", 1], [1]],
    ),
    "unique over an enum": (
        array(items={"enum": ["a", "b", 1, [1]]}, uniqueItems=True),
        [[], ["b", "a"], [[1], 1, "a", "b"]],
        [["a", "a"], [[1], "a", [1]]],
    ),
    "unique over few integers": (
        array(items={**INT, "minimum": 1, "maximum": 3}, uniqueItems=True),
        [[3, 1]],
        [[1, 1]],
    ),
    "unique with one item": (array(maxItems=1, uniqueItems=True), [[{"a": 1}]], [[1, 2]]),
    "length counts characters": ({**STR, "minLength": 2, "maxLength": 2}, ["😀\n", '"\\'], ["😀", "abc"]),
    "pattern with length": ({**STR, "pattern": "^a+(-b+)*$", "maxLength": 4}, ["aa-b"], ["aa-bb", "a-"]),
    "look-aheads": ({**STR, "pattern": r"^(?=.*\d)(?!.*_)\w{4,}$"}, ["abc1"], ["abcd", "ab_1", "a1"]),
    "unicode property": ({**STR, "pattern": r"^\p{Lu}\P{Lu}*$"}, ["Éa1"], ["éa", "ÉÉ"]),
    "ECMA classes": ({**STR, "pattern": r"^\d\w$"}, ["1_"], ["٣a", "1é", "1a\n"]),
    "format with pattern": ({**STR, "format": "date", "pattern": "^2024"}, ["2024-02-29"], ["2023-01-01"]),
    "unknown format": ({**STR, "format": "shoe-size"}, ["anything"], [1]),
    "exclusive bounds": (
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        [0.5, 5e-05, 0.9999999999999999],
        [0, 0.0, 1, 1.0, -0.5],
    ),
    "draft 4 bounds": ({"$schema": DRAFTS[4], **INT, "maximum": 3, "exclusiveMaximum": True}, [2], [3]),
    "64-bit bounds": ({**INT, "minimum": -(2**63), "maximum": 2**63 - 1}, [-(2**63), 2**63 - 1], [2**63]),
    "decimal multiples": ({"type": "number", "multipleOf": 0.01}, [19.99, 3, -0.5], [0.001, 19.995]),
    "large multiples": ({**INT, "multipleOf": 1_000_000}, [0, 7_000_000], [100_000, 1_000_001]),
    "few multiples": ({**INT, "multipleOf": 99_991, "minimum": 1, "maximum": 10**6}, [199_982], [199_983]),
    "recursion": (
        obj({"next": {"$ref": "#"}, "n": INT}),
        [{"next": {"next": {"n": 1}}}],
        [{"next": {"n": ""}}],
    ),
    "an endless branch is dropped": (
        {
            "anyOf": [{"$ref": "#/$defs/e"}, INT],
            "$defs": {"e": obj({"a": {"$ref": "#/$defs/e"}}, required=["a"])},
        },
        [1],
        [{"a": 1}, {}],
    ),
    "siblings of $ref": ({"$ref": "#/$defs/i", "minimum": 1, "$defs": {"i": INT}}, [1], [0, "a"]),
    "old siblings of $ref": (
        {"$schema": DRAFTS[7], "$ref": "#/definitions/i", "minimum": 1, "definitions": {"i": INT}},
        [0],
        ["a"],
    ),
    "escaped pointer": ({"$ref": "#/$defs/a~1b~0%25", "$defs": {"a/b~%": INT}}, [1], ["a"]),
    "anchor": ({"$ref": "#i", "$defs": {"x": {"$anchor": "i", **INT}}}, [1], ["a"]),
    "$id": ({"$id": "https://a.test/r", "$ref": "i", "$defs": {"x": {"$id": "i", **INT}}}, [1], ["a"]),
    "$recursiveRef": (
        {
            "$schema": DRAFTS[2019],
            "$id": "https://a.test/short",
            "$recursiveAnchor": True,
            "$ref": "tree",
            "maxItems": 1,
            "$defs": {"t": {"$id": "tree", "$recursiveAnchor": True, **array(items={"$recursiveRef": "#"})}},
        },
        [[[[]]]],
        [[[[], []]]],
    ),
    "a later draft's keyword is no keyword": ({"$schema": DRAFTS[4], "const": 1}, [2], []),
    "many tags": (
        {"oneOf": [tagged(f"t{n}", x=INT) for n in range(300)]},
        [{"kind": "t7", "x": 1}],
        [{"kind": "t"}],
    ),
    "many constants": ({**INT, "oneOf": [{"const": n} for n in [*range(3000), 5]]}, [0, 2999], [5, 3000]),
}


@pytest.mark.parametrize(("schema", "valid", "invalid"), CASES.values(), ids=CASES)
def test_keyword(schema, valid, invalid):
    grammar = Grammar.from_json_schema(schema, whitespace="flexible", extra_keys=True)
    portable = grammar.to_gbnf()
    for values, verdict in ((valid, True), (invalid, False)):
        for value in values:
            text = json.dumps(value, ensure_ascii=False)
            assert grammar.accepts(text) == verdict, text
            assert stock.accepts(portable, text) == verdict, text
            assert constraint_of(grammar).schema.is_valid(value) == verdict, text


FORMATS = {
    "date": (
        ["2024-02-29", "2000-02-29", "0001-12-31"],
        ["2023-02-29", "1900-02-29", "2024-04-31", "0000-01-01"],
    ),
    "time": (["23:59:59Z", "08:30:06.283+05:30"], ["24:00:00Z", "08:30:06", "08:60:00Z"]),
    "date-time": (["2024-01-31T08:30:06-08:00"], ["2024-02-30T08:30:06Z", "2024-01-31 08:30:06Z"]),
    "duration": (["P4DT12H30M5S", "P2W", "PT1M"], ["P", "PT", "P1D2H", "P1Y2W"]),
    "email": (["a.b+c@example.com", '"a b"@[127.0.0.1]'], ["a", "a..b@c.d", "a@-b.c", "é@a.b"]),
    "idn-email": (["é@bücher.de"], ["é"]),
    "hostname": (["a-1.b", ".".join(["a" * 63] * 3 + ["a" * 61])], ["-a", "a_b", "a" * 64, "a." * 127 + "a"]),
    "ipv4": (["192.168.0.255"], ["256.0.0.1", "01.2.3.4", "1.2.3"]),
    "ipv6": (["::", "1:2:3:4:5:6:7:8", "::ffff:1.2.3.4", "1::8"], ["1::2::3", "12345::", "1:2:3:4:5:6:7"]),
    "uri": (["https://u@[::1]:80/a%20b?q#f", "urn:a:b"], ["/a", "http://a b", "http://a/%2", "http://é"]),
    "uri-reference": (["../a?b", "", "#f"], ["a b", "\\a"]),
    "iri": (["http://é.de/ü"], ["/é"]),
    "iri-reference": (["/é"], ["é é"]),
    "uri-template": (["/a/{b}{?c,d:3}"], ["/{a"]),
    "uuid": (["2eb8aa08-AA98-11ea-b4aa-73b441d16380"], ["2eb8aa08aa9811eab4aa73b441d16380"]),
    "json-pointer": (["", "/a~0/0"], ["a", "/~2"]),
    "relative-json-pointer": (["0#", "2/a"], ["/a", "01/a"]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_format(name):
    grammar = Grammar.from_json_schema({"type": "string", "format": name})
    valid, invalid = FORMATS[name]
    for text in valid + invalid:
        assert grammar.accepts(json.dumps(text, ensure_ascii=False)) == (text in valid), text
        assert constraint_of(grammar).schema.is_valid(text) == (text in valid), text


def test_a_pattern_is_read_in_the_dialect_named_beside_it():
    schema = {"type": "string", "pattern": r"^\w+$"}
    for dialect, verdict in (("ecma", False), ("rust", True), ("python", True)):
        compiled = compile_schema(schema | {"x-pattern-dialect": dialect})
        assert compiled.is_valid("Zoë") == verdict
        assert Grammar.from_json_schema(compiled.schema).accepts('"Zoë"') == verdict


def test_a_schema_may_declare_a_check_that_no_keyword_expresses():
    compiled = compile_schema({"items": {"x-unenforced": "it must be prime"}})
    assert compiled.unenforced == (("/items/x-unenforced", "x-unenforced", "it must be prime"),)


def test_a_limit_on_places_is_no_limit_on_digits():
    schema = {"type": "number", "multipleOf": 0.01, "exclusiveMaximum": 10**18}
    assert Grammar.from_json_schema(schema).accepts("12345678901234567.89")
    assert not Grammar.from_json_schema(schema).accepts("12345678901234567.891")
    assert compile_schema(schema).is_valid(12345678901234567.89)
