import itertools
import pickle
import re

import pydantic
import pytest

import gbnf
from gbnf import Grammar
from gbnf.constraints.composition import captures
from gbnf.debug.explain import rules_of_pieces
from gbnf.grammar import constraint_of
from tests.support import stock


class Person(pydantic.BaseModel):
    name: str
    age: int


def captured(grammar, text):
    return [(name, text[start:end]) for name, _, start, end in captures(constraint_of(grammar).tree, text)]


def test_each_kind_of_binding_is_portable():
    grammar = Grammar.from_string(
        'root ::= notes "Found " person " " count " " my_code " " items',
        rules={
            "notes": Grammar.text_without("Found"),
            "person": Person,
            "count": {"type": "integer", "maximum": 9},
            "my_code": re.compile("[A-Z]{2}"),
            "items": Grammar.from_lark('start: start "," "x" | "x"'),
        },
    )
    good = 'Hm. Found {"name": "A", "age": 3} 7 AB x,x'
    exported, copy = grammar.to_gbnf(), pickle.loads(pickle.dumps(grammar))
    for old, new in [("", ""), ("3}", '"3"}'), ("7", "10"), ("AB", "A"), ("x,x", "x,"), ("Hm", "Found")]:
        text = good.replace(old, new)
        assert grammar.accepts(text) == copy.accepts(text) == stock.accepts(exported, text) == (text == good)
    assert all(grammar.accepts(grammar.example(seed=seed)) for seed in range(5))


def test_names_never_clash():
    inner = Grammar.from_string('root ::= item b\nitem ::= "i"\nb ::= "j"')
    text = 'root ::= a b item a-item string p\nitem ::= "1"\na-item ::= "2"\nstring ::= "3"'
    grammar = Grammar.from_string(text, rules={"a": inner, "b": inner, "p": {"type": "string"}})
    assert grammar.accepts('ijij123"s"') and stock.accepts(grammar.to_gbnf(), 'ijij123"s"')
    assert captured(grammar, 'ijij123"s"') == [("a", "ij"), ("b", "ij"), ("p", '"s"')]


def test_each_piece_of_a_reply_has_the_users_rule():
    tree = constraint_of(Grammar.from_string('root ::= "Found " n "."', rules={"n": list[int]})).tree
    pieces = ["hm ", "Found", " [", "1]", ".", ""]
    assert rules_of_pieces(tree, pieces, "Found [1].") == ["", "root", "n", "n", "root", "root"]


def test_a_recursive_schema_is_one_capture():
    grammar = Grammar.from_string('root ::= (n ";")*', rules={"n": {"type": "array", "items": {"$ref": "#"}}})
    assert captured(grammar, "[[], [[]]];[];") == [("n", "[[], [[]]]"), ("n", "[]")]


def test_captures_inside_a_bound_grammar_have_dotted_names():
    inner = Grammar.from_string('root ::= "<" n ">"', rules={"n": int})
    grammar = Grammar.from_lark('start: n tag\n%ignore " "', rules={"tag": inner, "n": bool})
    assert captured(grammar, "true <12>") == [("n", "true"), ("tag", "<12>"), ("tag.n", "12")]


@pytest.mark.parametrize(
    ("text", "sample", "expected"),
    [
        ("root ::= .* n .*", "is 1234!", [("n", "1234")]),
        ("root ::= (. | n)*", "12 and 345", [("n", "12"), ("n", "345")]),
        ('root ::= "" | . root | n root', "12 and 345", [("n", "12"), ("n", "345")]),
        ("root ::= free n free", "is 1234!", [("free", "is "), ("n", "1234"), ("free", "!")]),
        ("root ::= <think> !</think>* </think> n", "<think>1 2</think>34", [("n", "34")]),
    ],
)
@pytest.mark.filterwarnings("ignore:rule 'free' is bound")
def test_of_several_readings_that_with_whole_values_counts(text, sample, expected):
    grammar = Grammar.from_string(text, rules={"n": int, "free": Grammar.text_without("\n")})
    assert captured(grammar, sample) == expected


def test_a_file_takes_rules_and_the_layout_of_their_json(tmp_path):
    (tmp_path / "g.gbnf").write_text('root ::= "=" n')
    assert Grammar.from_file(tmp_path / "g.gbnf", rules={"n": list[int]}, whitespace="compact").accepts(
        "=[1,2]"
    )


def test_no_keyword_is_dropped_in_silence():
    with pytest.raises(gbnf.SchemaError, match="rule 'tags'"):
        Grammar.from_string("root ::= tags", rules={"tags": set[str]})
    with pytest.warns(UserWarning, match="uniqueItems"):
        grammar = Grammar.from_string("root ::= tags", rules={"tags": set[str]}, strict=False)
    assert [gap.keyword for gap in grammar.unenforced] == ["uniqueItems"]


@pytest.mark.parametrize(
    ("text", "rules", "error", "said"),
    [
        ("root ::= persn", {"person": Person}, gbnf.GrammarError, "did you mean 'person'"),
        ('root ::= a\na ::= "x"', {"a": int}, gbnf.GrammarError, "also bound"),
        ("root ::= a", {"a": "[0-9]+"}, TypeError, r"rules\['a'\].*re.compile"),
        ("root ::= a", {"a": {"type": "strng"}}, gbnf.SchemaError, r"rules\['a'\]: at #/type"),
        ("root ::= a", {"a": Grammar.from_string("root ::= root")}, gbnf.GrammarError, "bound to 'a'"),
        ("root ::= a", [int], TypeError, "must be a dict"),
    ],
)
def test_bad_bindings(text, rules, error, said):
    with pytest.raises(error, match=said):
        Grammar.from_string(text, rules=rules)


def test_an_unused_binding_is_warned_of():
    with pytest.warns(UserWarning, match="'spare' is bound, but") as caught:
        Grammar.from_string('root ::= "a"', rules={"spare": int})
    assert caught[0].filename == __file__


class Adult(Person):
    @pydantic.field_validator("name")
    @classmethod
    def shouted(cls, name):
        return name.upper()


@pytest.mark.parametrize("engine", ["numpy", "llama.cpp"])
def test_a_model_gives_validated_captures(model, engine):
    rules = {"person": Adult, "n": {"enum": [1, 2]}, "code": re.compile("[A-Z]{2}"), "never": bool}
    grammar = Grammar.from_string('root ::= "Found " person " " n n code never{0}', rules=rules)
    reply = model.generate("Ada is 36. Give her name and age as JSON.", output=grammar, engine=engine)
    [person] = reply.captures["person"]
    assert person == Adult.model_validate_json(reply.text[len("Found ") : -5]) and person.name.isupper()
    assert reply.captures["n"] == [int(digit) for digit in reply.text[-4:-2]]
    assert (reply.captures["code"], reply.captures["never"]) == ([reply.text[-2:]], [])


@pytest.mark.parametrize("phrases", [(), ("aba",), ("aab", "ab"), ("abab", "ba", "cc"), ("aa", "abc", "b")])
def test_text_without(phrases):
    grammar = Grammar.text_without(*phrases)
    for text in ("".join(each) for length in range(6) for each in itertools.product("abc", repeat=length)):
        assert grammar.accepts(text) == (not any(phrase in text for phrase in phrases))


@pytest.mark.parametrize(("phrase", "said"), [("", "empty"), (["a"], r"\*phrases"), ("a" * 40_000, "limit")])
def test_bad_phrases(phrase, said):
    with pytest.raises((gbnf.GrammarError, TypeError), match=said):
        Grammar.text_without(phrase)
