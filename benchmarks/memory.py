"""Resident memory over 2,000 completions on each engine, each with a schema that was never seen before.

It reads /proc, so it needs Linux. The model is the small one unless --model is given.
"""

import gc
import os
import warnings
from pathlib import Path

import gbnf
from benchmarks.extraction import arguments, report

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
READINGS = 4


def resident_megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def schema(number):
    """Outputs are short, so that the run spends its time on grammars, not on the model."""
    kinds = (
        {"type": "string", "maxLength": 2, "not": {"const": str(number)}},
        {"type": "integer", "minimum": number, "maximum": number + 7},
        {"enum": [f"a{number}", f"b{number}"]},
        {"type": "object", "properties": {f"k{number}": {"type": "boolean"}}},
    )
    return kinds[number % len(kinds)]


def main():
    options = arguments(__doc__).parse_args()
    warnings.filterwarnings("ignore", ".*closed early")
    count = 20 if options.quick else 2000
    rows = []
    with gbnf.load(options.model or SMALL_MODEL, n_ctx=256, n_threads=options.threads) as model:
        for first, engine in ((0, "numpy"), (count, "llama.cpp")):
            row = {"engine": engine}
            for done in range(1, count + 1):
                output = schema(first + done)
                model.generate("Pick one.", output=output, engine=engine, show_schema=False, max_tokens=8)
                if done % (count // READINGS) == 0:
                    row[f"MB after {done}"] = resident_megabytes()
            rows.append(row)
    report(rows, options.json)


if __name__ == "__main__":
    main()
