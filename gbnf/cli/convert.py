"""The commands that show a grammar in another form: `convert`, `dump`, `examples` and `diagram`."""

import json
import random
from pathlib import Path
from typing import Annotated

import typer

from gbnf.cli import inputs, terminal
from gbnf.debug.diagram import diagram_page
from gbnf.grammar import Grammar, constraint_of, report_unenforced
from gbnf.syntax.diagnostics import visible
from gbnf.syntax.llama_cpp.elements import listing, lower
from gbnf.syntax.llama_cpp.lowering import ElementType
from gbnf.syntax.rewrite.runnable import resolve_tokens

_TRIES = 20  # For an example that is new.


@inputs.with_constraint_flags()
def convert(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help=inputs.FILE_HELP)] = None,
    regex: Annotated[
        str | None, typer.Option("--regex", metavar="PATTERN", help="Convert a regular expression instead.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write to a file.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict/--no-strict", help="Refuse a keyword that no grammar can hold.")
    ] = True,
    *,
    flags: inputs.ConstraintFlags,
    as_json: terminal.JsonOption = False,
) -> None:
    """Print GBNF that stock llama.cpp loads."""
    if regex is not None and file is None:
        grammar = Grammar.from_regex(regex)
    elif file is None or regex is not None:
        raise typer.BadParameter("give either FILE or --regex")
    else:
        grammar = inputs.read_input(file).grammar(flags)
    report_unenforced(grammar, strict, "Pass --no-strict to leave it out of the grammar")
    text = grammar.to_gbnf()
    if (schema := constraint_of(grammar).schema) and (note := schema.size_warning(text)):
        terminal.print_warning(note)
    if output is not None:
        terminal.write_output(output, text, source=file)
    if as_json:
        gaps = [gap._asdict() for gap in grammar.unenforced]
        terminal.print_json({"gbnf": text, "unenforced": gaps})
    elif output is None:
        print(text, end="")


@inputs.with_constraint_flags()
def dump(
    file: inputs.FileArgument,
    raw: Annotated[bool, typer.Option("--raw", help="Print each element's type and value.")] = False,
    *,
    flags: inputs.ConstraintFlags,
    as_json: terminal.JsonOption = False,
) -> None:
    """Print the rule elements, as llama.cpp lists them."""
    tree = inputs.read_input(file).binding(flags).constraint.tree
    # A token such as <think> has no id without a vocabulary, so it keeps its spelling.
    stand_ins: dict[str, int] = {}
    lowered = lower(resolve_tokens(tree, lambda word: stand_ins.setdefault(word, -1 - len(stand_ins))))
    spellings = {token: visible(word) for word, token in stand_ins.items()}
    rules = [[(kind, spellings.get(value, value)) for kind, value in rule] for rule in lowered.rules]
    if as_json:
        terminal.print_json(
            {"root": lowered.root, "symbol_ids": lowered.symbol_ids, "rules": rules}, indent=None
        )
    elif raw:
        for name, index in lowered.symbol_ids.items():
            print(f"{index} {name}:", *(f"{ElementType(kind).name}({value})" for kind, value in rules[index]))
    else:
        print(listing(lowered, spellings), end="")


@inputs.with_constraint_flags()
def examples(
    file: inputs.FileArgument,
    count: Annotated[int, typer.Option("--count", "-n", min=0, metavar="N", help="How many.")] = 5,
    seed: Annotated[int | None, typer.Option("--seed", metavar="S", help="Makes them repeatable.")] = None,
    *,
    flags: inputs.ConstraintFlags,
    as_json: terminal.JsonOption = False,
) -> None:
    """Print random texts that match, one a line. One with line breaks is written as a JSON string."""
    grammar = inputs.read_input(file).grammar(flags)
    rng = random.Random(seed)
    seen: set[int] = set()
    texts = (_fresh_example(grammar, rng, seen) for _ in range(count))
    if as_json:
        terminal.print_json(list(texts))
        return
    for text in texts:
        print(_one_line(text, is_json=constraint_of(grammar).schema is not None))


def _one_line(text: str, *, is_json: bool) -> str:
    """The text if it is safe to print, else JSON with escapes: the same value, or the text as a string."""
    if text.replace("\t", "").isprintable():
        return text
    if not is_json or "\n" in text or "\r" in text:
        text = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\t" else json.dumps(c)[1:-1] for c in text)


def _fresh_example(grammar: Grammar, rng: random.Random, seen: set[int]) -> str:
    for _ in range(_TRIES):
        text = grammar.example(seed=rng.getrandbits(64))
        if hash(text) not in seen:
            break
    seen.add(hash(text))
    return text


@inputs.with_constraint_flags()
def diagram(
    file: inputs.FileArgument,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT.html", help="The page to write.", show_default=False),
    ],
    *,
    flags: inputs.ConstraintFlags,
) -> None:
    """Draw linked railroad diagrams, on one self-contained page."""
    given = inputs.read_input(file)
    page = diagram_page(given.binding(flags).constraint.tree, Path(given.name).name)
    terminal.write_output(output, page, source=file)
