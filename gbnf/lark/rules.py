"""Turns the definitions that lark's loader read into a syntax tree."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from lark import Tree as LarkTree
from lark.exceptions import LarkError
from lark.load_grammar import Grammar, PrepareLiterals, TerminalTreeToPattern

from gbnf import limits
from gbnf.errors import GrammarError
from gbnf.lark.ignored import Ignored
from gbnf.lark.loading import definition_spans, explained, first_mention, load
from gbnf.lark.terminals import Terminal, looks_beyond, terminal_of
from gbnf.regular.dfa import TooLarge
from gbnf.support.spans import Span
from gbnf.syntax.analysis import NEVER, Lengths, reachable, walk
from gbnf.syntax.builder import Rules, either, repeated, then
from gbnf.syntax.diagnostics import Diagnostic, Mistake, Source, warning
from gbnf.syntax.tree import EMPTY, Automaton, Node, Ref, Tree
from gbnf.syntax.written import Caption, Definition, WrittenTree

_TEMPLATE_USES = 2_000  # A template can use itself with ever new arguments.
_OPERATORS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_NAME = re.compile(r"_?[a-z][_a-z0-9]*|_?[A-Z][_A-Z0-9]*")


def parse_lark(
    text: str,
    *,
    start: str | None,
    file: str | None = None,
    folder: Path | None = None,
    bound: Collection[str] = (),
) -> WrittenTree:
    """Raises GrammarError for the first mistake. The arguments are those of `read_lark`."""
    source = Source(text.lstrip("\ufeff"), file)
    try:
        tree, doubts = read_lark(source, start=start, folder=folder, bound=bound)
    except Mistake as mistake:
        raise source.error(mistake.diagnostic) from None
    for doubt in doubts:
        warnings.warn(source.render(doubt), stacklevel=4)
    return tree


def read_lark(
    source: Source, *, start: str | None, folder: Path | None, bound: Collection[str]
) -> tuple[WrittenTree, list[Diagnostic]]:
    """The rules that `start` leads to, and warnings of where they allow more than lark does. Raises Mistake.

    Without `start`, that is the rule `start`, or else `root`. `folder` and `bound` are as for `load`.
    """
    for name in bound:
        if not _NAME.fullmatch(name):
            raise Mistake(
                "syntax", f"'{name}' is no name in Lark", None, "write it in one case, with _ for -"
            )
    try:
        translator = _Translator(source, load(source.text, folder, bound), bound)
        return translator.tree(start), translator.doubts
    except GrammarError as error:
        raise Mistake("limit", str(error), None, "") from None


def _copy(tree: Any) -> Any:
    """Unlike `deepcopy`, it shares no part: lark's passes work in place, and a terminal may use one twice."""
    return LarkTree(tree.data, list(map(_copy, tree.children))) if isinstance(tree, LarkTree) else tree


class _Translator:
    """An *argument* of a template is a symbol, a literal, or a pair of a template's name and arguments."""

    def __init__(self, source: Source, grammar: Grammar, bound: Collection[str]) -> None:
        self.doubts: list[Diagnostic] = []
        self._source, self._bound, self._ignore = source, bound, grammar.ignore
        self._spans = definition_spans(source.text)
        self._rule_trees: dict[str, Any] = {
            str(name): (params, tree) for name, params, tree, _ in grammar.rule_defs
        }
        self._terminal_trees: dict[str, Any] = {str(name): tree for name, (tree, _) in grammar.term_defs}
        self._rules = Rules([*self._rule_trees, *self._terminal_trees])
        self._named: dict[str, Node] = {}  # The author's rules and terminals.
        self._stand_ins: dict[str, Node] = {}
        self._tokens: dict[str, Node] = {}
        self._uses: dict[tuple[Any, ...], Ref] = {}
        self._pending: list[tuple[str, Any, dict[str, Any]]] = []
        self._owner = ""

    def tree(self, start: str | None) -> WrittenTree:
        self._refuse_declared()
        start = self._start(start)
        ignored = [self._terminal(name, self._terminal_trees[name]) for name in dict.fromkeys(self._ignore)]
        try:
            self._ignored = Ignored(ignored, self._rules)
        except TooLarge:
            raise self._too_large("%ignore") from None
        ignoring = list(self._rules.bodies)
        whole = then(self._symbol(start, ()), self._ignored.at_end())
        root = start if whole == Ref(start) else self._rules.add("root", whole).name
        for name, body, arguments in self._pending:  # The list grows meanwhile.
            self._owner = name
            self._named[name] = self._node(body, arguments)
        bodies = {**self._named, **self._rules.bodies}
        used = reachable(bodies, root) if root in bodies else set()
        rules = {name: body for name, body in bodies.items() if name in used}
        lengths = Lengths(Tree({**rules, **dict.fromkeys(self._bound, EMPTY)}))
        if limits.SHORTEST_TEXT < lengths.rules[root] < NEVER:
            message = (
                f"the shortest text of '{start}' is past the limit of {limits.SHORTEST_TEXT:,} characters"
            )
            raise Mistake("limit", message, self._place(start), "lower the repetitions' bounds")
        stand_ins = {**dict.fromkeys(ignoring, EMPTY), **self._stand_ins}
        example_bodies = dict(self._ignored.example_bodies)
        if root != start:
            stand_ins[root] = example_bodies[root] = Ref(start)
        return WrittenTree(
            rules,
            root,
            source=self._source,
            definitions=tuple(Definition(name, body, self._spans.get(name)) for name, body in rules.items()),
            spans={name: self._spans.get(name) for name in rules},
            hidden=frozenset(rules.keys() - self._named.keys()),
            stand_ins={name: node for name, node in stand_ins.items() if name in rules},
            example_bodies={name: node for name, node in example_bodies.items() if name in rules},
        )

    def _refuse_declared(self) -> None:
        trees = {**self._terminal_trees, **{name: tree for name, (_, tree) in self._rule_trees.items()}}
        if declared := [name for name, tree in trees.items() if tree is None and name not in self._bound]:
            message = f"%declare has no meaning here: only a post-lexer can supply {', '.join(declared)}"
            hint = "define each as text; indentation that must line up is beyond a grammar"
            raise Mistake("unsupported", message, self._place("%declare") or self._place("%import"), hint)

    def _start(self, start: str | None) -> str:
        plain = [name for name, (params, _) in self._rule_trees.items() if not params]
        for name in [start] if start is not None else ["start", "root"]:
            if name in plain:
                return name
        own = [name for name in self._spans if name in plain]
        hint = f"name another with start= or --root, such as '{own[0]}'" if own else 'write start: "..."'
        raise Mistake("no-root", f"there is no rule '{start or 'start'}', where matching starts", None, hint)

    def _place(self, name: str) -> Span | None:
        return self._spans.get(name) or first_mention(self._source.text, name)

    def _node(self, tree: Any, arguments: dict[str, Any]) -> Node:
        if tree.data == "value":
            return self._use(self._argument(tree, arguments))
        if tree.data == "expansions":
            return either(*[self._node(option, arguments) for option in tree.children])
        if tree.data == "expansion":
            return then(*[self._node(item, arguments) for item in tree.children])
        item, *rest = tree.children
        node = self._node(item, arguments)
        if tree.data == "alias":
            return node
        low, high = _OPERATORS.get(rest[0] if rest else "?") or (int(rest[1]), int(rest[-1]))
        if high is not None and not 0 <= low <= high <= limits.GRAMMAR_REPETITIONS:
            hint = f"write the lower bound first, and keep both from 0 to {limits.GRAMMAR_REPETITIONS:,}"
            raise Mistake(
                "syntax", f"'{self._owner}' has a bad count after ~", self._place(self._owner), hint
            )
        return repeated(node, low, high)

    def _argument(self, value: Any, arguments: dict[str, Any]) -> Any:
        (inner,) = value.children
        if not isinstance(inner, LarkTree):
            return arguments.get(inner.name, str(inner.name))
        if inner.data != "template_usage":
            return value
        parts: list[Any] = inner.children
        template, *given = parts
        return arguments.get(template.name, str(template.name)), *[
            self._argument(each, arguments) for each in given
        ]

    def _use(self, argument: Any) -> Node:
        if isinstance(argument, LarkTree):
            return self._token(None, argument)
        name, *given = argument if isinstance(argument, tuple) else (argument,)
        return self._symbol(name, given)

    def _symbol(self, name: str, given: Any) -> Node:
        if name in self._bound:
            return then(self._ignored.gap, Ref(name))
        if name in self._terminal_trees and not given:
            return self._token(name, self._terminal_trees[name])
        parameters, body = self._rule_trees.get(name, ((), None))
        if len(given) != len(parameters):
            message = f"'{name}' takes {len(parameters)} arguments, and '{self._owner}' gives it {len(given)}"
            raise Mistake("syntax", message, self._place(self._owner), "a template is used as name{a, b}")
        key = (name, *given)
        if key not in self._uses:
            if given and len(self._uses) > len(self._rule_trees) + _TEMPLATE_USES:
                message = f"template '{name}' is used with more than {_TEMPLATE_USES:,} different arguments"
                raise Mistake("limit", message, self._place(name), "let it not use itself with new arguments")
            label = "-".join(each for each in key if isinstance(each, str))
            self._uses[key] = Ref(self._rules.name(label) if given else name)
            self._pending.append((self._uses[key].name, body, dict(zip(parameters, given, strict=True))))
        return self._uses[key]

    def _token(self, name: str | None, tree: Any) -> Node:
        """A named or anonymous terminal, with what may be ignored before it."""
        key = name or repr(tree)
        if key not in self._tokens:
            terminal = self._terminal(name, tree)
            try:
                self._tokens[key] = self._with_ignored(name, terminal)
            except TooLarge:
                raise self._too_large(terminal.name) from None
        return self._tokens[key]

    def _with_ignored(self, name: str | None, terminal: Terminal) -> Node:
        node = shown = terminal.node()
        if any(isinstance(part, Automaton) for part in walk(node)):
            shown = Caption(f"/{terminal.pattern}/")
            self._stand_ins[name := name or self._rules.add(f"{self._owner}-pattern", node).name] = shown
        if name:
            if name not in self._rules.bodies:
                self._named[name], self._stand_ins[name], shown = node, shown, Ref(name)
            node = Ref(name)
        whole = self._ignored.before(terminal, node)
        if whole == then(self._ignored.gap, node):
            return whole
        ref = self._rules.add(f"spaced-{name or self._owner}", whole)
        self._stand_ins[ref.name] = shown
        return ref

    def _terminal(self, name: str | None, tree: Any) -> Terminal:
        written = name is not None and not name.startswith("__IGNORE")
        owner = name if name and written else self._owner or "%ignore"
        what = f"terminal '{name}'" if written else f"a terminal of '{owner}'"
        try:
            if tree is None or any(tree.find_data("template_usage")):
                raise GrammarError("it must be written out, without a template or a binding")
            pattern = (PrepareLiterals() * TerminalTreeToPattern()).transform(_copy(tree)).to_regexp()
            terminal = terminal_of(owner if written or self._owner else "comment", pattern)
            if not terminal.dfa:
                raise GrammarError("it matches nothing on its own, without the text around it")
            beyond = looks_beyond(pattern)
        except (LarkError, GrammarError) as error:
            reason = explained(error, "").diagnostic.message
            raise Mistake("bad-terminal", f"{what}: {reason}", self._place(owner), "") from None
        except TooLarge:
            raise self._too_large(owner) from None
        if beyond:
            message = f"{what} looks at the text around it, so it may match here where lark's does not"
            self.doubts.append(
                warning("look-around", message, self._place(owner), "put the separator into the rule")
            )
        return terminal

    def _too_large(self, name: str) -> Mistake:
        message = (
            f"the pattern of '{name}' needs an automaton of more than {limits.AUTOMATON_STATES:,} states"
        )
        return Mistake("limit", message, self._place(name), "lower its counts, or write it as rules")
