"""Quotes beside plain strings whose invented values are dropped afterwards.

"snips" asks for the fields of each row's task. "absent" asks every row for the same ten fields from all
tasks, so that about nine in ten are not in the text. A value is invented if the text does not hold it, in
any case. F1 is over exact (field, text) pairs, without case.
"""

import time

import gbnf
from benchmarks.accuracy_sets import EXTRACT
from benchmarks.data import rows_of
from benchmarks.extraction import arguments, report

MOSTLY_ABSENT = [
    *("artist", "city", "cuisine", "movie_name", "playlist"),
    *("rating_value", "restaurant_name", "service", "state", "timeRange"),
]
SETS = {"snips": lambda row: row["fields"], "absent": lambda row: MOSTLY_ABSENT}
STRING = {"type": ["string", "null"]}
SIDES = {"strings, dropped afterwards": STRING, "quotes": {**STRING, "x-quote": True}}


def figures(model, rows, fields_of, kind):
    schemas = [
        {"type": "object", "properties": dict.fromkeys(fields, kind), "required": fields}
        for fields in map(fields_of, rows)
    ]
    start = time.process_time()
    results = model.batch([row["text"] for row in rows], output=schemas, system=EXTRACT, max_tokens=250)
    right = kept = invented = wanted = 0
    for row, result in zip(rows, results, strict=True):
        if isinstance(result, Exception):
            raise result
        given = {(name, value.casefold()) for name, value in result.value.items() if value}
        found = {(name, value) for name, value in given if value in row["text"].casefold()}
        slots = {(name, value.casefold()) for name, value in row["slots"].items() if name in result.value}
        right += len(found & slots)
        kept += len(found)
        invented += len(given - found)
        wanted += len(slots)
    counts = {"right": right, "kept": kept, "wanted": wanted, "invented": invented}
    return {"F1": f"{2 * right / max(kept + wanted, 1):.3f}", **counts, "CPU s": time.process_time() - start}


def main():
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--start", type=int, default=0, help="the first row")
    options = parser.parse_args()
    chosen = rows_of("snips.jsonl.gz")[options.start :][: 3 if options.quick else options.rows]
    chosen.sort(key=lambda row: row["task"])  # The rows of a task share their prompt's prefix.
    with gbnf.load(options.model, n_threads=options.threads) as model:
        rows = [
            {"set": name, "side": side, **figures(model, chosen, SETS[name], kind)}
            for name in options.sets
            for side, kind in SIDES.items()
        ]
    report(rows, options.json)


if __name__ == "__main__":
    main()
