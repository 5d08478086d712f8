"""A grammar as railroad diagrams."""

from types import ModuleType
from typing import Any

from gbnf.debug.page import page
from gbnf.errors import Error
from gbnf.syntax.analysis import references
from gbnf.syntax.builder import is_empty
from gbnf.syntax.diagnostics import visible
from gbnf.syntax.llama_cpp.portable import portable
from gbnf.syntax.printer import spelled
from gbnf.syntax.tree import AnyChar, Choice, Group, Literal, Mark, Node, Ref, Repeat, Sequence, Tree
from gbnf.syntax.written import WrittenTree, as_written

_ROW_WIDTH = 800  # Pixels, after which a sequence goes on in the next row.
_LABEL = 70


def diagram_page(tree: Tree, title: str) -> str:
    try:
        import railroad
    except ImportError:
        raise Error("diagrams need an extra: pip install 'llama-gbnf[diagram]'") from None
    if isinstance(tree, WrittenTree):
        bodies = (tree.rules | tree.stand_ins).items()
        tree = Tree({name: as_written(tree, body) for name, body in bodies if name not in tree.hidden})
    else:
        tree = portable(tree)
    users: dict[str, list[str]] = {name: [] for name in tree.rules}
    for name, body in tree.rules.items():
        for used in references(body):
            users[used].append(name)
    rules = [(name, _svg(railroad, body), spelled(body)) for name, body in tree.rules.items()]
    return page(title, template="diagram.html", rules=rules, users=users)


def _svg(railroad: ModuleType, body: Node) -> str:
    parts: list[str] = []
    railroad.Diagram(_track(railroad, body)).writeSvg(parts.append)
    return "".join(parts)


def _track(railroad: ModuleType, node: Node) -> Any:
    if is_empty(node) or (isinstance(node, Repeat) and node.high == 0):
        return railroad.Skip()
    if isinstance(node, Ref):
        return railroad.NonTerminal(node.name, href=f"#rule-{node.name}")
    if isinstance(node, Group | Mark):
        return _track(railroad, node.item)
    if isinstance(node, Choice):
        return railroad.Choice(0, *[_track(railroad, option) for option in node.options])
    if isinstance(node, Sequence):
        return _rows(railroad, [_track(railroad, item) for item in node.items])
    if isinstance(node, Repeat):
        track = _track(railroad, node.item)
        if node.high != 1:
            count = _count(node.low, node.high)
            track = railroad.OneOrMore(track, railroad.Comment(count) if count else None)
        return track if node.low else railroad.Optional(track)
    text = "any character" if isinstance(node, AnyChar) else visible(spelled(node))
    text = text if len(text) <= _LABEL else text[:_LABEL] + "…"
    return railroad.Terminal(text, cls="" if isinstance(node, Literal) else "class")


def _rows(railroad: ModuleType, tracks: list[Any]) -> Any:
    rows: list[list[Any]] = [[]]
    for track in tracks:
        if rows[-1] and sum(part.width + 20 for part in rows[-1]) + track.width > _ROW_WIDTH:
            rows.append([])
        rows[-1].append(track)
    sequences = [railroad.Sequence(*row) for row in rows]
    return sequences[0] if len(rows) == 1 else railroad.Stack(*sequences)


def _count(low: int, high: int | None) -> str:
    if high is None:
        return f"at least {low}" if low > 1 else ""
    return f"{low} times" if low == high else f"{low} to {high}" if low > 1 else f"up to {high}"
