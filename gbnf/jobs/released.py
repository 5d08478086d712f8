"""Recognizes the jobs that version 0.1 began, which made its marks in another way."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gbnf.errors import GrammarError
from gbnf.grammar import Grammar, constraint_of
from gbnf.jobs.identity import (
    Identity,
    Mark,
    add_row,
    chosen_layout,
    chosen_options,
    model_mark,
    options_mark,
)
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.rows import Row, Rows
from gbnf.jobs.worker import Work
from gbnf.jobs.writers.json_lines import written_values
from gbnf.models import cache
from gbnf.models.names import HubName
from gbnf.models.sources import ModelFiles
from gbnf.support.recursion import deep
from gbnf.syntax import printer
from gbnf.syntax.llama_cpp.compatibility import stock_tree

FORMER_DEFAULT = "HuggingFaceTB/SmolLM2-360M-Instruct"
# These counted even at their defaults.
_LAYOUT = {"whitespace": "spaced", "extra_keys": False}
_OPTIONS = {
    "temperature": 0.0,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "seed": None,
    "max_tokens": 1024,
    "raw": False,
    "show_schema": True,
    "truncate": False,
}


def former_default() -> ModelFiles | None:
    """Its files, if they are in the cache."""
    return cache.finished(FORMER_DEFAULT, cache.place_of(HubName(FORMER_DEFAULT)))


def on_its_model(work: Work, written: Identity) -> Work:
    """A job that names no model stays on the former default, if it was begun on that."""
    if work.model or os.environ.get("GBNF_MODEL"):
        return work
    cached = former_default()
    was_former = not written.scheme or (cached is not None and model_mark(cached) == written.model)
    return replace(work, model=FORMER_DEFAULT) if was_former else work


def identity(
    rows: Rows,
    prompter: Prompter,
    work: Work,
    files: ModelFiles,
    output: Path,
    written: Identity,
    note: Callable[[str], None],
) -> Identity:
    """What version 0.1 would call this job. `written` is the identity that `output` has."""
    options = options_mark(_OPTIONS | chosen_options(work.options), prompter)
    grammar, is_sure = _grammar_mark(work)
    found = Identity(_input_mark(rows), grammar, model_mark(files), options, scheme="")
    if found == written or is_sure or replace(found, grammar=written.grammar) != written:
        return found
    if work.grammar is None or not _all_fit(work.grammar, written_values(output)):
        return found
    note(
        f"{output} was begun by gbnf 0.1, which left too little to tell if this is the same schema or "
        "grammar. Every finished row fits it, so the job goes on"
    )
    return written


def _input_mark(rows: Iterable[Row]) -> str:
    """It could not read a row whose quotes are ordinary characters."""
    mark = Mark()
    for row in rows:
        add_row(mark, Row(row.line) if row.has_stray_quote else row)
    return str(mark)


@deep
def _grammar_mark(work: Work) -> tuple[str, bool]:
    """The mark, and whether it is surely the one that version 0.1 made.

    For a schema that refers to files, and for GBNF that llama.cpp cannot run as written, that mark was of
    compiled GBNF, which may come out differently now.
    """
    if work.grammar is None:
        return str(Mark()), True
    constraint = constraint_of(work.grammar)
    if constraint.schema is None:
        tree = stock_tree(constraint.tree)
        return str(Mark(printer.to_gbnf(tree))), tree is constraint.tree
    schema = constraint.schema.schema
    refers = re.search(r"'\$ref': '[^#]", repr(schema))
    referred = printer.to_gbnf(stock_tree(constraint.tree)) if refers else None
    layout = sorted((_LAYOUT | chosen_layout(work)).items())
    return str(Mark(schema, layout, referred)), not refers


def _all_fit(grammar: Grammar, values: Iterable[Any]) -> bool:
    if schema := constraint_of(grammar).schema:
        return all(map(schema.is_valid, values))
    try:
        return all(isinstance(value, str) and grammar.accepts(value) for value in values)
    except GrammarError:  # The grammar names tokens, which text does not show.
        return True
