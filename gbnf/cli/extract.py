"""`gbnf extract`: one row for each record of some documents."""

from __future__ import annotations

import codecs
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbnf.cli import inputs, model_options, terminal
from gbnf.options import CHUNK_TOKENS
from gbnf.support.result_html import documents_page
from gbnf.support.tool_results import to_json

if TYPE_CHECKING:
    from gbnf.documents.files import Document
    from gbnf.documents.records import Record
    from gbnf.jobs.writers.columns import Field

_PLACE_COLUMNS = ("file", "page", "line", "start", "end", "confidence")


@model_options.with_model_flags(without=["confidence", "probabilities", "prefill", "truncate", "mmproj"])
def extract(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Text, Markdown or PDF.")],
    schema: Annotated[
        str, typer.Option(metavar="FILE|NAME", help="A JSON Schema or file.py:Class for one record.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .jsonl to write.")
    ],
    html: terminal.HtmlOption = None,
    examples: inputs.ExamplesOption = None,
    encoding: inputs.EncodingOption = None,
    chunk_tokens: Annotated[
        int, typer.Option(min=8, help="The size of a chunk, without its overlap.")
    ] = CHUNK_TOKENS,
    parallel: Annotated[int, typer.Option(min=1, help="Chunks that are decoded at once.")] = 16,
    *,
    options: dict[str, Any],
    loading: dict[str, Any],
) -> None:
    """Find every record in documents of any length, with its place and confidence."""
    from gbnf.cli.progress import Progress
    from gbnf.documents.extraction import Extractor, list_of
    from gbnf.documents.files import read_document
    from gbnf.grammar import binding_of, grammar_of
    from gbnf.jobs.readers.answers import read_examples
    from gbnf.jobs.worker import Work
    from gbnf.jobs.writers.columns import column_name, fields_of
    from gbnf.jobs.writers.spreadsheet import DELIMITERS, csv_line
    from gbnf.model import runner_of

    delimiter = DELIMITERS.get(output.suffix.lower())
    if not delimiter and output.suffix.lower() not in (".jsonl", ".ndjson"):
        raise typer.BadParameter(f"the output must end in .csv, .tsv or .jsonl, and {output} does not")
    terminal.check_outputs([output, html], [*files, schema, examples])
    binding = inputs.read_input(schema, kind="schema").binding(inputs.ConstraintFlags())
    work = Work(grammar=grammar_of(binding.constraint), type=binding.type)
    if examples:
        of_lists = grammar_of(binding_of(list_of(work.output)).constraint)
        options["examples"] = read_examples(examples, encoding, of_lists)
    options |= {"output": work.output, "confidence": True}
    documents = [read_document(file) for file in dict.fromkeys(files)]
    columns = fields_of(work)
    header = [*map(column_name, columns.columns())]
    header += [f"gbnf.{name}" if name in header else name for name in _PLACE_COLUMNS]
    rows: list[list[dict[str, Any]]] = []
    failed = 0
    with model_options.open_model(loading) as model:
        runner = runner_of(model)
        extractor = Extractor(runner, model.vocabulary, options, chunk_tokens, parallel)
        chunks = [extractor.chunks(document.text) for document in documents]
        with output.open("wb") as out, Progress(sum(map(len, chunks)), "chunks") as progress:
            progress.tokens_read = lambda: runner.engine.scheduler.prompt_tokens_read
            out.write(codecs.BOM_UTF8 + csv_line(header, delimiter) if delimiter else b"")
            for document, its_chunks in zip(documents, chunks, strict=True):
                records, failures, _ = extractor.read(document.text, its_chunks, progress.advance)
                rows.append([_row(document, record) for record in records])
                for row in rows[-1]:
                    line = json.dumps(row, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
                    out.write(csv_line(_cells(columns, row), delimiter) if delimiter else line)
                out.flush()
                for (start, end), error in failures:
                    where = f"{document.unit} {document.number_at(start)}, characters {start} to {end}"
                    terminal.print_error(f"{document.name}, {where}: {error}")
                failed += len(failures)
    if html:
        shown = [(each.name, each.text, its_rows) for each, its_rows in zip(documents, rows, strict=True)]
        terminal.write_output(html, documents_page(shown))
    summary = f"{terminal.counted(sum(map(len, rows)), 'record')} in {output}"
    terminal.say(summary + f"; {terminal.counted(failed, 'chunk')} failed" * bool(failed))
    if failed:
        raise typer.Exit(1)


def _row(document: Document, record: Record) -> dict[str, Any]:
    """A record is as sure as its least sure field."""
    confidences = [field.confidence for field in record.fields.values() if field.confidence is not None]
    return {
        "file": document.name,
        document.unit: document.number_at(record.span.start),
        **record.span._asdict(),
        "confidence": round(min(confidences), 4) if confidences else None,
        "value": json.loads(to_json(record.value)),
        "fields": {
            pointer: {"value": each.value, "span": record.places.get(pointer), "confidence": each.confidence}
            for pointer, each in record.fields.items()
        },
    }


def _cells(columns: Field, row: dict[str, Any]) -> list[Any]:
    parts = dict(columns.cells(row["value"]))
    return [*map(parts.get, columns.columns()), *map(row.get, _PLACE_COLUMNS)]
