"""Turns the definitions that lark's loader read into a syntax tree."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lark import Tree as LarkTree

from gbnf import limits
from gbnf.errors import GrammarError, SchemaError
from gbnf.lark.ignored import Ignored
from gbnf.lark.lazy import NONE, LazyRules, Names
from gbnf.lark.loading import definition_spans, first_mention, load
from gbnf.lark.terminals import Lexeme, looks_beyond, pattern_of, terminal_of, text_of
from gbnf.regular.dfa import TooLarge
from gbnf.support.spans import Span
from gbnf.syntax.analysis import reachable, walk
from gbnf.syntax.builder import NOTHING, Rules, either, repeated, then
from gbnf.syntax.diagnostics import Diagnostic, Mistake, Source, in_order, warning
from gbnf.syntax.parse.mistakes import top_rule
from gbnf.syntax.parse.nodes import bounds_of
from gbnf.syntax.parse.parser import too_long_a_text
from gbnf.syntax.printer import operator
from gbnf.syntax.tree import EMPTY, Automaton, Node, Ref, Repeat
from gbnf.syntax.written import Caption, Definition, WrittenTree

_TEMPLATE_USES = 2_000  # A template can use itself with ever new arguments.
_LOOKAHEAD = 50  # Optional items in a row that are searched for lazy rules.
_NAME = re.compile(r"_?[a-z][-_a-z0-9]*|_?[A-Z][-_A-Z0-9]*")


class LarkGrammar(NamedTuple):
    """`tree` is None if `findings` holds an error. It leaves the rules of `schemas` to be bound."""

    tree: WrittenTree | None
    schemas: dict[str, Any]
    findings: list[Diagnostic]


def read_lark(
    source: Source, start: str | None, folder: Path | None, bound: Collection[str], bind: Callable[[Any], Any]
) -> LarkGrammar:
    """The rules that `start` leads to, with all errors and then all warnings, in the order of the text.

    Without `start`, that is the rule `start`, or else `root`. `folder` and `bound` are as for `load`.
    `bind` compiles the schema of a `%json`.
    """
    found: list[Diagnostic] = []
    tree, schemas = None, {}
    try:
        if bad := next((name for name in bound if not _NAME.fullmatch(name)), None):
            raise Mistake("syntax", f"'{bad}' is no name in Lark", None, "write it in one case")
        translator = _Translator(source, folder, bound, found)
        tree = translator.tree(start)
        found += too_long_a_text(tree, [*bound, *translator.schemas])
        for name, (schema, span) in translator.schemas.items():
            try:
                schemas[name] = bind(schema)
            except SchemaError as error:
                found.append(Diagnostic("bad-schema", f"in this schema, {error}", span))
    except Mistake as mistake:
        found.append(mistake)
    found = in_order(found)
    return LarkGrammar(None if found and found[0].severity == "error" else tree, schemas, found)


class _Translator:
    """An *argument* of a template is a symbol, a literal, or a pair of a template's name and arguments.

    The *rivals* of a part are the lazy rules that start at the same place: see lazy.py.
    """

    def __init__(
        self, source: Source, folder: Path | None, bound: Collection[str], found: list[Diagnostic]
    ) -> None:
        grammar, self._extensions = load(source.text, folder, bound, found)
        self._source, self._bound, self._found = source, bound, found
        self.schemas: dict[str, tuple[Any, Span]] = {}

        def named(plain: str) -> str:
            return self._extensions.names.get(plain, str(plain))

        self._ignore = list(map(named, grammar.ignore))
        self._spans = {named(name): span for name, span in definition_spans(self._extensions.plain).items()}
        self._rule_trees: dict[str, Any] = {
            named(name): (list(map(named, params)), tree) for name, params, tree, _ in grammar.rule_defs
        }
        self._terminal_trees: dict[str, Any] = {named(name): tree for name, (tree, _) in grammar.term_defs}
        self._owner = ""
        bodies = {name: tree for name, (_, tree) in self._rule_trees.items()}
        self._lazy = LazyRules(bodies, self._extensions.lazy, self._bounds)
        self._terminal_trees |= {name: bodies[name] for name in self._extensions.lazy if name in bodies}
        self._rules = Rules([*self._rule_trees, *self._terminal_trees])
        self._named: dict[str, Node] = {}  # The author's rules and terminals.
        self._stand_ins: dict[str, Node] = {}
        self._terminals: dict[str, Lexeme | None] = {}
        self._tokens: dict[tuple[str, Names], Node] = {}
        self._uses: dict[tuple[Any, ...], Ref] = {}
        self._pending: list[tuple[str, Any, dict[str, Any], Names]] = []

    def tree(self, start: str | None) -> WrittenTree:
        self._refuse_declared()
        start = self._start(start)
        ignored = [self._terminal(name, self._terminal_trees[name]) for name in dict.fromkeys(self._ignore)]
        once = bool(self._extensions.options.get("ignore_once"))
        try:
            self._ignored = Ignored(list(filter(None, ignored)), self._rules, once=once)
        except TooLarge:
            raise self._too_large("%ignore") from None
        ignoring = list(self._rules.bodies)
        whole = then(self._symbol(start, (), NONE), self._ignored.at_end())
        root = start if whole == Ref(start) else self._rules.add("root", whole).name
        for name, body, arguments, rivals in self._pending:  # The list grows meanwhile.
            self._owner = name
            self._named[name] = self._node(body, arguments, rivals)
        bodies = {**self._named, **self._rules.bodies}
        used = reachable(bodies, root)
        rules = {name: body for name, body in bodies.items() if name in used}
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
        starts = {name: span.start for name, span in self._spans.items() if name in plain}
        top = top_rule(self._source.text, starts)
        hint = f"name another with start= or --root, such as '{top}'" if top else 'write start: "..."'
        raise Mistake("no-root", f"there is no rule '{start or 'start'}', where matching starts", None, hint)

    def _place(self, name: str) -> Span | None:
        return self._spans.get(name) or first_mention(self._source.text, name)

    def _node(self, tree: Any, arguments: dict[str, Any], rivals: Names) -> Node:
        if tree.data == "value":
            return self._use(self._argument(tree, arguments), rivals)
        if tree.data == "expansions":
            rivals |= self._lazy.before(tree)
            return either(*[self._node(option, arguments, rivals) for option in tree.children])
        if tree.data == "expansion":
            return self._sequence(tree.children, arguments, rivals)
        low, high = self._bounds(tree)
        return repeated(self._node(tree.children[0], arguments, rivals if high == 1 else NONE), low, high)

    def _sequence(self, items: list[Any], arguments: dict[str, Any], rivals: Names) -> Node:
        parts: list[Node] = []
        for index, item in enumerate(items):
            rivals |= self._lazy.before(*items[index : index + _LOOKAHEAD])
            parts.append(self._node(item, arguments, rivals))
            loop = parts[-2] if index and item.data == "value" else None
            if isinstance(loop, Repeat) and loop.high and (more := self._lazy.before(items[index - 1])):
                # A bounded loop brings rivals until it has had its last round.
                early = repeated(loop.item, loop.low, loop.high - 1) if loop.low < loop.high else NOTHING
                full = then(repeated(loop.item, loop.high, loop.high), parts[-1])
                parts[-2:] = [either(full, then(early, self._node(item, arguments, rivals | more)))]
            rivals = self._lazy.after(item)
        return then(*parts)

    def _bounds(self, tree: Any) -> tuple[int, int | None]:
        """Of a repetition, an optional group or an alias."""
        if tree.data != "expr":
            return int(tree.data == "alias"), 1
        _, sign, *numbers = tree.children
        if numbers == ["-0"] and sign.start_pos in self._extensions.counts:
            return self._extensions.counts[sign.start_pos]
        with suppress(Mistake):
            if "-" not in (written := ",".join(numbers) or str(sign)):
                return bounds_of(written, None)
        hint = f"write the lower bound first, and keep both from 0 to {limits.GRAMMAR_REPETITIONS:,}"
        raise Mistake("syntax", f"~{'..'.join(numbers)[:40]} is a bad count", self._place(self._owner), hint)

    def _argument(self, value: Any, arguments: dict[str, Any]) -> Any:
        (inner,) = value.children
        if not isinstance(inner, LarkTree):
            return arguments.get(inner.name, str(inner.name))
        if inner.data != "template_usage":
            return value
        parts: list[Any] = inner.children
        template, *given = parts
        name = arguments.get(template.name, str(template.name))
        return name, *(self._argument(each, arguments) for each in given)

    def _use(self, argument: Any, rivals: Names) -> Node:
        if not isinstance(argument, LarkTree):
            name, *given = argument if isinstance(argument, tuple) else (argument,)
            return self._symbol(name, given, rivals)
        literal = str(argument.children[0].children[0])
        if (embedded := self._extensions.embedded.get(literal)) is None:
            return EMPTY if literal == '""' else self._token(None, argument, rivals)
        if isinstance(embedded, tuple):
            self.schemas[name := self._rules.name(f"{self._owner}-json")] = embedded
            embedded = Ref(name)
        return then(self._ignored.gap, embedded)

    def _symbol(self, name: str, given: Any, rivals: Names) -> Node:
        if name in self._bound:
            return then(self._ignored.gap, Ref(name))
        if name in self._terminal_trees and not given:
            return self._token(name, self._terminal_trees[name], rivals)
        parameters, body = self._rule_trees.get(name, ((), None))
        if len(given) != len(parameters):
            message = f"'{name}' takes {len(parameters)} arguments, and '{self._owner}' gives it {len(given)}"
            raise Mistake("syntax", message, self._place(self._owner), "a template is used as name{a, b}")
        key = (name, *given, body and rivals - self._lazy.before(body))
        if key not in self._uses:
            if len(self._uses) > len(self._rule_trees) + _TEMPLATE_USES:
                message = f"template '{name}' is used with more than {_TEMPLATE_USES:,} different arguments"
                raise Mistake("limit", message, self._place(name), "let it not use itself with new arguments")
            label = "-".join(each for each in key if isinstance(each, str))
            label = self._rules.name(label) if given or name in self._named else name
            self._uses[key], self._named[label] = Ref(label), EMPTY
            self._pending.append((label, body, dict(zip(parameters, given, strict=True)), rivals))
        return self._uses[key]

    def _token(self, name: str | None, tree: Any, rivals: Names) -> Node:
        """A named or anonymous terminal, with what may be ignored before it."""
        if (whole := self._terminal(name, tree)) is None:
            return EMPTY
        key = name or repr(tree)
        try:
            if (key, rivals) not in self._tokens:
                others = [self._terminal(each, self._terminal_trees.get(each)) for each in rivals - {name}]
                is_lazy = name in self._extensions.lazy
                cut = whole.ended_by(list(filter(None, others)), is_lazy=is_lazy) if others else whole
                if rivals and cut is whole:
                    self._tokens[key, rivals] = self._token(name, tree, NONE)
                else:
                    name = self._rules.name(name) if name and name in self._named else name
                    self._tokens[key, rivals] = self._with_ignored(name, cut)
        except TooLarge:
            raise self._too_large(whole.name) from None
        return self._tokens[key, rivals]

    def _with_ignored(self, name: str | None, terminal: Lexeme) -> Node:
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

    def _terminal(self, name: str | None, tree: Any) -> Lexeme | None:
        """None if it has a mistake, which is added to the findings."""
        if (key := name or repr(tree)) in self._terminals:
            return self._terminals[key]
        written = name is not None and not name.startswith("__IGNORE")
        owner = name if name and written else self._owner or "%ignore"
        what = f"terminal '{name}'" if written else f"a terminal of '{owner}'"
        self._terminals[key] = None
        try:
            suffix = self._extensions.lazy.get(key)
            pattern = self._pattern(tree) + (self._pattern(suffix) if suffix else "")
            terminal = terminal_of(owner if written or self._owner else "comment", pattern)
            terminal = terminal if suffix is None else terminal.ended_by([terminal], is_lazy=True)
            if not terminal.dfa:
                raise GrammarError("it matches nothing on its own, without the text around it")
            if looks_beyond(pattern):
                message = f"{what} looks at the text around it, so it may match here where lark's does not"
                hint = "put the separator into the rule"
                self._found.append(warning("look-around", message, self._place(owner), hint))
            self._terminals[key] = terminal
        except GrammarError as error:
            self._found.append(Diagnostic("bad-terminal", f"{what}: {error}", self._place(owner)))
        except TooLarge:
            raise self._too_large(owner) from None
        return self._terminals[key]

    def _pattern(self, part: Any) -> str:
        """The regular expression for a terminal's tree, or for a name or literal in it."""
        if not isinstance(part, LarkTree):
            written = getattr(part, "name", part)
            if written[0] in '"/' and written not in self._extensions.embedded:
                return pattern_of(written)
            if written.isupper() and self._terminal_trees.get(written):
                return self._pattern(self._terminal_trees[written])
            raise GrammarError("it can hold only strings, patterns and terminals that the grammar defines")
        if part.data == "range":
            low, high = (text_of(str(each)[1:-1]) for each in part.children)
            if len(low) != 1 or len(high) != 1:
                raise GrammarError('a range must be of single characters, as "a".."z"')
            return f"[{re.escape(low)}-{re.escape(high)}]"
        if part.data in ("expr", "maybe"):
            least, most = self._bounds(part)
            return f"(?:{self._pattern(part.children[0])}){operator(least, most)}"
        parts = [self._pattern(each) for each in part.children]
        if sum(map(len, parts)) > limits.REGEX_LENGTH:
            raise GrammarError(f"written out, it is longer than {limits.REGEX_LENGTH:,} characters")
        is_choice = part.data == "expansions" and len(parts) > 1
        return f"(?:{'|'.join(parts)})" if is_choice else "".join(parts)

    def _too_large(self, name: str) -> Mistake:
        message = f"the pattern of '{name}' needs an automaton of over {limits.AUTOMATON_STATES:,} states"
        return Mistake("limit", message, self._place(name), "lower its counts, or write it as rules")
