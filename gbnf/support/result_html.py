"""A result as HTML, from `Result.to_dict`: the source with its spans marked, beside the fields.

It has no script, and its styles touch nothing outside it, so that it can stand in a notebook.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import chain, pairwise
from typing import Any, TypeVar

Key = TypeVar("Key")

_HUES = (45, 200, 130, 330, 270, 15, 170)
_MOST_PROBABILITIES = 10
# Of a stretch of the source that has no span, so many characters at each end are shown unfolded.
_CONTEXT = 400
_INVISIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLE = """
.gbnf-result { display: flex; flex-wrap: wrap; gap: 1rem 2rem; font: 14px/1.6 system-ui, sans-serif; }
.gbnf-result section { flex: 1 1 22rem; min-width: 0; max-width: 44rem; }
.gbnf-result h4 { margin: .5rem 0 .25rem; font-size: 12px; opacity: .7; text-transform: uppercase; }
.gbnf-result .text { padding: .5rem .75rem; border: 1px solid #8885; border-radius: 6px; }
.gbnf-result .text, .gbnf-result td { white-space: pre-wrap; overflow-wrap: anywhere; }
.gbnf-result mark { padding: 1px 0; border-radius: 3px; color: inherit; }
.gbnf-result mark { background: hsl(var(--hue) 85% 55% / .35); }
.gbnf-result sup { padding-left: 1px; font-size: 10px; opacity: .7; user-select: none; }
.gbnf-result summary { opacity: .7; cursor: pointer; }
.gbnf-result table { width: 100%; margin: 0; border-collapse: collapse; table-layout: auto; }
.gbnf-result td, .gbnf-result th { padding: .2rem .6rem .2rem 0; border-bottom: 1px solid #8885; }
.gbnf-result td, .gbnf-result th { text-align: left; vertical-align: top; }
.gbnf-result td:first-child { min-width: 7em; }
.gbnf-result .bar { width: 1%; white-space: nowrap; font-variant-numeric: tabular-nums; }
.gbnf-result meter { width: 4rem; margin-right: .4rem; }
.gbnf-result small { opacity: .7; }
"""
_PANES_STYLE = """
.gbnf-result.panes { display: grid; grid: auto-flow 1fr / repeat(auto-fit, minmax(20rem, 1fr)); gap: 0; }
.gbnf-result.panes { height: 100vh; }
.gbnf-result.panes section { max-width: none; padding: 0 1rem; overflow: auto; scroll-padding: 40vh 0; }
.gbnf-result.panes h4 { text-transform: none; }
.gbnf-result.panes td { min-width: 0; overflow-wrap: break-word; }
.panes thead { position: sticky; top: 0; z-index: 1; background: Canvas; }
.panes a { color: inherit; text-decoration: none; }
.panes .number { margin-right: 2px; padding: 1px 4px; border-radius: 8px; background: #8883; }
.panes .number { font-size: 11px; user-select: none; }
.panes .number:target { background: #d33; color: white; outline: 3px solid #d33; }
.panes tr:target { background: #d333; }
"""


def result_page(data: dict[str, Any]) -> str:
    return _page(result_html(data), "max-width: 72rem; margin: 1.5rem auto; padding: 0 1rem")


def documents_page(documents: Sequence[tuple[str, str, list[dict[str, Any]]]]) -> str:
    """Each document's name, text and rows of `gbnf extract`, with links between records and their spans."""
    rows = [row for _, _, own in documents for row in own]
    keys = list(dict.fromkeys(_key_of(pointer) for row in rows for pointer in row["fields"]))
    texts, tables, first = "", "", 1
    for name, text, own in documents:
        numbered = dict(enumerate(own, first))
        texts += _text(_shown(name), "".join(_linked(text, numbered, keys)))
        head = "".join(
            f"<th>{_mark(_shown(key or 'value'), hue, key)}</th>" for hue, key in enumerate(keys, 1)
        )
        body = "".join(_record(number, row, keys) for number, row in numbered.items())
        tables += f"<h4>Records in {_shown(name)}: {len(own):,}</h4>"
        tables += f"<table><thead><tr><th></th>{head}<th>place</th><th>confidence</th></thead>{body}</table>"
        first += len(own)
    panes = f'<div class="gbnf-result panes"><section>{texts}</section><section>{tables}</section></div>'
    return _page(f"<style>{_STYLE}{_PANES_STYLE}</style>{panes}", "margin: 0")


def _page(body: str, style: str) -> str:
    """A whole page, which loads nothing."""
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>gbnf result</title>
<body style="{style}">
{body}
</body>
</html>
"""


def result_html(data: dict[str, Any]) -> str:
    fields = data["fields"]
    quoted = [pointer for pointer, field in fields.items() if field["span"]]
    numbers = {pointer: number for number, pointer in enumerate(quoted, 1)}
    sections = []
    if data["source"] is not None:
        sections.append(_text("Source", "".join(_marked(data["source"], fields, numbers))))
    answer = _text("Reasoning", _shown(data["reasoning"])) if data["reasoning"] else ""
    if not fields or (data["tool_calls"] and data["text"]):
        answer += _text("Reply", _shown(data["text"]))
    if data["tool_calls"]:
        answer += _text("Calls", _shown(", ".join(call["name"] for call in data["tool_calls"])))
    if fields:
        answer += _fields(fields, numbers)
    if data["probabilities"]:
        answer += _probabilities(data["probabilities"])
    if data["stop_reason"] == "out_of_tokens":
        answer += "<p><small>The tokens ran out before the model had finished.</small></p>"
    body = "".join(f"<section>{section}</section>" for section in [*sections, answer])
    return f'<style>{_STYLE}</style><div class="gbnf-result tex2jax_ignore mathjax_ignore">{body}</div>'


def _marked(source: str, fields: dict[str, Any], numbers: dict[str, int]) -> Iterator[str]:
    spans = {pointer: fields[pointer]["span"] for pointer in numbers}
    for start, end, covering in _pieces(source, spans):
        if covering:
            yield _mark(_shown(source[start:end]), numbers[covering[0]], ", ".join(covering))
            if ending := [str(numbers[pointer]) for pointer in covering if spans[pointer][1] == end]:
                yield f"<sup>{','.join(ending)}</sup>"
        else:
            yield _folded(source[start:end])


def _linked(text: str, rows: dict[int, dict[str, Any]], keys: list[str]) -> Iterator[str]:
    """A record's number stands where it starts. It and the record's values link to its row."""
    starting = defaultdict(list)
    spans: dict[tuple[int, str], Sequence[int]] = {}
    for number, row in rows.items():
        starting[row["start"]].append(number)
        spans |= {(number, pointer): each["span"] for pointer, each in row["fields"].items() if each["span"]}
    for start, end, covering in _pieces(text, spans, starting):
        yield from (f'<a class="number" id="at-{n}" href="#record-{n}">{n}</a>' for n in starting[start])
        if covering:
            number, pointer = covering[0]
            mark = _mark(_shown(text[start:end]), keys.index(_key_of(pointer)) + 1, pointer[1:])
            yield f'<a href="#record-{number}">{mark}</a>'
        else:
            yield _shown(text[start:end])


def _pieces(
    text: str, spans: Mapping[Key, Sequence[int]], cuts: Iterable[int] = ()
) -> Iterator[tuple[int, int, list[Key]]]:
    """The text cut at every start and end, as spans may overlap. Each piece has its spans, shortest first."""
    opening = defaultdict(list)
    for key, (start, _) in spans.items():
        opening[start].append(key)
    covering: list[Key] = []
    for start, end in pairwise(sorted({0, len(text), *cuts, *chain(*spans.values())})):
        covering = [key for key in covering + opening[start] if spans[key][1] > start]
        yield start, end, sorted(covering, key=lambda key: spans[key][1] - spans[key][0])


def _folded(text: str) -> str:
    if len(text) <= 3 * _CONTEXT:
        return _shown(text)
    hidden = text[_CONTEXT:-_CONTEXT]
    folded = f"<details><summary>{len(hidden):,} more characters</summary>{_shown(hidden)}</details>"
    return _shown(text[:_CONTEXT]) + folded + _shown(text[-_CONTEXT:])


def _record(number: int, row: dict[str, Any], keys: list[str]) -> str:
    values: dict[str, list[str]] = {key: [] for key in keys}
    for pointer, field in row["fields"].items():
        value = field["value"]
        values[_key_of(pointer)].append(
            _shown(" ".join(value.split())) if isinstance(value, str) else _json(value)
        )
    cells = "".join(f'<td dir="auto">{", ".join(each)}</td>' for each in values.values())
    place = f"page {row['page']}" if "page" in row else f"line {row['line']}"
    return (
        f'<tr id="record-{number}"><td><a class="number" href="#at-{number}">{number}</a></td>{cells}'
        f'<td class="bar"><a href="#at-{number}">{place}</a></td>{_bar(row["confidence"] or 0)}</tr>'
    )


def _key_of(pointer: str) -> str:
    """The fields of a list share one column."""
    return re.sub(r"/\d+\b", "", pointer)[1:]


def _fields(fields: dict[str, Any], numbers: dict[str, int]) -> str:
    has_confidence = any(field["confidence"] is not None for field in fields.values())
    rows = []
    for pointer, field in fields.items():
        value = _json(field["value"])
        if pointer in numbers:
            value = f"{_mark(value, numbers[pointer], pointer)}<sup>{numbers[pointer]}</sup>"
        for flag in filter(field.get, ("overruled", "closed_early")):
            value += f" <small>{flag.replace('_', ' ')}</small>"
        bar = _bar(field["confidence"]) if has_confidence else ""
        rows.append(f"<tr><td>{_shown(pointer or 'answer')}</td><td>{value}</td>{bar}</tr>")
    head = "<th>field</th><th>value</th>" + "<th>confidence</th>" * has_confidence
    return f"<h4>Fields</h4><table><tr>{head}</tr>{''.join(rows)}</table>"


def _probabilities(choices: list[dict[str, Any]]) -> str:
    shown, rest = choices[:_MOST_PROBABILITIES], choices[_MOST_PROBABILITIES:]
    rows = [f"<tr><td>{_json(each['value'])}</td>{_bar(each['probability'])}</tr>" for each in shown]
    if rest:
        total = sum(each["probability"] for each in rest)
        rows.append(f"<tr><td><small>{len(rest)} more</small></td>{_bar(total)}</tr>")
    return f"<h4>Probabilities</h4><table>{''.join(rows)}</table>"


def _text(title: str, html: str) -> str:
    return f'<h4>{title}</h4><div class="text" dir="auto">{html}</div>'


def _mark(html: str, number: int, title: str) -> str:
    return f'<mark style="--hue: {_HUES[(number - 1) % len(_HUES)]}" title="{_shown(title)}">{html}</mark>'


def _bar(share: float) -> str:
    return f'<td class="bar"><meter value="{share:.3f}" low="0.5" optimum="1"></meter>{share:.2f}</td>'


def _json(value: Any) -> str:
    return _shown(json.dumps(value, ensure_ascii=False))


def _shown(text: str) -> str:
    """A user's or a model's text as HTML that can only be read."""
    return escape(_INVISIBLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text))
