"""Time per token mask on the 128k vocabulary, beside llguidance, XGrammar and llama.cpp.

Each engine replays the valid instances of a fixed sample of real schemas. The first pass meets each
grammar new; the repeat pass, after all of them, replays the same texts.
"""

import argparse
import json
import random
import statistics
import time
from dataclasses import dataclass, field

import numpy as np

import gbnf
from benchmarks.data import SHARED_DATA, real_schemas
from benchmarks.mask_engines import Guidance, Ours, XGrammar
from gbnf.constraint import MATCHERS
from gbnf.matching import caches

VOCABULARY = SHARED_DATA / "vocab-llama-bpe.gguf"


@dataclass
class Run:
    """One engine on one schema."""

    matcher: object
    to_first_mask: float
    first: list = field(default_factory=list)
    repeat: list = field(default_factory=list)


def sample(count, seed=0):
    """Rows of a schema and the texts of its valid instances."""
    rows = [
        (
            row["schema"],
            [json.dumps(test["data"], ensure_ascii=False) for test in row["tests"] if test["valid"]],
        )
        for row in real_schemas()
    ]
    return random.Random(seed).sample([row for row in rows if row[1]], count)


def first_pass(engine, schema, instances):
    """None unless the engine compiles the schema and accepts every instance."""
    start = time.perf_counter()
    matcher = engine.compile(schema)
    if matcher is None:
        return None
    run = Run(matcher, time.perf_counter() - start)
    for tokens in instances:
        seconds = engine.replay(matcher, tokens)
        if seconds is None:
            return None
        run.first += seconds
    return run


def both_passes(engines, rows):
    """For each engine, its runs by row number. The engines take turns, so they share the machine's mood."""
    runs = [{} for _ in engines]
    for number, (schema, instances) in enumerate(rows):
        for engine, found in zip(engines, runs, strict=True):
            if run := first_pass(engine, schema, instances):
                found[number] = run
    for engine, found in zip(engines, runs, strict=True):
        for number, run in found.items():
            run.repeat = [
                seconds for tokens in rows[number][1] for seconds in engine.replay(run.matcher, tokens)
            ]
    return runs


def figures(name, runs, numbers):
    first = np.concatenate([runs[number].first for number in numbers]) * 1e6
    return {
        "engine": name,
        "schemas": len(numbers),
        "tokens": len(first),
        "mean": first.mean(),
        "p50": np.percentile(first, 50),
        "p99": np.percentile(first, 99),
        "repeat": np.concatenate([runs[number].repeat for number in numbers]).mean() * 1e6,
        "to_first_mask": statistics.median(runs[number].to_first_mask for number in numbers) * 1e3,
    }


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small sample, without XGrammar")
    parser.add_argument("--seed", type=int, default=0, help="another sample")
    parser.add_argument("--json", help="also write the figures to this file")
    arguments = parser.parse_args()

    opening = time.perf_counter()
    vocab = gbnf.Vocabulary.from_gguf(VOCABULARY)
    opening = time.perf_counter() - opening
    rows = [
        (schema, [vocab.tokenize(text) for text in texts])
        for schema, texts in sample(30 if arguments.quick else 380, arguments.seed)
    ]
    ours, guidance = Ours(vocab), Guidance(vocab)
    preparing = {engine.name: timed(engine.prepare) for engine in (ours, guidance)}
    our_runs, their_runs = both_passes([ours, guidance], rows)
    megabytes = MATCHERS.caches.weight() / 2**20

    peers = [(guidance, their_runs)]
    slow = [(Ours(vocab, "llama.cpp"), 2 if arguments.quick else 10)]
    for engine, count in slow if arguments.quick else [(XGrammar(vocab), 40), *slow]:
        engine.prepare()
        peers.append((engine, both_passes([engine], rows[:count])[0]))

    results = []
    for peer, runs in peers:
        numbers = sorted(runs.keys() & our_runs.keys())
        results.append((figures(ours.name, our_runs, numbers), figures(peer.name, runs, numbers)))

    print("| engine | schemas | tokens | first pass, µs | p50 | p99 | repeat pass, µs | to first mask, ms |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    keys = ("mean", "p50", "p99", "repeat", "to_first_mask")
    for our, their in results:
        for row in (our, their):
            cells = " | ".join(f"{row[key]:,.1f}" for key in keys)
            print(f"| {row['engine']} | {row['schemas']} | {row['tokens']:,} | {cells} |")
        print(f"| *ratio* | | | {' | '.join(f'*{our[key] / their[key]:.2g}*' for key in keys)} |")
    print(
        f"\nPreparing the vocabulary: {preparing['gbnf']:.2f} s, llguidance {preparing['llguidance']:.2f} s"
        f" ({preparing['gbnf'] / preparing['llguidance']:.2f}x), after {opening:.2f} s to read the GGUF."
        f"\nCaches after both passes: {megabytes:.0f} MB of {caches.budget() >> 20} MB."
    )
    if arguments.json:
        with open(arguments.json, "w") as file:
            json.dump(
                {"pairs": results, "preparing": preparing, "cache_megabytes": megabytes}, file, indent=1
            )


if __name__ == "__main__":
    main()
