"""Shows the report of `gbnf eval` as text, or as a page with a plot."""

from collections.abc import Iterator
from typing import Any

from gbnf.debug.page import page, shown
from gbnf.jobs.outcome import to_text
from gbnf.syntax.diagnostics import visible

Report = dict[str, Any]
Section = tuple[str, list[str], list[list[str]]]  # A heading, and a table's header and rows.

_TEXT_ROWS, _PAGE_ROWS = 10, 1000
_COLOURS = ("var(--link)", "rgb(var(--heat))")


def as_text(report: Report) -> str:
    lines = list(_findings(report))
    for heading, header, rows in _sections(report, _TEXT_ROWS):
        cells = [[visible(cell.replace("\n", " ")) for cell in row] for row in [header, *rows]]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines += ["", heading, *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)]
    return "\n".join(map(visible, lines))


def as_page(report: Report) -> str:
    parts = [f"<p>{shown(line)}</p>" for line in _findings(report)]
    parts += [_plot(_runs(report))] if any(run["curve"] for run in _runs(report)) else []
    for heading, header, rows in _sections(report, _PAGE_ROWS):
        parts += [f'<h2>{shown(heading)}</h2><div class="scroll"><table>', _row("th", header)]
        parts += [*(_row("td", row) for row in rows), "</table></div>"]
    return page(f"Accuracy of {report['name']}", "\n".join(parts))


def _runs(report: Report) -> list[Report]:
    return [report, report["other"]] if "other" in report else [report]


def _findings(report: Report) -> Iterator[str]:
    for run in _runs(report):
        failed = f" {run['failed']:,} failed, and count as wrong." if run["failed"] else ""
        yield f"{run['name']}: {run['right']:,} of {run['rows']:,} rows are right, {_share(run)}.{failed}"
        if (found := run["threshold"]) and found["value"] is None:
            yield f"No threshold for a precision of {found['precision']:g}: {found['reason']}."
        elif found:
            check = found["check"]
            yield (
                f"For a precision of {found['precision']:g}, keep rows whose confidence is at least "
                f"{found['value']:.6g}. That was chosen on half of the rows. Of the other {check['of']:,}, "
                f"it keeps {check['rows']:,}, and {_share(check)} of those are right."
            )
    if report["unlabelled"]:
        yield f"Rows without a right answer are left out: {report['unlabelled']:,}. Write null for no value."
    if change := report.get("comparison"):
        verdict = "is better" if change["difference"] > 0 else "is worse"
        verdict = verdict if change["p"] < 0.05 else "may differ by chance alone"
        yield (
            f"{report['other']['name']} {verdict}: it gains {change['gained']:,} of the rows "
            f"and loses {change['lost']:,} ({change['difference']:+.1%}, p = {change['p']:.2g})."
        )


def _sections(report: Report, most: int) -> Iterator[Section]:
    for heading, header, rows in (section for run in _runs(report) for section in _tables(run, report)):
        if rows:
            more = f" (the first {most:,} of {len(rows):,}; --json has all)" if len(rows) > most else ""
            yield heading + more, header, [[cell[:200] for cell in row] for row in rows[:most]]


def _tables(run: Report, report: Report) -> Iterator[Section]:
    """Of two runs, each lists only the rows that the other has right."""
    of = f" in {run['name']}" if "other" in report else ""
    fields = run["fields"] if len(run["fields"]) > 1 else {}
    header = ["field", "right", *["threshold"] * bool(run["threshold"])]
    rows = [
        [name, _share(each), _number((each["threshold"] or {}).get("value"))] for name, each in fields.items()
    ]
    yield f"Fields{of}", header, [row[: len(header)] for row in rows]
    rows = [
        [f"{each['precision']:g}", f"{each['kept']:.1%}", _number(each["threshold"])] for each in run["kept"]
    ]
    yield f"Kept at each precision{of}, measured on these same rows", ["precision", "kept", "threshold"], rows
    for name, field in run["fields"].items():
        rows = [[each["expected"], each["found"], str(each["rows"])] for each in field["confusions"]]
        yield f"Confusions of {name}{of}", ["expected", "found", "rows"], rows
    only = report.get("comparison", {}).get("gained_lines" if run is report else "lost_lines")
    rows = []
    for row in (each for each in run["wrong"] if only is None or each["line"] in only):
        faults = [
            f"{name}: {to_text(each['found'])}, not {to_text(each['expected'])}"
            for name, each in row["fields"].items()
        ]
        rows.append(
            [str(row["line"]), _number(row["confidence"]), row["error"] or "; ".join(faults), row["text"]]
        )
    yield f"Rows that are wrong{' only' * bool(of)}{of}", ["line", "confidence", "what is wrong", "row"], rows


def _share(figures: Report) -> str:
    low, high = figures["interval"]
    return f"{figures['right'] / figures['rows']:.1%} (95% interval {low:.1%} to {high:.1%})"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{shown(cell)}</{tag}>" for cell in cells) + "</tr>"


def _plot(runs: list[Report]) -> str:
    """Precision over the share that is kept. The axes are 500 by 250 units, and y counts upward from 0."""
    parts = ['<text x="250" y="46">share of rows kept, the most confident first</text>']
    parts.append('<text transform="translate(-56 -125) rotate(-90)">precision</text>')
    for step in range(0, 101, 25):
        parts.append(f'<path d="M0 {-2.5 * step}h500M{5 * step} 0v-250" style="stroke: var(--line)"/>')
        parts.append(
            f'<text x="{5 * step}" y="22">{step}%</text><text x="-26" y="{5 - 2.5 * step}">{step}%</text>'
        )
    legend = []
    for run, colour in zip(runs, _COLOURS, strict=False):
        points = " ".join(f"{500 * kept:.1f},{-250 * precision:.1f}" for kept, precision in run["curve"])
        parts.append(f'<polyline points="{points}" style="fill: none; stroke: {colour}; stroke-width: 2.5"/>')
        legend.append(f'<b style="color: {colour}">— {shown(run["name"])}</b>')
    svg = '<svg role="img" aria-label="A plot" viewBox="-75 -265 600 320" style="max-width: 42rem">'
    return f"<h2>Precision and what is kept</h2>{svg}{''.join(parts)}</svg><p>{' '.join(legend)}</p>"
