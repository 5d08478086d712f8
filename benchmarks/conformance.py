"""How much of JSON Schema the grammars hold: `python -m benchmarks.conformance`.

A schema is compiled with whitespace="flexible", extra_keys=True, and passes if every one of its
instances gets the right verdict. The baseline names the schemas that fall short; it may only shrink.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import jsonschema

import gbnf
from benchmarks import data, mask_engines
from gbnf.grammar import constraint_of
from gbnf.llama import library
from gbnf.vocabulary import tokenizer_of

BASELINE = Path(__file__).with_name("conformance_baseline.json")
EXAMPLES = 5
SLOW_SECONDS = 20
QUICK_STRIDE = 40
FAULTS = {
    "unsound": "invalid instances accepted",
    "crashes": "crashes",
    "slow": f"schemas that take over {SLOW_SECONDS} s",
    "bad_examples": f"examples that fail jsonschema, of {EXAMPLES} a schema",
    "unloadable": "`to_gbnf()` texts that llama.cpp refuses",
}


@cache
def vocabulary(name):
    return gbnf.Vocabulary.from_gguf(data.SHARED_DATA / f"vocab-llama-{name}.gguf")


def loads_in_llama_cpp(text):
    llama = library.load()
    sampler = llama.llama_sampler_init_grammar(
        tokenizer_of(vocabulary("spm")).pointer, text.encode(), b"root"
    )
    if sampler:
        llama.llama_sampler_free(sampler)
    return bool(sampler)


def count_bad_examples(grammar, schema):
    judge = jsonschema.validators.validator_for(schema)(schema)
    values = [json.loads(grammar.example(seed=seed)) for seed in range(EXAMPLES)]
    if "\\\\p{" in json.dumps(schema):  # jsonschema cannot read such a pattern.
        return sum(not constraint_of(grammar).schema.is_valid(value) for value in values)
    return sum(not judge.is_valid(value) for value in values)


def measure(row):
    """Counts for one schema. `missed` is the number of its valid instances that are not accepted."""
    valid = sum(test["valid"] for test in row["tests"])
    counts = Counter(valid=valid, missed=valid, with_instances=int(bool(row["tests"])))
    start = time.process_time()
    try:
        try:
            grammar = gbnf.Grammar.from_json_schema(row["schema"], **mask_engines.OPTIONS)
        except gbnf.SchemaError:
            return counts + Counter(refused=1, slow=int(time.process_time() - start > SLOW_SECONDS))
        for test in row["tests"]:
            if grammar.accepts(json.dumps(test["data"], ensure_ascii=False)):
                counts.update({"missed": -1} if test["valid"] else {"unsound": 1})
        counts["slow"] = int(time.process_time() - start > SLOW_SECONDS)
        counts["passes"] = int(bool(row["tests"]) and not counts["missed"] and not counts["unsound"])
        counts["bad_examples"] = count_bad_examples(grammar, row["schema"])
        counts["unloadable"] = int(not loads_in_llama_cpp(grammar.to_gbnf()))
    except Exception as error:
        print(f"{row['id']}: {error!r:.300}", file=sys.stderr)
        counts["crashes"] = 1
    return counts


def measure_all(rows, jobs):
    if jobs == 1:
        return {row["id"]: measure(row) for row in rows}
    with ProcessPoolExecutor(jobs, mp_context=get_context("spawn")) as pool:
        return dict(zip((row["id"] for row in rows), pool.map(measure, rows, chunksize=20), strict=True))


def shortfalls(results):
    """For each schema that is refused or misses valid instances, how many it misses."""
    return {
        name: counts["missed"] for name, counts in results.items() if counts["missed"] or counts["refused"]
    }


def regressions(results):
    baseline = json.loads(BASELINE.read_text()) if BASELINE.exists() else shortfalls(results)
    found = [
        f"{name}: {FAULTS[fault]}" for name, counts in results.items() for fault in FAULTS if counts[fault]
    ]
    worse = (name for name, missed in shortfalls(results).items() if missed > baseline.get(name, -1))
    return found + [f"{name}: worse than the baseline" for name in worse]


def first_mask_medians(rows):
    """The median CPU seconds from a new schema to its first mask, on the schemas that both compile."""
    engines = [mask_engines.Ours(vocabulary("bpe")), mask_engines.Guidance(vocabulary("bpe"))]
    for engine in engines:
        engine.prepare()
    pairs = []
    for row in rows:
        pair = []
        for engine in engines:
            start = time.process_time()
            compiled = engine.compile(row["schema"]) is not None
            pair.append(time.process_time() - start if compiled else None)
        if None not in pair:
            pairs.append(pair)
    return [statistics.median(seconds) for seconds in zip(*pairs, strict=True)]


def share(part, whole):
    return f"{part / whole:.1%} ({part:,} of {whole:,})"


def report(real, suite, medians):
    both = real + suite
    accepted = suite["valid"] - suite["missed"]
    rows = {
        "real schemas with instances that pass": share(real["passes"], real["with_instances"]),
        "the test suite's valid instances accepted": share(accepted, suite["valid"]),
        **{label: both[fault] for fault, label in FAULTS.items()},
    }
    if medians:
        ours, theirs = medians
        rows["median time from schema to first mask"] = (
            f"{ours * 1e3:.2f} ms, {ours / theirs:.1f}x llguidance's {theirs * 1e3:.2f} ms"
        )
    return "\n".join(
        ["| | gbnf |", "|---|---|", *(f"| {label} | {value} |" for label, value in rows.items())]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"every {QUICK_STRIDE}th real schema only")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the counts to this file")
    parser.add_argument("--jobs", type=int, default=min(8, os.cpu_count() or 1), help="processes to use")
    parser.add_argument("--update-baseline", action="store_true", help="record improvements")
    options = parser.parse_args()
    if options.quick and options.update_baseline:
        parser.error("the baseline needs a full run")
    real_rows = data.real_schemas()
    try:
        medians = first_mask_medians(real_rows[:: QUICK_STRIDE if options.quick else 10])
    except ImportError:
        medians = None
        print("llguidance is not installed, so the time to the first mask is left out.", file=sys.stderr)
    real = measure_all(real_rows[:: QUICK_STRIDE if options.quick else 1], options.jobs)
    suite = measure_all(data.test_suite(), options.jobs)
    totals = [sum(results.values(), Counter()) for results in (real, suite)]
    print(report(*totals, medians))
    if options.json:
        figures = {"real": totals[0], "suite": totals[1], "first_mask_seconds": medians}
        options.json.write_text(json.dumps(figures, indent=2))
    if problems := regressions(real | suite):
        raise SystemExit("\n".join(problems))
    if options.update_baseline:
        BASELINE.write_text(json.dumps(shortfalls(real | suite), indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
