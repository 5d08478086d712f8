import json
import re
import sys
from html.parser import HTMLParser
from pathlib import Path

import jsonschema
import pytest
from typer.testing import CliRunner

import gbnf
from gbnf.cli.main import app
from tests.support import stock

MENU = 'root ::= size " " drink\nsize ::= "small" | "large"\ndrink ::= "tea" | "coffee"\n'
ORDER = {
    "type": "object",
    "properties": {
        "id": {"type": "integer", "maximum": 100},
        "items": {
            "type": "array",
            "items": {"type": "object", "properties": {"a": {"enum": ["é"]}, "b": {}}},
        },
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
    },
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my menu.gbnf").write_text(MENU, encoding="utf-8")
    Path("order.json").write_text(json.dumps(ORDER, indent=2), encoding="utf-8")


def run(*arguments, stdin=None, status=0):
    result = CliRunner().invoke(app, list(arguments), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def report(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.ids, self.links, self.text = set(), set(), set(), ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.ids.update(value for name, value in attributes if name == "id")
        self.links.update(value for name, value in attributes if name.endswith(("href", "src")))

    def handle_data(self, data):
        self.text += data

    def is_self_contained(self):
        return self.links <= {f"#{name}" for name in self.ids} and not self.tags & {"script", "link", "img"}


def test_check_shows_each_finding_and_a_summary():
    assert run("check", "-", stdin='root ::= "a" drnk\ndrink ::= " "*\n', status=1).stdout.split("\n") == [
        "error: rule 'drnk' is not defined",
        " --> <stdin>:1:14",
        '1 | root ::= "a" drnk',
        "  |              ^^^^",
        "  = hint: did you mean 'drink'?",
        "",
        "warning: this whitespace has no bound, so a model can write it for ever",
        " --> <stdin>:2:11",
        '2 | drink ::= " "*',
        "  |           ^^^^",
        "  = hint: give it a bound, such as {0,20}",
        "",
        "<stdin>: 1 error, 1 warning",
        "",
    ]


def test_check_goes_on_after_a_bad_file():
    reports = report("check", "missing.gbnf", "my menu.gbnf", "json", "person", status=1)
    assert [each["ok"] for each in reports] == [False, True, True, True]
    assert "no such file" in reports[0]["diagnostics"][0]["message"]


def test_warnings_can_be_allowed():
    run("check", "-", stdin='root ::= " "*', status=1)
    run("check", "-", "--allow-warnings", stdin='root ::= " "*')
    run("check", "-", "--allow-warnings", stdin="root ::= x", status=1)


def test_check_of_a_schema_in_an_envelope():
    schema = {"type": "array", "minItem": 1, "uniqueItems": True}
    text = json.dumps({"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}, indent=1)
    found = report("check", "-", stdin=text, status=1)[0]["diagnostics"]
    assert [(each["code"], each["pointer"], each["line"]) for each in found] == [
        ("misspelt-keyword", "/minItem", 7),
        ("unenforced", "/uniqueItems", 8),
    ]
    assert "minItems" in found[0]["hint"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"type": "strng"}', "/type"),
        ("type: [object\n", "YAML"),
        ("// why\n{}", "comments"),
        ("[1]", "object"),
    ],
)
def test_check_of_a_bad_schema(text, said):
    assert said in run("check", "-", stdin=text, status=1).stdout


def test_check_points_at_a_trailing_comma():
    (found,) = report("check", "-", stdin='{\n"enum": [1,]}', status=1)[0]["diagnostics"]
    assert (found["code"], found["line"]) == ("bad-file", 2)


def test_match_tells_wrong_from_incomplete():
    texts = ["small tea", "small co", "small milk", "small tea!", "small tea\n"]
    found = report("match", "my menu.gbnf", *(f"--text={text}" for text in texts), status=1)
    assert [each["status"] for each in found] == ["accepted", "incomplete", "wrong", "wrong", "final-newline"]
    assert (found[2]["column"], found[2]["expected"]) == (7, ['"tea"', '"coffee"'])
    assert found[2]["rules"] == ["root", "drink"]
    assert found[3]["expected"] == ["the end of the text"]


def test_match_notices_a_missing_final_newline():
    assert (
        "missing final newline" in run("match", "-", "--text", "a", stdin='root ::= "a\\n"', status=1).stdout
    )


def test_match_reads_files_as_people_save_them():
    Path("a.txt").write_bytes("- thé\r\n- tea\r\n".encode("utf-16"))
    assert (
        run("match", "list", "a.txt", "-", stdin="- tea\n").stdout == "a.txt: accepted\n<stdin>: accepted\n"
    )
    assert "accepted" in run("match", "-", "a.txt", stdin='root ::= ([^\\r\\n]+ "\\r\\n")+').stdout


def test_match_shows_the_tree_in_the_authors_names():
    grammar = 'root ::= sum_of\nsum_of ::= sum_of "+" n | n\nn ::= [0-9]'
    assert run("match", "-", "--text", "1+2", "--tree", stdin=grammar).stdout.split("\n")[1:-1] == [
        'root "1+2"',
        '  sum_of "1+2"',
        '    sum_of "1"',
        '      n "1"',
        '    n "2"',
    ]
    tree = report("match", "my menu.gbnf", "--text", "large tea", "--tree")[0]["tree"]
    assert [(part["rule"], part["text"]) for part in tree["children"]] == [
        ("size", "large"),
        ("drink", "tea"),
    ]


@pytest.mark.parametrize(
    ("text", "status", "path"),
    [
        (' {"id" :1 ,\n\n' + " " * 300 + '"items": [ ]}\n', "accepted", None),
        ('{"id": 300}', "wrong", "$.id"),
        ('{"items": [{}, {"a": 1}]}', "wrong", "$.items[1].a"),
        ('{"tags": [], "id": "x"}', "wrong", "$.id"),
        ('{"tags": ["a", "a"]}', "wrong", "$.tags"),
        ('{"id": 1 2}', "wrong", "$.id"),
        ('{"tags": ["a", ', "incomplete", "$.tags[1]"),
        ('{"tags": [], "items": [{"b": 1, "a": "é"}], "id": 1}', "key-order", "$"),
        ('{"id": 1, "other": 2}', "extra-key", "$.other"),
        ('{"items": [{"a": "\\u00e9"}]}', "spelling", "$.items[0].a"),
    ],
)
def test_match_of_a_schema(text, status, path):
    (found,) = report("match", "order.json", "--text", text, status=int(status != "accepted"))
    assert (found["status"], found.get("path")) == (status, path)


def test_many_optional_keys_in_reverse_are_only_a_key_order():
    keys = [f"k{i}" for i in range(60)]
    schema = json.dumps({"properties": {key: {"type": "null"} for key in keys}})
    found = report("match", "-", "--text", json.dumps(dict.fromkeys(reversed(keys))), stdin=schema, status=1)
    assert found[0]["status"] == "key-order"


def test_the_order_of_keys_is_given_for_the_object_at_fault():
    [found] = report("match", "order.json", "--text", '{"items": [{"b": 1, "a": "é"}]}', status=1)
    assert 'in $.items[0]: "a", "b";' in found["hint"]


def test_a_grammar_object_is_matched_in_its_own_layout():
    Path("ages_to_match.py").write_text("import gbnf\nAGES = gbnf.Grammar.from_type(dict[str, int])")
    found = report("match", "ages_to_match.py:AGES", "-t", '{"a": 1, "b": 2}', "-t", '{"a":1}', status=1)
    assert [each["status"] for each in found] == ["accepted", "wrong"]


def test_examples_are_one_a_line_and_repeatable():
    lines = run("examples", "list", "-n", "7", "--seed", "3").stdout.split("\n")[:-1]
    texts = [json.loads(line) if line.startswith('"') else line for line in lines]
    assert texts == report("examples", "list", "-n", "7", "--seed", "3")
    assert len(set(lines)) == 7
    assert len(set(run("examples", "my menu.gbnf", "-n", "4", "--seed", "0").stdout.splitlines())) == 4


def test_examples_of_a_schema_are_valid():
    for line in run("examples", "order.json", "-n", "20", "--seed", "0").stdout.splitlines():
        jsonschema.validate(json.loads(line), ORDER)


def test_convert_makes_forgiving_gbnf_load_in_llama_cpp():
    text = run("convert", "-", stdin='root ::= my_list\nmy_list ::= my_list "," "a"\n  | "a"').stdout
    assert stock.accepts(text, "a,a")
    assert not stock.accepts(text, "a,")


def test_convert_a_regex():
    assert run("convert", "--regex", "[0-9]{3}-[a-z]+").stdout == 'root ::= [0-9]{3} "-" [a-z]+\n'


@pytest.mark.parametrize("name", ["shapes_to_convert:Point", "shapes_to_convert.py:move"])
def test_convert_a_type_or_function(name):
    Path("shapes_to_convert.py").write_text(
        "import dataclasses\nprint('noise')\n"
        "@dataclasses.dataclass\nclass Point:\n    x: int\n"
        "def move(x: int): ...\n"
    )
    text = run("convert", name, "--whitespace", "compact").stdout
    assert stock.accepts(text, '{"x":1}')
    assert not stock.accepts(text, '{"x":"1"}')


def test_convert_drops_no_keyword_in_silence():
    assert "--no-strict" in run("convert", "order.json", status=1).stderr
    assert "uniqueItems" in run("convert", "order.json", "--no-strict", "-o", "out.gbnf").stderr
    assert gbnf.Grammar.from_file("out.gbnf").accepts('{"id": 1}')


def test_dump():
    grammar = 'root ::= [a-c] | "é"?'
    assert run("dump", "-", stdin=grammar).stdout == "root ::= [a-c] | root_1 \nroot_1 ::= [<U+00E9>] | \n"
    assert run("dump", "-", "--raw", stdin=grammar).stdout.endswith("1 root_1: CHAR(233) ALT(0) END(0)\n")
    assert report("dump", "-", stdin=grammar)["rules"][1] == [[3, 233], [1, 0], [0, 0]]
    assert run("dump", "-", stdin="root ::= <a> !<b>").stdout == "root ::= <a> !<b> \n"


def test_next():
    found = report("next", "my menu.gbnf", "--prefix", "sm")
    assert (found["characters"], found["forced"], found["complete"]) == ("[a]", "all ", False)
    assert report("next", "my menu.gbnf", "--prefix", "small ")["characters"] == "[ct]"
    assert "may end:    yes" in run("next", "my menu.gbnf", "--prefix", "small tea").stdout
    assert "wrong" in run("next", "my menu.gbnf", "--prefix", "medium", status=1).stdout


def test_next_with_a_model(model_path):
    found = report("next", "my menu.gbnf", "--prefix", "small", "-m", str(model_path), "--limit", "0")
    texts = [token["text"] for token in found["tokens"]]
    assert {" tea", " coffee", " "} <= set(texts)
    assert all(" tea".startswith(text) or " coffee".startswith(text) for text in texts)
    assert found["token_count"] == len(texts)


def test_trace(model_path):
    grammar = 'root ::= "<img src=x> " ("yes" | "no")'
    arguments = ("trace", "-", "Is <script>ice</script> cold?", "-m", str(model_path), "--threads", "1")
    found = report(*arguments, "--html", "trace.html", stdin=grammar)
    assert "".join(step["text"] for step in found["steps"]) == found["text"]
    assert gbnf.Grammar.from_string(grammar).accepts(found["text"])
    first = found["steps"][0]
    assert first["forced"] and first["removed_mass"] > 0.5 and not first["top"][0]["allowed"]
    removed = [step["removed_mass"] for step in found["steps"]]
    assert removed[found["hardest"][0]] == max(removed)
    page = Page("trace.html")
    assert page.is_self_contained()
    assert "Is <script>ice</script> cold?" in page.text
    assert "fought the model hardest" in run(*arguments, stdin=grammar).stdout


@pytest.mark.parametrize("name", ["sql", "invoice"])
def test_diagram_links_every_rule(name):
    run("diagram", name, "-o", "out.html")
    page = Page("out.html")
    assert page.is_self_contained()
    assert "svg" in page.tags and len(page.links) > 10


def test_diagram_shows_markup_as_text():
    run("diagram", "-", "-o", "out.html", stdin='root ::= "</svg><script>" [<&]{2,5} "" <img>')
    assert Page("out.html").is_self_contained()
    assert '"</svg><script>"' in Page("out.html").text


def test_diagram_without_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "railroad", None)
    assert "pip install 'llama-gbnf[diagram]'" in run("diagram", "json", "-o", "out.html", status=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        "check -",
        "match - --tree -t [red]\x1b[2J\x9b",
        "match - -t \x1b",
        "examples -",
        "convert -",
        "dump -",
        "next -",
    ],
)
def test_a_users_text_is_never_markup_or_an_escape(command):
    result = CliRunner().invoke(app, command.split(), input='root ::= "[red]\x1b[2J\x9b" " "*')
    assert not re.search("[\x1b\x9b]", result.output)
    assert "red" in result.output or command == "dump -"


@pytest.mark.parametrize(
    "command", ["check", "match -t bbx", "next", "examples", "convert", "dump", "diagram -o out.html"]
)
def test_the_deepest_grammar_gives_no_traceback(command):
    grammar = "root ::= (" + '("b" ' * 998 + '"a"' + ")" * 998 + ")?"
    result = run(*command.split(), "-", stdin=grammar, status=int(command.startswith(("check", "match"))))
    assert not result.stderr


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("dump jsno", 1, "did you mean the shipped 'json'"),
        ("dump .", 1, "folder"),
        ("dump root::=x", 1, "standard input"),
        ("convert no_such_module:Thing", 1, "cannot import no_such_module"),
        ("convert json:Nothing", 1, "has no Nothing"),
        ("convert --regex (", 1, "error:"),
        ("diagram json -o missing/out.html", 1, "cannot write"),
        ("convert person -o order.json/x", 1, "cannot write"),
        ("generate --schema json hello", 1, "use --grammar json"),
        ("diagram order.json -o order.json", 2, "is the input"),
        ("convert", 2, "FILE or --regex"),
        ("match -", 2, "standard input"),
        ("examples json -n -1", 2, "--count"),
    ],
)
def test_failures_have_a_message_and_a_status(command, status, said):
    result = run(*command.split(), status=status)
    assert said in result.stderr
    assert not result.stdout


def test_an_unreadable_input_loses_no_other_verdict():
    Path("good.txt").write_text("small tea")
    Path("latin.txt").write_bytes(b"caf\xe9!")
    arguments = "match", "my menu.gbnf", "missing.txt", "good.txt", "latin.txt"
    assert [each["status"] for each in report(*arguments, status=1)] == ["bad-file", "accepted", "bad-file"]
    shown = run(*arguments, status=1).stdout
    assert "cannot read missing.txt" in shown
    assert "good.txt: accepted" in shown


def test_match_names_a_repeated_key():
    [verdict] = report("match", "order.json", "--text", '{"id": 1, "id": 2}', status=1)
    assert (verdict["status"], verdict["path"], verdict["column"]) == ("wrong", "$.id", 11)
    assert "has this key already" in verdict["message"]


@pytest.mark.parametrize(
    ("schema", "codes"),
    [
        ('{"type": "string", "type": "integer"}', ["duplicate-key"]),
        ('{"anyOf": [{"type": "null"}, {"type": "string"}], "not": {"type": "null"}}', []),
        ('{"name": "string", "age": "integer"}', ["no-keywords"]),
        ('{"title": "Anything", "$comment": "on purpose"}', []),
    ],
)
def test_check_finds_what_a_schema_loses_in_silence(schema, codes):
    [checked] = report("check", "-", stdin=schema, status=int(bool(codes)))
    assert [each["code"] for each in checked["diagnostics"]] == codes


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# A person\ntype: objct\n", "at #/type"),
        ('"type": object\nminItem: 1\n', "minItems"),
        ('root: "a"\n', "defined with ::=, not with :"),
        ('word: "a"\nroot ::= word\n', "defined with ::=, not with :"),
        ("/* a */\n" * 60 + 'root ::= "a"\n', "not how a comment starts"),
        ("/* a */\n// b\n{}", "JSON allows no comments"),
    ],
)
def test_text_without_a_suffix_is_taken_for_what_was_meant(text, said):
    assert said in run("check", "-", stdin=text, status=1).stdout
