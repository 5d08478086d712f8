"""Imports point one way, and heavy libraries are loaded only when they are needed."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import gbnf

PACKAGE = Path(gbnf.__file__).parent
LAYERS = [
    *("errors", "limits", "support", "options", "results"),
    *("json", "syntax", "regular", "lark", "schema", "matching", "values", "sampling", "llama", "models"),
    *("constraints", "vocabulary", "grammar", "chat", "decoding", "runtime", "documents", "model"),
    *("jobs", "debug", "server", "cli", "__main__"),
]
OF_LIBRARIES = {"_exit", "_asdict", "_fields_", "_replace", "_getframe", "_lib", "_resolver"}


def imports():
    """Each module's layer and file, with every dotted name that it imports."""
    for file in sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}):
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((layer, file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{file} has a relative import"
                yield from ((layer, file, f"{node.module}.{alias.name}") for alias in node.names)


def test_a_layer_imports_only_earlier_ones():
    inner = [(layer, file, name.split(".")[1]) for layer, file, name in imports() if name.startswith("gbnf.")]
    assert len(inner) > 100
    backward = [
        (file.name, target)
        for layer, file, target in inner
        if target != "__version__" and LAYERS.index(target) > LAYERS.index(layer)
    ]
    assert backward == []


def module_of(name):
    """The file that a dotted name of the package is, or is defined in."""
    path = PACKAGE.parent.joinpath(*name.split("."))
    return next(
        (file for file in (path.with_suffix(".py"), path.parent.with_suffix(".py")) if file.exists()), None
    )


def test_no_import_is_circular_even_for_type_checking():
    needs = defaultdict(set)
    for _, file, name in imports():
        if name.startswith("gbnf.") and (target := module_of(name)):
            needs[file].add(target)
    assert len(list(TopologicalSorter(needs).static_order())) > 100


def test_no_module_uses_the_private_names_of_another():
    found = [(file.name, name) for _, file, name in imports() if re.match(r"gbnf\..*\._[a-z]", name, re.I)]
    for file in PACKAGE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text("utf-8"))))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
        own |= {getattr(node, "name", None) or getattr(node, "id", None) for node in nodes}
        found += [
            (file.name, node.attr)
            for node in attributes
            if re.match("_[a-z]", node.attr)
            and node.attr not in own | OF_LIBRARIES
            and ast.unparse(node.value) not in ("self", "super()")
        ]
    assert found == []


def test_only_one_layer_imports_llama_cpp():
    assert {layer for layer, _, name in imports() if name.split(".")[0] == "llama_cpp"} == {"llama"}


def test_grammars_need_no_heavy_library():
    program = (
        "import sys, gbnf; assert gbnf.Grammar.from_file('json').accepts('{}');"
        "print(*{'numpy', 'llama_cpp', 'pydantic', 'huggingface_hub', 'jsonschema'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=PACKAGE.parent)
    assert (run.returncode, run.stdout.strip()) == (0, ""), run.stderr


def test_only_the_public_objects_lie_at_the_top():
    assert len([file for file in PACKAGE.iterdir() if file.is_file()]) <= 12
