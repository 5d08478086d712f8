"""Recognizes the jobs that earlier releases began: release 1's have no scheme, and release 2's `v2-`.

Their marks were made of rows, schemas and defaults as those releases had them.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path
from typing import Any

from gbnf.constraints.composition import bound_rules
from gbnf.errors import GrammarError
from gbnf.grammar import Grammar, constraint_of
from gbnf.jobs.identity import Identity, Mark, add_row, chosen_layout, grammar_mark, model_mark, options_mark
from gbnf.jobs.outcome import Row
from gbnf.jobs.readers.parquet import as_text, parquet_rows
from gbnf.jobs.readers.rows import Rows
from gbnf.jobs.readers.workbook import read_sheet
from gbnf.jobs.survey import Survey
from gbnf.jobs.worker import Work
from gbnf.jobs.writers.output import inspect
from gbnf.models import cache
from gbnf.models.names import HubName
from gbnf.support.files import shipped_path
from gbnf.support.recursion import deep
from gbnf.syntax import printer
from gbnf.syntax.llama_cpp.compatibility import stock_tree
from gbnf.syntax.written import WrittenTree

FORMER_DEFAULT = "HuggingFaceTB/SmolLM2-360M-Instruct"
TABLE_COLUMNS = ("error", "stop_reason", "line", "job")
_MAX_TOKENS = 1024
# The marks of the shipped grammars in both releases. They may have been rewritten since.
_SHIPPED = {
    "arithmetic": ("75260363b5", "b3e2bed76c"),
    "chess": ("1dd5f73a47", "4d86d08160"),
    "csv": ("7cc37ec36a", "c2797b9dd1"),
    "json": ("9709b04bd2", "4d509d7658"),
    "list": ("27b34b447d", "703baef48c"),
    "sql": ("ac55bdde26", "48e3f05ee3"),
}
# In release 1, these counted even at their defaults.
_LAYOUT = {"whitespace": "spaced", "extra_keys": False}
_OPTIONS = {
    "temperature": 0.0,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "seed": None,
    "max_tokens": _MAX_TOKENS,
    "raw": False,
    "show_schema": True,
    "truncate": False,
}


def on_its_model(work: Work, written: Identity) -> Work:
    """A job that names no model stays on the former default, if it was begun on that."""
    if work.model or os.environ.get("GBNF_MODEL"):
        return work
    cached = cache.finished(FORMER_DEFAULT, cache.place_of(HubName(FORMER_DEFAULT)))
    was_former = not written.scheme or (cached is not None and model_mark(cached) == written.model)
    return replace(work, model=FORMER_DEFAULT) if was_former else work


def identity(
    now: Identity, written: Identity, surveyed: Survey, work: Work, output: Path, note: Callable[[str], None]
) -> Identity:
    """Recomputes the identity `now` as the release did that wrote `output`, to compare with `written`."""
    if work.options.get("max_tokens") == _MAX_TOKENS:  # It was the default.
        work = replace(work, options=work.options | {"max_tokens": None})
    options = options_mark(work, surveyed.prompter, None if written.scheme else _OPTIONS)
    grammar, is_sure = (now.grammar, not _uses_shipped(work)) if written.scheme else _first_grammar_mark(work)
    mark = Mark()
    for row in _rows_as_released(surveyed.rows):  # Release 1 could not read quotes as ordinary characters.
        add_row(mark, Row(row.line) if row.has_stray_quote and not written.scheme else row)
    found = Identity(str(mark), grammar, now.model, options, scheme=written.scheme)
    if found == written or replace(found, grammar=written.grammar) != written:
        return found
    if name := next((name for name, marks in _SHIPPED.items() if written.grammar in marks), None):
        if grammar_mark(Work(grammar=Grammar.from_file(shipped_path(name) or name))) != now.grammar:
            return found
        note(f"The shipped grammar {name} has changed since {output} was begun; the job takes the new one")
        return written
    if is_sure or not work.grammar or not _finished_rows_fit(output, work.grammar):
        return found
    note(
        f"{output} was begun by an earlier gbnf, which left too little to tell if this is the same schema or "
        "grammar. Every finished row fits it, so the job goes on"
    )
    return written


def _uses_shipped(work: Work) -> bool:
    """Whether a shipped grammar is part of the constraint, such as under another root or bound to a rule."""
    trees = [constraint_of(work.grammar).tree] if work.grammar else []
    trees += [rule.binding.constraint.tree for tree in trees for rule in bound_rules(tree).values()]
    return any(isinstance(tree, WrittenTree) and tree.source.file in _SHIPPED for tree in trees)


def _rows_as_released(rows: Rows) -> Iterator[Row]:
    if rows.format == "parquet":
        for number, values in enumerate(parquet_rows(rows.path, rows.name, _python_values, "ns"), 1):
            yield Row(number, json.loads(json.dumps(values, default=as_text), parse_constant=lambda _: None))
    elif rows.format == "xlsx" and rows.header:
        records = dict(read_sheet(rows.path, rows.name, rows.sheet.title, rows.hints, _cell_text).records)
        names = records.get(rows.header.line, [])
        for row in rows:
            cells = [*records.get(row.line, []), *[""] * len(names)]
            yield Row(row.line, {name: cell for name, cell in zip(names, cells, strict=False) if name})
    else:
        yield from rows


def _python_values(column: Any) -> Any:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    elif pyarrow.types.is_float32(column.type):
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    return column.to_pylist()


def _cell_text(value: Any, number_format: str) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if number_format.endswith("%"):
            return f"{value * 100:.15g}%"
        text = str(value) if isinstance(value, int) else f"{value:.15g}"
        return text.zfill(len(number_format)) if re.fullmatch("0+", number_format) else text
    is_day = isinstance(value, datetime) and value.time() == time()
    return str(value.date()) if is_day else unescape(str(value)).replace("\r\n", "\n")


@deep
def _first_grammar_mark(work: Work) -> tuple[str, bool]:
    """The mark, and whether it is surely the one that release 1 made.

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


def _finished_rows_fit(output: Path, grammar: Grammar) -> bool:
    rows = Rows(output, format="jsonl" if inspect(output).is_json_lines else "csv")
    whole = (row.columns for row in rows if "job" in row.columns)
    values = (row.get("result.value", row.get("value")) for row in whole if not row.get("error"))
    if schema := constraint_of(grammar).schema:
        return all(map(schema.is_valid, values))
    try:
        return all(isinstance(value, str) and grammar.accepts(value) for value in values)
    except GrammarError:  # The grammar names tokens, which text does not show.
        return True
