"""Reads Lark text with lark's own loader, and says where and why that fails."""

import re
from collections.abc import Collection
from itertools import accumulate
from pathlib import Path
from typing import Any

from lark.exceptions import LarkError, UnexpectedInput, VisitError
from lark.load_grammar import Grammar, GrammarBuilder, find_grammar_errors, stdlib_loader

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.support import files
from gbnf.support.spans import Span
from gbnf.syntax.analysis import components
from gbnf.syntax.diagnostics import Mistake
from gbnf.syntax.parse.parser import undefined_hint
from gbnf.syntax.written import defined_and_bound

_IMPORTS = 200  # Files that one grammar may import; lark itself follows a cycle without end.
_TERMINAL_PARTS = 5_000
_DEFINITION = re.compile(
    r"^[ \t]*(?:%extend +|%override +)?[?!]{0,2}(\w+)(?:\{[^}\n]*\})?(?:\.-?\d+)?[ \t]*:", re.MULTILINE
)
_WORD = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|#.*|/(?:[^/\\\n]|\\.)+/|(%?\w+)')
_UNEXPLAINED = 'a range must be of single characters, as "a".."z", and a terminal hold only defined terminals'
_LLGUIDANCE = "is an extension of llguidance, not Lark"

# What the line of a syntax error may hold, with the message and hint for it. The first match counts.
_FOREIGN = [
    (
        r"%json\b",
        f"%json {_LLGUIDANCE}",
        "write a name here, and bind it to the schema with rules= or --rule",
    ),
    (r"%(?:llguidance|regex|lark)\b", f"this directive {_LLGUIDANCE}", "remove it, or write it as rules"),
    (r"^\s*\w+\[[^\]]*\]\s*:", f"an attribute of a rule {_LLGUIDANCE}", "write /.*?END/ for a lazy match"),
    (r"^\s*[\w-]+\s*::=", "this is GBNF, not Lark", "load it from a .gbnf file, or with Grammar.from_string"),
]
# The same for the text at the very place of the error.
_FOREIGN_HERE = [
    (r"<[^>\s]+>", f"a token terminal {_LLGUIDANCE}", "GBNF has them, and can bind this grammar with rules="),
    (r"&|~\s*[^\d\s]", f"this operator {_LLGUIDANCE}", "use a look-ahead inside a regular expression"),
    (r"\{?\s*\d*\s*,?\s*\d*\s*\}", f"a count in braces {_LLGUIDANCE}", "write x~3 or x~2..5"),
    (r"'[^'\n]*'", "literals take double quotes, not single quotes", 'write "..."'),
    (r"[“”‘’]", "literals take straight double quotes, not curly quotes", 'write "..."'),
    (r"```", "this is a Markdown code fence", "remove the ``` lines"),
]


def definition_spans(text: str) -> dict[str, Span]:
    """Where the text defines each rule and terminal."""
    return {match[1]: Span(*match.span(1)) for match in _DEFINITION.finditer(text)}


def first_mention(text: str, word: str) -> Span | None:
    """Where a name or directive first stands outside literals, patterns and comments."""
    return next((Span(*match.span()) for match in _WORD.finditer(text) if match[1] == word), None)


def load(text: str, folder: Path | None, bound: Collection[str]) -> Grammar:
    """The definitions, with those of the imports. The names in `bound` are declared without one.

    A relative `%import` starts from `folder`; without a folder only lark's own grammars can be imported.
    """
    if len(text) > limits.GRAMMAR_CHARACTERS:
        message = f"the grammar is longer than the limit of {limits.GRAMMAR_CHARACTERS:,} characters"
        raise Mistake("limit", message, Span(0, 1), "put what is written many times into a rule")
    _check_sizes(text)
    builder = GrammarBuilder(False, [_Importer(text, folder)])
    try:
        builder.load_grammar("".join(f"%declare {name}\n" for name in bound))
        builder.load_grammar(text, str((folder or Path()) / "grammar"))
        return builder.build()
    except (LarkError, AssertionError) as error:  # lark asserts some of its rules.
        raise explained(error, text, bound) from None


def _check_sizes(text: str, place: Span | None = None) -> None:
    """Refuses what lark's loader would take too long for. An error stands at `place`, if that is given."""
    brackets = re.findall(r"[][()]", _WORD.sub("", text))
    if max(accumulate(1 if each in "([" else -1 for each in brackets), default=0) > limits.GRAMMAR_NESTING:
        message = f"groups are nested deeper than the limit of {limits.GRAMMAR_NESTING:,} levels"
        raise Mistake("limit", message, place, "move inner groups into rules of their own")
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


def explained(error: BaseException, text: str, bound: Collection[str] = ()) -> Mistake:
    """What lark raised, with its place in the text."""
    error = error.orig_exc if isinstance(error, VisitError) else error
    if (offset := _offset(error)) is not None:
        return _syntax(error, text, offset)
    message = str(error).split("\n")[0] or _UNEXPLAINED
    if error.args and isinstance(error.args[-1], SyntaxError):
        message = f"{error.args[0]} holds a malformed escape"
    named = re.search(r"'(\w+)'|: (\w+)$|\((\w+)[ )]", message)
    name = named[named.lastindex or 0] if named else ""
    spans = definition_spans(text)
    if name in bound and "more than once" in message:
        return defined_and_bound(name, spans.get(name))
    if "not defined" in message:
        imports = f"%import common.{name}, if lark has it, " * name.isupper()
        hint = (
            undefined_hint(name, [*spans, *bound]) or f"{imports}define it, or bind it with rules= or --rule"
        )
        return Mistake("undefined-rule", f"'{name}' is not defined", first_mention(text, name), hint)
    return Mistake("syntax", message, spans.get(name) or first_mention(text, name), "")


def _offset(error: BaseException) -> int | None:
    cause = error if isinstance(error, UnexpectedInput) else error.__context__
    return cause.pos_in_stream if isinstance(cause, UnexpectedInput) else None


def _syntax(error: BaseException, text: str, offset: int) -> Mistake:
    offset = min(offset, len(text))
    line_start = text.rfind("\n", 0, offset) + 1
    line = text[line_start:].partition("\n")[0]
    for table, start, find in ((_FOREIGN, line_start, re.search), (_FOREIGN_HERE, offset, re.match)):
        for pattern, message, hint in table:
            if match := find(pattern, line[start - line_start :][:500]):
                return Mistake(
                    "other-syntax", message, Span(start + match.start(), start + match.end()), hint
                )
    if not text[offset : offset + 1].strip("\r\n\t").isprintable():
        reason = f"U+{ord(text[offset]):04X} is an invisible character; replace it with a space"
    elif not isinstance(error, UnexpectedInput):
        reason = re.split(r",? at line", str(error))[0].lower()
    elif text[offset : offset + 1] in ("", "\r", "\n"):
        reason = "the line ends too early, as with an unclosed parenthesis"
    else:
        reason = "unexpected input"
    return Mistake("syntax", f"this is not valid Lark: {reason}", Span(offset, offset + 1), "")
