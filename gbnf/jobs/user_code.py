"""Finds the user's own Python code behind a class or a check, which decides a job's results too."""

import ast
import sys
import sysconfig
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

_IMPORT = ast.Import | ast.ImportFrom


def is_own(module: ModuleType | None) -> bool:
    """Whether the module is the user's, and not an installed library."""
    facts = getattr(module, "__dict__", {})
    file, package = facts.get("__file__"), facts.get("__name__", "").partition(".")[0]
    if (
        not isinstance(file, str)
        or file.startswith(sysconfig.get_path("stdlib"))
        or package in ("gbnf", "ray")
    ):
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def code_behind(module: ModuleType, name: str) -> list[str]:
    """The top-level statements that define the name and all that it uses, also in the user's other modules.

    Comments, layout and unrelated code are left out, so they may change while a job is half done.
    """
    statements: list[ast.stmt] = []
    modules = [module]
    for each in modules:
        if is_own(each) and str(each.__file__).endswith(".py"):
            tree = ast.parse(Path(str(each.__file__)).read_bytes())
            statements += tree.body
            modules += [other for other in _imported(tree, each) if other not in modules]
    names, used = set(name.split(".")), set()
    defined = {each: _defined(each) for each in statements}
    while more := {each for each in statements if each not in used and names & defined[each]}:
        used |= more
        for node in (node for statement in more for node in ast.walk(statement)):
            # A string's value may be a name too, as in the annotation `"Address"`.
            texts = (getattr(node, key, None) for key in ("id", "attr", "value"))
            names |= {text for text in texts if isinstance(text, str) and text.isidentifier()}
            names |= {node.name} if isinstance(node, ast.alias) and node.asname in names else set()
    return [ast.unparse(each) for each in statements if each in used and not isinstance(each, _IMPORT)]


def _imported(tree: ast.Module, module: ModuleType) -> list[ModuleType]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return [sys.modules[name] for name in dict.fromkeys(names) if name in sys.modules]


def _defined(statement: ast.stmt) -> set[str]:
    """A statement such as `RULES["a"] = 1` or `RULES.add(1)` counts as defining its first name."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    names = sorted(
        (node for node in nodes if isinstance(node, ast.Name)), key=lambda n: (n.lineno, n.col_offset)
    )
    stored = [node.id for node in names if node is names[0] or isinstance(node.ctx, ast.Store)]
    return {*stored, *(getattr(node, "asname", None) or getattr(node, "name", "") for node in nodes)}
