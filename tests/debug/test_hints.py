"""Following a hint removes its finding, and gives the language that the author meant."""

import random
import re

import pytest

import gbnf
from gbnf.debug.lint import lint

# What an author types, and what they mean.
SLIPS = [
    ("""'"'""", r'"\""'),
    (r"""'\"'""", r'"\""'),
    (r"'\''", '''"'"'''),
    ("'''", '''"'"'''),
    ("""'say "hi"'""", r'"say \"hi\""'),
    ("'it's'", '''"it's"'''),
    (r"'\\'", r'"\\"'),
    (r"'\n'", r'"\n"'),
    ("'#'", '"#"'),
    ("'['", '"["'),
    ("'`'", '"`"'),
    ("“it’s”", '"it’s"'),
    ('“a"', '"a"'),
    ("`'`", '''"'"'''),
    (r"\d+", "[0-9]+"),
    (r"[\d.]", "[0-9.]"),
    (r"[^\s,]", r"[^ \t\r\n,]"),
    (r"[\^a]", "[a^]"),
    (r'"a\.b"', '"a.b"'),
    (r'"\e"', r'"\x1B"'),
    ('["-+"]', "[+-]"),
    (r"[\"-+]", '["+-]'),
    ("[0-9 ()-+]", "[0-9 ()+-]"),
    ("[a-z.-_]", "[a-z._-]"),
    ("[^ -.]", "[^ .-]"),
    ("[+-/*]", "[+/*-]"),
    (r"[\x41 - \x5A]", "[A-Z]"),
    (r"[^\u0000 - \u001F]", r"[^\x00-\x1F]"),
    ("[a - f0 - 9]", "[a-f0-9]"),
    ("[+ - *]", "[+ *-]"),
    ("[0-9 - ]", "[0-9 -]"),
    ("[a-z - A-Z]", "[a-z A-Z-]"),
    (r"[\s\S]", "."),
    ("[A-z_]", "[A-Za-z_]"),
    ('"a"{3,1}', '"a"{1,3}'),
    ('"a"? "a"? "a"?', '"a"{0,3}'),
    ('"a".."f"', "[a-f]"),
    ("[hello]", '"hello"'),
]
RULES = {
    "order": 'size " " {} drink',
    "size": '"small" {} | "large"',
    "drink": '"tea" | extra {}',
    "extra": '"!" {}',
}


def followed(text, found):
    """The text after doing what the hint says."""
    if line := re.match("add the line (.*)", found.hint):
        return f"{text}\n{line[1]}"
    if found.code == "wrong-define":
        new = "::="
    elif found.hint.startswith("remove it"):
        new = ""
    else:
        words = (
            r"(?:did you mean '|write (?:the class )?)(.+?)(?:'\?| without the .*|, since .*|, and else .*|$)"
        )
        new = re.search(words, found.hint)[1]
    return text[: found.span.start] + new + text[found.span.end :]


def assert_mended(typed, meant):
    text = typed
    assert lint(text)
    for _ in range(30):
        if not (found := lint(text)):
            break
        text = followed(text, found[0])
    assert lint(text) == [], typed
    mended, wanted = gbnf.Grammar.from_string(text), gbnf.Grammar.from_string(meant)
    for seed in range(20):
        assert wanted.accepts(mended.example(seed=seed)) and mended.accepts(wanted.example(seed=seed)), text


@pytest.mark.parametrize(("typed", "meant"), SLIPS)
def test_one_slip(typed, meant):
    assert_mended(f"root ::= {typed} [xy] {typed}", f"root ::= {meant} [xy] {meant}")


@pytest.mark.parametrize("seed", range(40))
def test_many_slips_and_no_root(seed):
    rng = random.Random(seed)
    typed, meant = [], ["root ::= order"]
    for name, body in rng.sample(sorted(RULES.items()), len(RULES)):
        slip, right = rng.choice(SLIPS)
        meant.append(f"{name} ::= {body.format(right)}")
        body = body.replace("drink", rng.choice(["drink", "drnk"])).format(slip)
        typed.append(f"{name} {rng.choice(['::=', '=', ':='])} {body}{rng.choice(['', ' ;'])}")
    assert_mended("\n".join(typed), "\n".join(meant))


def test_the_root_is_the_rule_that_leads_to_the_others():
    text = 'spare ::= "s"\nterm ::= "x" | "(" sum ")"\nsum ::= term ("+" sum)?\nall ::= sum ("," all)?'
    assert lint(text)[0].hint == "add the line root ::= all"


def test_a_rule_is_not_told_to_use_itself_without_end():
    assert "define it" in lint("root ::= digits\ndigits ::= digit+")[0].hint
    assert lint('root ::= expr\nexpr ::= "(" exrp ")" | "x"')[0].hint == "did you mean 'expr'?"


def test_an_example_names_the_rule_that_cannot_be_read():
    found = lint("""root ::= e\ne ::= sensor "=1" | e " and " e\nsensor ::= 'heat'""")
    assert any("<sensor>=1 and " in each.message for each in found)


@pytest.mark.parametrize("written", ["[]", "[^]"])
def test_an_empty_class_warns_at_loading(written):
    with pytest.warns(UserWarning, match="only the empty text"):
        gbnf.Grammar.from_string(f'root ::= "<" {written}* ">"')
