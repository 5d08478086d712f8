"""Reads Lark text with lark's own loader, and says where and why that fails."""

import re
from collections.abc import Collection
from itertools import accumulate, count
from pathlib import Path
from typing import Any

from lark.exceptions import LarkError, UnexpectedInput
from lark.grammar import Symbol
from lark.load_grammar import Grammar, GrammarBuilder, find_grammar_errors, stdlib_loader

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.lark.extensions import Extensions
from gbnf.support import files
from gbnf.support.spans import Span
from gbnf.syntax.analysis import components
from gbnf.syntax.diagnostics import Diagnostic, Mistake
from gbnf.syntax.parse.mistakes import too_deep, too_long, undefined_hint, wrong_quotes
from gbnf.syntax.written import defined_and_bound

_IMPORTS = 200  # Files that one grammar may import; lark itself follows a cycle without end.
_TERMINAL_PARTS = 5_000
_DEFINITION = re.compile(
    r"^[ \t]*(?:%extend +|%override +)?[?!]{0,2}(\w+)(?:\{[^}\n]*\})?(?:\.-?\d+)?[ \t]*:", re.MULTILINE
)
_WORD = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|#.*|/(?:[^/\\\n]|\\.)+/|(%?\w+)')
_UNEXPLAINED = "a terminal can hold only terminals that the grammar defines"
_STATEMENT = re.compile(rf"^[ \t]*%|{_DEFINITION.pattern}|\Z", re.MULTILINE)
_REREAD_CHARACTERS = 1_000_000  # Each error costs a pass over the text, so a long one gets fewer.

# Text around a syntax error, in its line, with the code, message and hint for it. The first match counts.
_FOREIGN = [
    (r"^\s*\w+\s*::=", "other-syntax", "this is GBNF, not Lark", "use a .gbnf file, or Grammar.from_string"),
    (r"\{ *\d[^}]*\}", "syntax", "this count is malformed", "write x{3}, x{2,} or x{2,5}"),
    (r"%lark\b", "unsupported", "%lark is not supported", "write a name, and bind it with rules= or --rule"),
    (r"%(?:regex|int_ranges)\b", "unsupported", "{} is not supported", "write it as a pattern, or as rules"),
    (r"%if\b|\w::", "unsupported", "parametric rules are not supported", "write each case as a rule"),
    (r"&|~\s*[^-\d\s]", "unsupported", "the operators & and ~ are not supported", "use (?=...) or (?!...)"),
    (r"```", "syntax", "this is a Markdown code fence", "remove the ``` lines"),
]


def definition_spans(text: str) -> dict[str, Span]:
    """Where the text defines each rule and terminal."""
    return {match[1]: Span(*match.span(1)) for match in _DEFINITION.finditer(text)}


def first_mention(text: str, word: str) -> Span | None:
    """Where a name or directive first stands outside literals, patterns and comments."""
    return next((Span(*match.span()) for match in _WORD.finditer(text) if match[1] == word), None)


def load(
    text: str, folder: Path | None, bound: Collection[str], errors: list[Diagnostic]
) -> tuple[Grammar, Extensions]:
    """The definitions, with those of the imports. The names in `bound` are declared without one.

    A statement with a mistake is left out, and the mistake added to `errors`. A fatal one is raised.
    A relative `%import` starts from `folder`; without a folder only lark's own grammars can be imported.
    """
    if refusal := too_long(text):
        raise refusal
    extensions = Extensions(text, bound)
    errors += extensions.errors[: limits.REPORTED_MISTAKES]
    plain, names = extensions.plain, extensions.names
    _check_sizes(plain)
    prelude = "".join(f"%declare {extensions.without_dash(name)}\n" for name in bound)
    left_out: set[str] = set()  # The words of those statements, which are no further mistakes if undefined.
    for tries_left in count(min(limits.REPORTED_MISTAKES, _REREAD_CHARACTERS // (len(text) + 1)), -1):
        builder = GrammarBuilder(False, [_Importer(plain, folder)])
        try:
            builder.load_grammar(prelude)
            builder.load_grammar(plain, str((folder or Path()) / "grammar"))
            grammar = builder.build()
            break
        except (LarkError, AssertionError) as error:  # lark asserts some of its rules.
            found = _explained(error, plain, bound, names)
        except Mistake as mistake:
            found = mistake
        if not found.span or found.code in ("limit", "other-syntax") or not tries_left:
            raise found
        word = plain[slice(*found.span)]
        errors += [found] * (found.code != "undefined-rule" or word not in left_out)
        if found.code == "undefined-rule" and not re.search(rf"(?m)^{word}:", prelude):
            prelude += f'{word}: "?"\n'
        else:
            start, end = _statement_at(plain, found.span.start)
            left_out.update(re.findall(r"\w+", plain[start:end]))
            plain = plain[:start] + re.sub(".", " ", plain[start:end]) + plain[end:]
    for _, _, tree, _ in grammar.rule_defs:
        for symbol in tree.scan_values(lambda value: isinstance(value, Symbol)) if tree else ():
            symbol.name = names.get(symbol.name, symbol.name)
    return grammar, extensions


def _statement_at(text: str, offset: int) -> Span:
    """From the start of the offset's line, but after a `name:` there, to the next statement."""
    start = text.rfind("\n", 0, offset) + 1
    head, following = _DEFINITION.match(text, start, offset), _STATEMENT.search(text, offset + 1)
    return Span(head.end() if head else start, following.start() if following else len(text))


def _check_sizes(text: str, place: Span | None = None) -> None:
    """Refuses what lark's loader would take too long for. An error stands at `place`, if that is given."""
    brackets = re.findall(r"[][()]", _WORD.sub("", text))
    if max(accumulate(1 if each in "([" else -1 for each in brackets), default=0) > limits.GRAMMAR_NESTING:
        raise too_deep(place)
    # lark writes out the terminals inside a terminal, which can double at each level.
    starts = list(_DEFINITION.finditer(text))
    uses: dict[str, list[str]] = {}
    for start, end in zip(starts, [*(match.start() for match in starts[1:]), len(text)], strict=False):
        if start[1].isupper():
            body = re.split(r"(?m)^%", text[start.end() : end])[0]
            uses.setdefault(start[1], []).extend(match[1] for match in _WORD.finditer(body) if match[1])
    sizes: dict[str, int] = {}
    for names in components({name: [each for each in used if each in uses] for name, used in uses.items()}):
        for name in names:
            sizes[name] = 1 + sum(sizes.get(each, 0) for each in uses[name])
            if sizes[name] > _TERMINAL_PARTS:
                message = f"written out, '{name}' holds more than the limit of {_TERMINAL_PARTS:,} terminals"
                raise Mistake("limit", message, place or first_mention(text, name), "make it a rule")


class _Importer:
    """Finds the text for an `%import`. It never raises OSError, upon which lark would look elsewhere."""

    def __init__(self, text: str, folder: Path | None) -> None:
        self._span = first_mention(text, "%import")
        self._text, self._folder, self._left = text, folder, _IMPORTS

    def __call__(self, base: Any, name: str) -> tuple[Any, str]:
        span = first_mention(self._text, Path(name).stem) or self._span
        self._left -= 1
        if self._left < 0:
            message = f"the imports go in a circle, or pass the limit of {_IMPORTS} files"
            raise Mistake("limit", message, span, "let no file import itself, even by way of another")
        if not isinstance(base, str):
            try:
                return stdlib_loader(base, name)
            except OSError:
                hint = "it has common, unicode, python and lark; write %import .name for a file of your own"
                raise Mistake("bad-import", f"lark has no grammar {name}", span, hint) from None
        if self._folder is None:
            hint = "load the grammar from its file, or put the imported rules into its text"
            raise Mistake("bad-import", f"a grammar that is no file cannot %import {name}", span, hint)
        path = Path(base, name)
        try:
            text = files.read_text(path)
        except GrammarError as error:
            raise Mistake("bad-import", str(error), span, "the path starts from the importing file") from None
        if line := _line_of_syntax_error(text):
            raise Mistake(
                "bad-import", f"{path}:{line} is not valid Lark", span, "run `gbnf check` on that file"
            )
        _check_sizes(text, span)
        return str(path), text


def _line_of_syntax_error(text: str) -> int | None:
    try:
        return next((error.line for error, _ in find_grammar_errors(text)), None)
    except UnexpectedInput as error:
        return error.line
    except (LarkError, AttributeError, TypeError):  # Its recovery from an error can fail.
        return 1


def _explained(error: BaseException, text: str, bound: Collection[str], names: dict[str, str]) -> Mistake:
    """What lark raised, with its place in the text. `names` are the user's for those without their dash."""
    cause = error if isinstance(error, UnexpectedInput) else error.__context__
    if isinstance(cause, UnexpectedInput) and cause.pos_in_stream is not None:
        return _syntax(error, text, cause.pos_in_stream)
    message = str(error).split("\n")[0] or _UNEXPLAINED
    named = re.search(r"'(\w+)'|: (\w+)$|\((\w+)[ )]", message)
    plain = named[named.lastindex or 0] if named else ""
    name, spans = names.get(plain, plain), definition_spans(text)
    if name in bound and "more than once" in message:
        return defined_and_bound(name, spans.get(plain))
    span = first_mention(text, plain)
    if "not defined" not in message:
        return Mistake("syntax", message.replace(plain, name), spans.get(plain) or span, "")
    # The rule that uses it is not suggested: `digits: digits+` would never end.
    user = max((each for each in spans if span and spans[each] < span), key=spans.__getitem__, default="")
    hint = undefined_hint(name, [*(names.get(each, each) for each in spans if each != user), *bound])
    if re.search(rf"(?m)^{plain} *:", stdlib_loader(None, "common.lark")[1]):
        hint = f"add the line %import common.{name}"
    hint = hint or "define it, or bind it with rules= or --rule"
    return Mistake("undefined-rule", f"'{name}' is not defined", span, hint)


def _syntax(error: BaseException, text: str, offset: int) -> Mistake:
    offset = min(offset, len(text))
    line_start = text.rfind("\n", 0, offset) + 1
    line = _WORD.sub(lambda part: part[1] or " " * len(part[0]), text[line_start:].partition("\n")[0])
    for pattern, code, message, hint in _FOREIGN:
        if match := re.search(pattern, line):
            span = Span(line_start + match.start(), line_start + match.end())
            return Mistake(code, message.format(match[0]), span, hint)
    if mistake := wrong_quotes(text, offset):
        return mistake
    if not text[offset : offset + 1].strip("\r\n\t").isprintable():
        reason = f"U+{ord(text[offset]):04X} is an invisible character; replace it with a space"
    elif not isinstance(error, UnexpectedInput):
        reason = re.split(r",? at line", str(error))[0].lower()
    elif text[offset : offset + 1] in ("", "\r", "\n"):
        reason = "the line ends too early, as with an unclosed parenthesis"
    else:
        reason = "unexpected input"
    return Mistake("syntax", f"this is not valid Lark: {reason}", Span(offset, offset + 1), "")
