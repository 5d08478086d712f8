"""Time of a whole step, from a real model's logits to an accepted token, beside llguidance.

The logits are recorded while the model reads valid instances of real schemas. Both sides use the
same sampler and meet each grammar new; llguidance computes its mask first.
"""

import argparse
import json

import numpy as np

import gbnf
from benchmarks.mask_engines import Guidance, Ours
from benchmarks.masks import sample
from gbnf.constraints.constraint import MATCHERS
from gbnf.llama import library
from gbnf.models import sources
from gbnf.options import checked
from gbnf.sampling.chain import SamplerChain

SAMPLERS = {"greedy": {"temperature": 0.0}, "top-k 40, top-p 0.95": {"top_k": 40, "top_p": 0.95}}
MOST_TOKENS = 100


def recorded(path, vocab, rows):
    llama = library.load().Llama(str(path), n_ctx=1024, logits_all=True, verbose=False)
    for schema, texts in rows:
        request = f"Write a JSON value for this schema: {json.dumps(schema)[:600]}"
        prompt = vocab.tokenize(
            f"<|im_start|>user\n{request}<|im_end|>\n<|im_start|>assistant\n", special=True
        )
        tokens = vocab.tokenize(texts[0])[:MOST_TOKENS]
        llama.reset()
        llama.eval(prompt + tokens)
        yield schema, tokens, llama.scores[len(prompt) - 1 : len(prompt) + len(tokens) - 1].copy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--json", help="also write the figures to this file")
    arguments = parser.parse_args()

    path = sources.resolve("HuggingFaceTB/SmolLM2-135M-Instruct").model
    vocab = gbnf.Vocabulary.from_gguf(path)
    engines = [Ours(vocab), Guidance(vocab)]
    for engine in engines:
        engine.prepare()

    def serves(engine, schema, text):
        matcher = engine.compile(schema)
        return matcher is not None and engine.replay(matcher, vocab.tokenize(text)[:MOST_TOKENS]) is not None

    rows = sample(8 if arguments.quick else 100)
    rows = [row for row in rows if all(serves(engine, row[0], row[1][0]) for engine in engines)]
    recordings = list(recorded(path, vocab, rows))

    print("| sampler | schemas | steps | gbnf, µs | llguidance, µs | ratio |\n|---|--:|--:|--:|--:|--:|")
    results = {}
    for name, options in SAMPLERS.items():
        MATCHERS.caches.clear()
        seconds = [[], []]
        for schema, tokens, logits in recordings:
            for engine, found in zip(engines, seconds, strict=True):
                found += engine.steps(
                    engine.compile(schema),
                    SamplerChain(checked({"temperature": 1.0, "seed": 0, **options})),
                    tokens,
                    logits,
                )
        ours, theirs = results[name] = [np.mean(found) * 1e6 for found in seconds]
        print(
            f"| {name} | {len(rows)} | {len(seconds[0]):,}"
            f" | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |"
        )
    if arguments.json:
        with open(arguments.json, "w") as file:
            json.dump(results, file, indent=1)


if __name__ == "__main__":
    main()
