"""Reads the values and confidences in a job's output, to score them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gbnf.jobs.errors import JobError
from gbnf.jobs.outcome import Row
from gbnf.jobs.readers.answers import Answer
from gbnf.jobs.readers.header import ID_COLUMN, HeaderHints, find_column
from gbnf.jobs.readers.rows import Rows
from gbnf.jobs.writers.columns import Keys, column_name
from gbnf.jobs.writers.output import inspect
from gbnf.jobs.writers.table import facts_within


class Results:
    """A table may have been sorted or saved by a spreadsheet since it was written."""

    def __init__(self, path: Path, id_column: str | None = None) -> None:
        self.name, self._id_column = str(path), id_column or ID_COLUMN
        is_json = inspect(path).is_json_lines
        self._rows = Rows(
            path, format="jsonl" if is_json else "csv", quoting="csv", hints=HeaderHints(has_header=True)
        )
        self._columns = self._rows.header.names if self._rows.header else []
        if not is_json and not {"error", "line", "job"} <= {*self._columns}:
            raise JobError(f"{path} is not the output of `gbnf batch`")

    def fields(self) -> dict[str, Keys]:
        """The fields by the names of their columns, as far as the output tells them without a schema."""
        if self._columns:
            names = [
                name.removesuffix(".confidence") for name in self._columns if name.endswith(".confidence")
            ]
            names += [name for name in self._columns if name.startswith("result.") or name == "value"]
            bare = [name.removeprefix("result.") for name in names if name in self._columns]
            if not bare:
                raise JobError(f"add --schema, to tell the results in {self.name} from the input's columns")
            return {name: () if name == "value" else (name,) for name in bare}
        places = {keys: None for row in self._rows for keys in _places(row.columns.get("value"))}
        outer = {keys[:length] for keys in places for length in range(len(keys))}
        return {column_name(keys): keys for keys in places if keys not in outer}

    def column(self, name: str, prefix: str = "result.") -> str:
        """The name that a table gave to a column, which differs if the input has one of that name."""
        return self.column(prefix + name, prefix) if prefix + name in self._columns else name

    def answers(self, fields: dict[str, Keys]) -> list[Answer]:
        answers = []
        for row in self._rows:
            try:
                answers.append((self._of_table if self._columns else _of_json)(row, fields))
            except (LookupError, ValueError, TypeError, AttributeError) as error:
                cause = row.problem or f"it is no result with these fields ({error!r})"
                raise JobError(f"{self.name}, line {row.line}: {cause}") from None
        return sorted(answers, key=lambda answer: answer.line)

    def _of_table(self, row: Row, fields: dict[str, Keys]) -> Answer:
        cells = row.columns
        line, error = (cells[self.column(name, "gbnf.")] for name in ("line", "error"))
        values = {name: cells[self.column(name)] or None for name in fields}
        rated = {
            name: cells.get(self.column(".".join([*keys, "confidence"]))) for name, keys in fields.items()
        }
        rated = {name: cell or cells.get(f"probabilities.{values[name]}") for name, cell in rated.items()}
        confidences = {name: float(cell.replace(",", ".")) for name, cell in rated.items() if cell}
        return Answer(
            int(line), find_column(cells, self._id_column, None), values, confidences, error or None
        )


def _of_json(row: Row, fields: dict[str, Keys]) -> Answer:
    result, values, confidences = row.columns, {}, {}
    for name, keys in fields.items():
        values[name] = result["value"]
        for key in keys:
            values[name] = values[name].get(key) if isinstance(values[name], dict) else None
        rated = [*facts_within(result.get("fields", {}), keys, "confidence").values()]
        if rated := rated or sorted(result.get("probabilities", {}).values())[-1:]:
            confidences[name] = float(min(rated))
    return Answer(int(result["line"]), result["id"], values, confidences, result["error"])


def _places(value: Any, keys: Keys = ()) -> Iterator[Keys]:
    if not isinstance(value, dict):
        yield keys
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from _places(item, (*keys, key))
