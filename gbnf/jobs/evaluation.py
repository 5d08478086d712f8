"""Sets a job's results beside the right answers, field by field."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from gbnf.jobs.errors import JobError
from gbnf.jobs.outcome import to_text
from gbnf.jobs.readers.answers import Answer, RightAnswers
from gbnf.jobs.readers.results import Results
from gbnf.jobs.scoring import Judged, comparable, comparison, figures, same
from gbnf.jobs.writers.spreadsheet import unguarded


def evaluate(right: RightAnswers, runs: Sequence[Results], precision: float | None) -> dict[str, Any]:
    """The report on the first run. That on a second one is in it, as `other`."""
    report, *others = [_report(right, run, precision) for run in runs]
    for other in others:
        wrong = [{row["line"] for row in each["wrong"]} for each in (report, other)]
        changes = {"gained_lines": sorted(wrong[0] - wrong[1]), "lost_lines": sorted(wrong[1] - wrong[0])}
        rights = ([row.line not in lines for row in right.rows] for lines in wrong)
        report |= {"other": other, "comparison": comparison(*rights) | changes}
    return report


def _report(right: RightAnswers, run: Results, precision: float | None) -> dict[str, Any]:
    """A row is right if all its fields are, and as confident as the least confident of them."""
    whole, wrong = [], []
    judged: dict[str, list[Judged]] = {name: [] for name in right.fields}
    confusions: dict[str, Counter[tuple[str, str]]] = {name: Counter() for name in right.fields}
    spellings: dict[str, str] = {}
    for expected, found in zip(right.rows, _matched(right, run), strict=True):
        faults = {}
        for name in right.fields:
            pair = expected.values.get(name), found.values.get(name)
            judged[name].append(Judged(not found.error and same(*pair), found.confidences.get(name)))
            if not found.error and not same(*pair):
                faults[name] = {"expected": pair[0], "found": pair[1]}
                wanted, given = (spellings.setdefault(repr(comparable(each)), to_text(each)) for each in pair)
                confusions[name][wanted, given] += 1
        confidences = [found.confidences[name] for name in right.fields if name in found.confidences]
        whole.append(Judged(not (found.error or faults), min(confidences, default=None)))
        if not whole[-1].is_right:
            where = {"line": expected.line, "id": expected.id, "confidence": whole[-1].confidence}
            wrong.append(where | {"text": expected.text, "error": found.error, "fields": faults})
    fields = {name: figures(answers, precision) for name, answers in judged.items()}
    for name, counts in confusions.items():
        listed = counts.most_common() if right.is_choice(name) else []
        fields[name]["confusions"] = [{"expected": a, "found": b, "rows": count} for (a, b), count in listed]
    counted = {
        "failed": sum(bool(row["error"]) for row in wrong),
        "unlabelled": len(right.lines) - len(whole),
    }
    return figures(whole, precision) | counted | {"name": run.name, "fields": fields, "wrong": wrong}


def _matched(right: RightAnswers, run: Results) -> list[Answer]:
    """The result for each right answer: by id if both files have distinct ones, and else by line."""
    found = run.answers(right.fields)
    ids = [[_id(row) for row in rows if row.id not in (None, "")] for rows in (right.rows, found)]
    by_id = len(set(ids[0])) == len(right.rows) and len(set(ids[1])) == len(ids[1]) > 0
    if not by_id and [row.line for row in found] != right.lines:
        raise JobError(
            f"the rows of {run.name} are not on the lines of {right.name}. Finish the job; "
            "or, if it had another input, give each row of both a distinct id"
        )
    results = {_id(row) if by_id else row.line: row for row in found}
    for row in right.rows:
        if by_id and _id(row) not in results:
            raise JobError(f"{run.name} has no row with the id {row.id!r} ({right.name}, line {row.line})")
    return [results[_id(row) if by_id else row.line] for row in right.rows]


def _id(row: Answer) -> str:
    return unguarded(to_text(row.id))
