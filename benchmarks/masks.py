"""Time per token mask on the 128k vocabulary, beside llguidance, XGrammar and llama.cpp.

Each engine replays the valid instances of real schemas, in a shuffled order, and writes each mask into the
caller's memory. The first pass meets each grammar new. By its end the caches have turned over several times;
the repeat pass then replays the grammars that were used last. Times are the thread's CPU time, with the
garbage collector on.
"""

import argparse
import gc
import json
import random
import statistics
import time
from dataclasses import dataclass, field

import numpy as np

import gbnf
from benchmarks.data import SHARED_DATA, real_schemas
from benchmarks.mask_engines import Guidance, Ours, XGrammar
from gbnf.constraints.constraint import MATCHERS
from gbnf.matching import caches

VOCABULARY = SHARED_DATA / "vocab-llama-bpe.gguf"
REPEATED = 300


@dataclass
class Run:
    """One engine on one schema."""

    matcher: object
    to_first_mask: float
    first: np.ndarray
    repeat: list = field(default_factory=list)


def sample(count, seed=0):
    """Rows of a schema and the texts of its valid instances; all of them if `count` is 0."""
    rows = [
        (
            row["schema"],
            [json.dumps(test["data"], ensure_ascii=False) for test in row["tests"] if test["valid"]],
        )
        for row in real_schemas()
    ]
    rows = [row for row in rows if row[1]]
    return random.Random(seed).sample(rows, count or len(rows))


def first_pass(engine, schema, instances):
    """None unless the engine compiles the schema and accepts every instance."""
    start = time.thread_time()
    matcher = engine.compile(schema)
    if matcher is None:
        return None
    to_first_mask = time.thread_time() - start
    seconds = [engine.replay(matcher, tokens) for tokens in instances]
    return None if None in seconds else Run(matcher, to_first_mask, np.concatenate(seconds))


def both_passes(engines, rows):
    """For each engine, its runs by row number. The engines take turns, so they share the machine's mood."""
    runs = [{} for _ in engines]
    for number, (schema, instances) in enumerate(rows):
        for engine, found in zip(engines, runs, strict=True):
            if run := first_pass(engine, schema, instances):
                found[number] = run
            if number - REPEATED in found:
                found[number - REPEATED].matcher = None
    for engine, found in zip(engines, runs, strict=True):
        for number, run in found.items():
            for tokens in rows[number][1] if run.matcher else ():
                run.repeat += engine.replay(run.matcher, tokens)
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
        "p99.9": np.percentile(first, 99.9),
        "worst": first.max() / 1e3,
        "repeat": np.concatenate([runs[number].repeat for number in numbers]).mean() * 1e6,
        "to_first_mask": statistics.median(runs[number].to_first_mask for number in numbers) * 1e3,
    }


def timed(function):
    start = time.thread_time()
    function()
    return time.thread_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small sample, without XGrammar")
    parser.add_argument("--schemas", type=int, default=1500, help="how many to sample; 0 for all")
    parser.add_argument("--one-peer", action="store_true", help="only llguidance")
    parser.add_argument("--seed", type=int, default=0, help="another order")
    parser.add_argument("--json", help="also write the figures to this file")
    arguments = parser.parse_args()

    opening = time.thread_time()
    vocab = gbnf.Vocabulary.from_gguf(VOCABULARY)
    opening = time.thread_time() - opening
    rows = [
        (schema, [vocab.tokenize(text) for text in texts])
        for schema, texts in sample(30 if arguments.quick else arguments.schemas, arguments.seed)
    ]
    ours, guidance = Ours(vocab), Guidance(vocab)
    preparing = {engine.name: timed(engine.prepare) for engine in (ours, guidance)}
    gc.collect()
    gc.freeze()  # No engine should pay for going through the benchmark's own data.
    our_runs, their_runs = both_passes([ours, guidance], rows)
    megabytes = MATCHERS.caches.weight() / 2**20

    peers = [(guidance, their_runs)]
    slow = [(Ours(vocab, "llama.cpp"), 2 if arguments.quick else 10)]
    if not arguments.quick and not arguments.one_peer:
        slow.insert(0, (XGrammar(vocab), 40))
    for engine, count in () if arguments.one_peer else slow:
        engine.prepare()
        peers_runs = both_passes([engine], rows[-count:])[0]
        peers.append((engine, {len(rows) - count + number: run for number, run in peers_runs.items()}))

    results = []
    for peer, runs in peers:
        numbers = sorted(runs.keys() & our_runs.keys())
        results.append((figures(ours.name, our_runs, numbers), figures(peer.name, runs, numbers)))

    print(
        "| engine | schemas | tokens | first pass, µs | p50 | p99 | p99.9 | worst, ms | repeat pass, µs",
        end="",
    )
    print(" | to first mask, ms |\n|---" + "|--:" * 9 + "|")
    keys = ("mean", "p50", "p99", "p99.9", "worst", "repeat", "to_first_mask")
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
