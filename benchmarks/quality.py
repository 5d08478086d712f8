"""Field accuracy on 48 model-labelled extractions: with and without fast-forward, and for llama-cpp-python.

A field is right if it equals its label, ignoring case. Free-text fields have no label. Every field of a reply
that is not JSON counts as wrong. Our sides run as batches, to save time.
"""

import json
import warnings

import gbnf
from benchmarks.extraction import MAX_TOKENS, N_CTX, Peer, arguments, report, tasks


def fields(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value.strip().casefold() if isinstance(value, str) else value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, child in children for name, leaf in fields(child, (*path, key)).items()}


def right_fields(text, expected):
    try:
        found = fields(json.loads(text))
    except ValueError:
        return 0
    return sum(path in found and found[path] == label for path, label in fields(expected).items())


def main():
    options = arguments(__doc__).parse_args()
    warnings.filterwarnings("ignore", ".*closed early")
    chosen, records = (tasks()[:1], 2) if options.quick else (tasks(), None)
    rows = []
    with gbnf.load(options.model, n_ctx=N_CTX, n_threads=options.threads) as model:
        peer = Peer(model, options.threads)
        for task in chosen:
            prompts = task.prompts[:records]
            labels = [example["expected"] for example in task.examples[:records]]
            replies = {}
            for side, fast in (("fast-forward", True), ("no fast-forward", False)):
                results = model.batch(prompts, output=task.schema, max_tokens=MAX_TOKENS, fast_forward=fast)
                replies[side] = [result.text for result in results]
            replies["llama-cpp-python"] = [peer.run(prompt, task.schema).text for prompt in prompts]
            right = {side: sum(map(right_fields, texts, labels)) for side, texts in replies.items()}
            rows.append({"schema": task.name, "fields": sum(len(fields(each)) for each in labels), **right})
    totals = {name: sum(row[name] for row in rows) for name in ("fields", *replies)}
    shares = {side: f"{totals[side] / totals['fields']:.1%}" for side in replies}
    report([*rows, {"schema": "all", **totals}, {"schema": "accuracy", **shares}], options.json)


if __name__ == "__main__":
    main()
