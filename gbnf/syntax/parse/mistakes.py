"""Says what a syntax error most likely is, and how to mend it."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice

from lark import Token

from gbnf import limits
from gbnf.support.files import looks_like_lark
from gbnf.support.spans import Span
from gbnf.syntax.analysis import reachable, references
from gbnf.syntax.diagnostics import Diagnostic, Mistake
from gbnf.syntax.parse.nodes import REGEX_CLASSES, bad_escape, span_of
from gbnf.syntax.tree import Node, Ref, Sequence

DEFINITION = re.compile(r"[\w-]+[ \t]*:{0,2}=")

_PATH = re.compile(
    r"[^\r\n\"|=]*\.(?i:gbnf|json|txt|bnf|ebnf|grammar)|(?:[.~]{0,2}/|[A-Za-z]:\\)[^\r\n\"|=]+"
)
# Counts names, literals, classes, comments and operators many times faster than the lexer could.
_PART = re.compile(
    r'[\w-]+|"[^"\\]*(?:\\.[^"\\]*)*"?|\[[^\]\\]*(?:\\.[^\]\\]*)*\]?|#[^\r\n]*|::=|\S', re.DOTALL
)
_WORD = re.compile(r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\[(?:[^]\\\n]|\\.)*\]|#.*|//.*|\\.|([\w-]+)""")
_JSON = re.compile(r"\{\s*[\"'}]|\[\s*\{")
_OTHER_DEFINE = re.compile(r":[ \t]*:[ \t]*=|:=|::|==?|:|->|<-|→")
# By a literal's wrong opening quote, the quote that closes it.
_CLOSERS = dict(zip("'`«»‘’‚“”„", "'`»«’’‘””“", strict=True))

_LOOK = "GBNF has no look-ahead: remove it, and write what follows as the next item"
_AS_LARK = "a whole Lark grammar loads from a .lark file, or with Grammar.from_lark"
_DEFINED_BY = {
    ":": f"; a colon is the syntax of Lark, ANTLR and yacc, and {_AS_LARK}",
    "=": "; = is the syntax of ISO EBNF and ABNF",
    "<-": "; <- is the syntax of PEG",
    "->": "; -> is the syntax of NLTK",
}

# Other tools' syntax around the place where parsing stopped, which the group marks; what it is; the hint.
_FOREIGN = [
    (
        r"\(\s*(=)",
        "a look-ahead assertion of XGrammar",
        "remove the whole (= ...): it only speeds XGrammar up",
    ),
    (r"\((\?)<?[=!]", "a look-around of regular expressions", _LOOK),
    (r"\((\?)(?::|P?<\w|i\))", "a group of regular expressions", "write a plain ( ... )"),
    (r"\((\*)", "a comment of ISO EBNF", "comments start with #"),
    (r"(&)\s*[\w\"(\[]", "a look-ahead of PEG", _LOOK),
    (r"(~)\s*\d+(?:\.\.\d+)?", "a repetition of Lark", "write x{3} or x{2,5}"),
    (r"(~)\s*[\[('\"]", "a negation of ANTLR", "write a class such as [^abc]"),
    (r"(%)(?:import|ignore|declare|override|extend)\b", "a directive of Lark", _AS_LARK),
    (r"(%)(?:json|regex|llguidance)\b", "a directive of llguidance's Lark", _AS_LARK),
    (r"(%)(?:token|left|right|start|%)", "a directive of yacc", "define each token as a rule"),
    (
        r"(%)[xdb][0-9A-Fa-f][-.0-9A-Fa-f]*",
        "a character of ABNF",
        'write "\\x41", or a class such as [\\x41-\\x5A]',
    ),
    (r"\[\[:[a-z]+:\](\])", "a POSIX class", "list the characters, as in [a-zA-Z] or [0-9]"),
    (r"(?:=|\||\()\s*(\*)\d*[A-Za-z(]", "a repetition of ABNF", "write it after the item: x*, x+ or x{2,5}"),
    (r"(\{)\s*[A-Za-z\"'(\[][^{}\n]*\}", "a repetition of EBNF", "write ( ... )*"),
    (
        r"(/)(?![/*\s])(?:[^/\\\n]|\\.)+/",
        "a regular expression of Lark",
        "write it in GBNF, as `gbnf convert --regex` does",
    ),
]

# Text at which parsing stopped, with the code, message and hint for it. The first match counts.
_KNOWN = [
    (r'"[^"\n]*[“”]', "wrong-quotes", "this literal ends in a curly quote", 'end it with a straight "'),
    (r'"', "unclosed", "this literal is never closed", 'end it with "; write a quote inside it as \\"'),
    (r"\[", "unclosed", "this class is never closed", "end it with ]; write a bracket inside it as \\]"),
    (r"\]", "syntax", "this ] closes nothing", 'inside a class write \\], and elsewhere "]"'),
    (r"\)", "syntax", "this ) closes nothing", 'remove it, or write ")" for the character'),
    (r"```\w*", "syntax", "this is a Markdown code fence", "remove the ``` lines"),
    (r"//|/\*|--", "comment", "this is not how a comment starts", "comments start with #"),
    (r"\{\s*,\s*\d+\s*\}", "syntax", "this repetition has no lower bound", "write {0,n} for at most n"),
    (r"\{\s*\d+\s*(?:-|\.\.|:)\s*\d+\s*\}", "syntax", "bounds are separated by a comma", "write {m,n}"),
    (
        r"[*+?]|\{[\s\d,]*\d[\s\d,]*\}",
        "syntax",
        "this repetition is malformed or follows nothing that it could repeat",
        "write x*, x+, x?, x{n}, x{m,} or x{m,n}; a character itself goes in double quotes",
    ),
    (r"[{}]", "syntax", "braces hold only the bounds of a repetition", 'write x{m,n}, ( ... )* or "{"'),
    (
        r"!?<\[[^>\n]*>?",
        "bad-token",
        "these token ids are malformed",
        "write them as <[1,5-9]>, with no spaces",
    ),
    (r"<", "bad-token", "this token is never closed", 'write a token as <think>, and the character as "<"'),
    (
        r"!",
        "syntax",
        "only a token can follow !: GBNF has no look-ahead as PEG does",
        "for any character but some, write a class such as [^abc]",
    ),
    (r";", "syntax", "a rule ends with its line, not with a semicolon", 'remove it, or write ";"'),
    (r",", "syntax", "items follow each other without commas", 'remove it, or write "," for the character'),
    (r"/", "syntax", "GBNF has no / and no /regular expressions/", "separate alternatives with |"),
    (r"[$^]", "syntax", "GBNF has no anchors", "remove it: a grammar always matches the whole text"),
    (r"::=", "syntax", "a second rule starts inside this one", "start each rule on a line of its own"),
]


def too_long(text: str) -> Mistake | None:
    message = f"the grammar is longer than the limit of {limits.GRAMMAR_CHARACTERS:,} characters"
    hint = "put what is written many times into a rule"
    return Mistake("limit", message, Span(0, 1), hint) if len(text) > limits.GRAMMAR_CHARACTERS else None


def too_deep(span: Span | None) -> Mistake:
    message = f"groups are nested deeper than the limit of {limits.GRAMMAR_NESTING:,} levels"
    return Mistake("limit", message, span, "move inner groups into rules of their own")


def not_gbnf(text: str) -> Diagnostic | None:
    """What the text is, if it cannot be a grammar at all."""
    if mistake := too_long(text):
        return mistake
    if len(text) > limits.GRAMMAR_PARTS and (
        part := next(islice(_PART.finditer(text), limits.GRAMMAR_PARTS, None), None)
    ):
        message = f"the grammar has more parts than the limit of {limits.GRAMMAR_PARTS:,}"
        return Diagnostic("limit", message, Span(*part.span()), "put what is written many times into a rule")
    if "\0" in text:
        span = Span(text.index("\0"), text.index("\0") + 1)
        hint = "if this is a text file, save it as UTF-8; write the character itself as \\x00"
        return Diagnostic("syntax", "the text holds a NUL character", span, hint)
    if looks_like_lark(text):
        hint = "rename the file to .lark, or use Grammar.from_lark"
        return Diagnostic("not-gbnf", "this is Lark, not GBNF", Span(0, 1), hint)
    content = text.strip()
    start = len(text) - len(text.lstrip())
    if _JSON.match(content):
        hint = "for a JSON Schema use Grammar.from_json_schema or --schema, or `gbnf convert FILE.json`"
        return Diagnostic("not-gbnf", "this looks like JSON, not GBNF", Span(start, start + 1), hint)
    if len(content) < 4096 and not content.startswith(("#", "//", "/*")) and _PATH.fullmatch(content):
        hint = "load a file with Grammar.from_file, or with --grammar FILE"
        span = Span(start, start + len(content))
        return Diagnostic("not-gbnf", "this looks like the path of a file, not like GBNF", span, hint)
    return None


def comments(text: str) -> Iterator[Span]:
    return (Span(*part.span()) for part in _PART.finditer(text) if part[0].startswith("#"))


def runs_into_next_rule(tokens: list[Token]) -> Mistake:
    """For a rule that ends in ::= or |, after which a line break does not count."""
    name = tokens[0]
    if tokens[-1].type == "_DEFINE":
        hint = 'write what it matches after ::=, or "" for the empty text'
        return Mistake("empty-body", f"rule '{name}' has an empty body", span_of(name), hint)
    message = f"rule '{name}' ends in |, so it runs into the next rule"
    return Mistake(
        "syntax", message, span_of(tokens[-1]), 'remove the |, or write | "" to allow the empty text'
    )


def unclosed_on_its_line(tokens: list[Token]) -> Mistake | None:
    """A literal or class may span lines, but in a rule with an error it was likely left open."""
    for token in tokens:
        if token.type in ("LITERAL", "CLASS") and (line_end := re.search(r"[\r\n]", token)):
            kind, closer = ("literal", '"') if token.type == "LITERAL" else ("class", "]")
            span = Span(span_of(token).start, span_of(token).start + line_end.start())
            hint = (
                f"end it with {closer}; inside it, write that character as \\{closer} and a backslash as \\\\"
            )
            return Mistake("unclosed", f"this {kind} is not closed on its line", span, hint)
    return None


def unexpected(text: str, tokens: list[Token], token: Token) -> Mistake:
    """Explain why the rule's tokens cannot go on with `token`."""
    at_end = token.type == "$END"
    if token is tokens[0] and token.type != "STRAY":
        return _no_name(text, token)
    if tokens[0].type == "NAME" and (len(tokens) == 1 or token is tokens[1]):
        return _no_define(text, tokens[0], None if at_end else token)
    if at_end:
        opened = []
        for part in tokens:
            if part.type == "OPEN":
                opened.append(part)
            elif part.type == "CLOSE":
                opened.pop()
        return Mistake("unclosed", "this ( is never closed", span_of(opened[-1]), "end the group with )")
    return _stray(text, span_of(token).start)


def _no_name(text: str, token: Token) -> Mistake:
    span = span_of(token)
    if token.type == "SPELLED_TOKEN" and re.match(r"[ \t]*:?:?=", text[span.end : span.end + 80]):
        hint = f"write {token.strip('<>')} without them, here and where it is used"
        return Mistake("syntax", "rule names take no angle brackets", span, hint)
    hint = "a rule is written as name ::= ...; to go on over several lines, put its body in ( )"
    return Mistake("syntax", "this line does not start with the name of a rule", span, hint)


def _no_define(text: str, name: Token, token: Token | None) -> Mistake:
    if token is not None:
        start = span_of(token).start
        if other := _OTHER_DEFINE.match(text, start) or _OTHER_DEFINE.match(text, start - 1):
            message = f"a rule is defined with ::=, not with {other[0]}"
            hint = f"write {name} ::= ..." + _DEFINED_BY.get(other[0], "")
            return Mistake("wrong-define", message, Span(*other.span()), hint)
        if token.type == "STRAY":
            return _stray(text, start)
    if name in ("grammar", "lexer", "parser", "fragment") and token is not None and token.type == "NAME":
        hint = "write each rule as name ::= ..., with double quotes and no semicolon"
        return Mistake("other-syntax", f"'{name}' is a keyword of ANTLR, not GBNF", span_of(name), hint)
    if name.startswith("--"):
        return _stray(text, span_of(name).start)
    hint = "a rule is written as name ::= ..., and its name holds only letters, digits, - and _; "
    hint += "to go on over several lines, put its body in ( )"
    return Mistake("syntax", f"expected ::= after '{name}'", span_of(token or name), hint)


def wrong_quotes(text: str, start: int) -> Mistake | None:
    """For a literal in quotes other than straight double ones. The hint is the same text in those."""
    if (opener := text[start : start + 1]) not in _CLOSERS:
        return None
    kind = {"'": "single quotes", "`": "backticks"}.get(opener, "curly quotes")
    message = f"literals take straight double quotes, not {kind}"
    # A quote inside a word, as in 'it's', is an apostrophe. Failing its own closer, any quote ends it.
    inside = rf"((?:[^\\\r\n{opener}]|\\.|(?<=\w){opener})*?)"
    ends = [r"(?<=')(')'", rf"{inside}{_CLOSERS[opener]}(?!(?<=\w.)\w)", f'{inside}["{"".join(_CLOSERS)}]']
    for pattern in ends:
        if quoted := re.compile(pattern).match(text, start + 1, start + 2000):
            content = re.sub(r'\\.|"', lambda part: {'"': '\\"', "\\'": "'"}.get(part[0], part[0]), quoted[1])
            return Mistake("wrong-quotes", message, Span(start, quoted.end()), f'write "{content}"')
    return Mistake("wrong-quotes", message, Span(start, start + 1), 'put the text between two "')


def top_rule(text: str, starts: dict[str, int]) -> str | None:
    """The rule that leads to most others. `starts` has their offsets; their bodies need not be readable."""
    order = sorted(starts, key=starts.__getitem__)
    uses: dict[str, Node] = {}
    spares = iter(range(20))  # Looking for a similar name is slow, so only so many misspellings get one.
    for name, end in zip(order, [*(starts[name] for name in order[1:]), len(text)], strict=False):
        words = filter(None, _WORD.findall(text, starts[name] + len(name), end))
        meant = (w if w in starts or next(spares, None) is None else _similar_name(w, order) for w in words)
        uses[name] = Sequence(tuple(Ref(word) for word in meant if word and word != name))
    used = {word for body in uses.values() for word in references(body)}
    tops = [name for name in order if name not in used or name == order[0]][:50]
    return max(tops, key=lambda name: len(reachable(uses, name)), default=None)


def undefined_hint(name: str, names: list[str]) -> str | None:
    return (meant := _similar_name(name, names)) and f"did you mean '{meant}'?"


def _similar_name(name: str, names: list[str]) -> str | None:
    """The one of `names` that was likely meant."""
    by_spelling = {other[:80].lower(): other for other in names[:5000]}
    close = get_close_matches(name[:80].lower(), by_spelling, n=1)
    return by_spelling[close[0]] if close else None


def _stray(text: str, start: int) -> Mistake:
    character = text[start]
    here = Span(start, start + 1)
    if character == "\\" and text[start + 1 : start + 2] in REGEX_CLASSES:
        return bad_escape(text[start + 1], start)
    if character == "\\":
        hint = 'put it in a literal, as in "\\n"; to go on over several lines, put the body in ( )'
        return Mistake("bad-escape", "an escape can stand only in a literal or a class", here, hint)
    for pattern, what, hint in _FOREIGN:
        for found in re.compile(pattern).finditer(text, max(start - 20, 0), start + 200):
            if found.start(1) == start:
                return Mistake("other-syntax", f"this is {what}, not GBNF", Span(start, found.end()), hint)
    for pattern, code, message, hint in _KNOWN:
        if match := re.match(pattern, text[start : start + 80]):
            return Mistake(code, message, Span(start, start + match.end()), hint)
    if mistake := wrong_quotes(text, start):
        return mistake
    if character.isspace() or not character.isprintable():
        name = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
        return Mistake("syntax", f"unexpected invisible character {name}", here, "replace it with a space")
    hint = f'write "{character}" to match it; rule names hold only ASCII letters, digits, - and _'
    return Mistake("syntax", f"unexpected character {character}", here, hint)
