"""How much of JSON Schema the grammars hold: `python -m benchmarks.conformance`.

A schema is compiled with whitespace="flexible", extra_keys=True in each of two modes, and passes if every
one of its instances gets the right verdict. The baseline names those that fall short; it may only shrink.
"""

import argparse
import json
import os
import statistics
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import jsonschema

import gbnf
from benchmarks import data, mask_engines
from gbnf.grammar import constraint_of
from gbnf.llama import library
from gbnf.vocabulary import tokenizer_of

BASELINE = Path(__file__).with_name("conformance_baseline.json")
MODES = {"default": {}, "any-order": {"key_order": "any", "portable": False}}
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


def measure(row, mode):
    """Counts for one schema. `missed` is the number of its valid instances that are not accepted."""
    valid = sum(test["valid"] for test in row["tests"])
    counts = Counter(valid=valid, missed=valid, with_instances=int(bool(row["tests"])))
    start = time.process_time()
    try:
        try:
            grammar = gbnf.Grammar.from_json_schema(row["schema"], **mask_engines.OPTIONS, **MODES[mode])
        except gbnf.SchemaError:
            return counts + Counter(refused=1, slow=int(time.process_time() - start > SLOW_SECONDS))
        for test in row["tests"]:
            if grammar.accepts(json.dumps(test["data"], ensure_ascii=False)):
                counts.update({"missed": -1} if test["valid"] else {"unsound": 1})
        counts["slow"] = int(time.process_time() - start > SLOW_SECONDS)
        counts["passes"] = int(bool(row["tests"]) and not counts["missed"] and not counts["unsound"])
        counts["bad_examples"] = count_bad_examples(grammar, row["schema"])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the GBNF text")
            counts["unloadable"] = int(not loads_in_llama_cpp(grammar.to_gbnf()))
    except Exception as error:
        print(f"{row['id']}: {error!r:.300}", file=sys.stderr)
        counts["crashes"] = 1
    return counts


def measure_all(rows, jobs, mode="default"):
    if jobs == 1:
        return {row["id"]: measure(row, mode) for row in rows}
    with ProcessPoolExecutor(jobs, mp_context=get_context("spawn")) as pool:
        counts = pool.map(partial(measure, mode=mode), rows, chunksize=20)
        return dict(zip((row["id"] for row in rows), counts, strict=True))


def shortfalls(results):
    """For each schema that is refused or misses valid instances, how many it misses."""
    return {
        name: counts["missed"] for name, counts in results.items() if counts["missed"] or counts["refused"]
    }


def regressions(results, mode="default"):
    baseline = json.loads(BASELINE.read_text()).get(mode) or shortfalls(results)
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


def report(totals, medians):
    """`totals` has the counts on the real schemas and on the test suite, for each mode."""
    columns = [
        {
            "real schemas with instances that pass": share(real["passes"], real["with_instances"]),
            "the test suite's valid instances accepted": share(
                suite["valid"] - suite["missed"], suite["valid"]
            ),
            **{label: str(real[fault] + suite[fault]) for fault, label in FAULTS.items()},
        }
        for real, suite in totals.values()
    ]
    rows = [["", *totals], ["---"] * (len(totals) + 1)]
    rows += [[label, *(column[label] for column in columns)] for label in columns[0]]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    if medians:
        ours, theirs = medians
        ratio = f"{ours / theirs:.2f}x llguidance's {theirs * 1e3:.2f} ms"
        lines += ["", f"Median time from schema to first mask: {ours * 1e3:.2f} ms, {ratio}"]
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"every {QUICK_STRIDE}th real schema only")
    parser.add_argument("--mode", choices=MODES, help="only this one")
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
    totals, problems, baseline = {}, [], json.loads(BASELINE.read_text())
    for mode in [options.mode] if options.mode else MODES:
        real = measure_all(real_rows[:: QUICK_STRIDE if options.quick else 1], options.jobs, mode)
        suite = measure_all(data.test_suite(), options.jobs, mode)
        totals[mode] = [sum(results.values(), Counter()) for results in (real, suite)]
        problems += [f"{mode}: {problem}" for problem in regressions(real | suite, mode)]
        baseline[mode] = shortfalls(real | suite)
    print(report(totals, medians))
    if options.json:
        figures = {mode: {"real": real, "suite": suite} for mode, (real, suite) in totals.items()}
        options.json.write_text(json.dumps({**figures, "first_mask_seconds": medians}, indent=2))
    if problems:
        raise SystemExit("\n".join(problems))
    if options.update_baseline:
        BASELINE.write_text(json.dumps(baseline, indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
