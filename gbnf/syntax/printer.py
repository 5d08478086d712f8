"""A syntax tree as readable GBNF text."""

from gbnf.syntax.analysis import walk
from gbnf.syntax.builder import is_nothing
from gbnf.syntax.diagnostics import escaped, escaped_code
from gbnf.syntax.llama_cpp import limits as stock
from gbnf.syntax.llama_cpp.portable import portable
from gbnf.syntax.ranges import LAST_CODE_POINT
from gbnf.syntax.tree import (
    AnyChar,
    Automaton,
    Chars,
    Choice,
    Except,
    Group,
    Literal,
    Mark,
    Node,
    Ref,
    Repeat,
    Sequence,
    SpelledToken,
    Tokens,
    Tree,
)
from gbnf.syntax.written import WrittenRange

_WIDTH = 100
_OR = "\0"  # Stands for the | at which a line may break; a NUL itself is always escaped.
_OPERATORS: dict[tuple[int, int | None], str] = {(0, None): "*", (1, None): "+", (0, 1): "?"}


def to_gbnf(tree: Tree) -> str:
    """One rule a line, starting at `root`. Print `stock_tree(tree)` for text that llama.cpp loads."""
    if not _is_printable(tree):
        tree = portable(tree)
    return "".join(_rule(name, body) for name, body in tree.rules.items())


def _is_printable(tree: Tree) -> bool:
    return (
        tree.root == "root"
        and all(map(stock.NAME.fullmatch, tree.rules))
        and not any(
            isinstance(node, Automaton | Except | Mark)
            or is_nothing(node)
            or (isinstance(node, Chars | Tokens) and not node.ranges)
            for node in walk(*tree.rules.values())
        )
    )


def _rule(name: str, body: Node) -> str:
    """llama.cpp reads on after a | that ends a line, so that is where long rules break."""
    head = f"{name} ::= "
    indent = " " * min(len(head), 16)
    lines: list[str] = []
    is_broken = False
    for option in map(_spelled, body.options if isinstance(body, Choice) else (body,)):
        first, *others = option.split(_OR)
        whole = " | ".join([first, *others])
        if lines and not is_broken and len(lines[-1]) + len(whole) + 3 <= _WIDTH:
            lines[-1] += f" | {whole}"
            continue
        lines.append((indent if lines else head) + first)
        count = len(lines)
        for piece in others:
            if len(lines[-1]) + len(piece) + 3 <= _WIDTH:
                lines[-1] += f" | {piece}"
            else:
                lines.append(f"{indent}    {piece}")
        is_broken = len(lines) > count
    return " |\n".join(lines) + "\n"


def spelled(node: Node) -> str:
    """The GBNF of one plain node."""
    return _spelled(node).replace(_OR, " | ")


def _spelled(node: Node) -> str:
    if isinstance(node, Literal):
        return quoted(node.text)
    if isinstance(node, Ref):
        return node.name
    if isinstance(node, Sequence):
        return " ".join([_operand(item, (Choice,)) for item in node.items]) or '""'
    if isinstance(node, Choice):
        return _OR.join([_spelled(option) for option in node.options])
    if isinstance(node, Group):
        return f"({_spelled(node.item)})"
    if isinstance(node, Repeat):
        return _operand(node.item, (Choice, Sequence)) + operator(node.low, node.high)
    if isinstance(node, Chars):
        return _class(node)
    if isinstance(node, AnyChar):
        return "."
    if isinstance(node, Tokens):
        ids = ",".join(f"{pair[0]}-{pair[1]}" if _has_dash(pair) else str(pair[0]) for pair in node.ranges)
        return "!" * node.negated + f"<[{ids}]>"
    if isinstance(node, SpelledToken):
        return "!" * node.negated + node.spelling
    raise TypeError(f"GBNF has no spelling for {type(node).__name__}; make the tree portable first")


def operator(low: int, high: int | None) -> str:
    bounds = str(low) if low == high else f"{low},{'' if high is None else high}"
    return _OPERATORS.get((low, high), f"{{{bounds}}}")


def quoted(text: str) -> str:
    return '"' + "".join(_character(ord(character), '"\\') for character in text) + '"'


def _operand(node: Node, weaker: tuple[type[Node], ...]) -> str:
    return f"({_spelled(node)})" if isinstance(node, weaker) else _spelled(node)


def _has_dash(pair: tuple[int, int]) -> bool:
    return pair[0] != pair[1] or isinstance(pair, WrittenRange)


def _class(node: Chars) -> str:
    members = []
    for index, pair in enumerate(node.ranges):
        at_edge = index in (0, len(node.ranges) - 1)
        # Older versions of llama.cpp have no \-, and none has \^.
        by_code = "^" * (index == 0 and not node.negated) + "-" * (_has_dash(pair) or not at_edge)
        ends = pair if _has_dash(pair) else pair[:1]
        members.append("-".join(_character(code, "\\[]", by_code) for code in ends))
    return "[" + "^" * node.negated + "".join(members) + "]"


def _character(code: int, by_backslash: str, by_code: str = "") -> str:
    if code > LAST_CODE_POINT or chr(code) in by_code:
        return escaped_code(code)
    character = chr(code)
    if character in by_backslash:
        return "\\" + character
    return character if character.isprintable() else escaped(character)
