"""End-to-end speed of extraction, beside llama-cpp-python and beside our own free generation.

For each schema every side starts with an empty KV cache and answers the same records in turn, greedily, from
the same prompt tokens. Times include the prompts, so the first record pays for the part that they all share.
"Free" has no constraint and may write as many tokens as the constrained run did.
"""

import warnings
from statistics import geometric_mean

import gbnf
from benchmarks.data import request_of
from benchmarks.extraction import N_CTX, Peer, arguments, prompt_tokens, report, run_ours, tasks
from gbnf.chat.outputs import read_output
from gbnf.model import runner_of


def free_prompt(model, prompt, schema):
    """Messages that give the constrained call's prompt tokens without its constraint."""
    messages = [{"role": "system", "content": read_output(schema).description}]
    messages.append({"role": "user", "content": prompt})
    assert list(request_of(messages, model.vocabulary).prompt) == prompt_tokens(model, prompt, schema)
    return messages


def total(runs, field):
    return sum(getattr(run, field) for run in runs)


def speed(runs):
    return total(runs, "tokens") / total(runs, "seconds")


def measure(model, peer, task, records, ablate):
    prompts = task.prompts[:records]

    def ours_with(**options):
        runner_of(model).engine.clear_cache()
        return [run_ours(model, prompt, output=task.schema, **options) for prompt in prompts]

    def free_with(**options):
        runner_of(model).engine.clear_cache()
        return [
            run_ours(model, free_prompt(model, prompt, task.schema), max_tokens=run.tokens, **options)
            for prompt, run in zip(prompts, ours, strict=True)
        ]

    ours = ours_with()
    peer.forget()
    theirs = [peer.run(prompt, task.schema) for prompt in prompts]
    seconds = total(ours, "seconds")
    row = {
        "schema": task.name,
        "prompt tokens": sum(len(prompt_tokens(model, prompt, task.schema)) for prompt in prompts) // records,
        "our tokens": total(ours, "tokens") // records,
        "our decodes": total(ours, "decodes") // records,
        "peer tokens": total(theirs, "tokens") // records,
        "our s": seconds / records,
        "peer s": total(theirs, "seconds") / records,
        "x peer": total(theirs, "seconds") / seconds,
        "x peer, first call": theirs[0].seconds / ours[0].seconds,
        "x free tokens/s": speed(ours) / speed(free_with()),
    }
    if ablate:
        row["x free with drafts"] = speed(ours) / speed(free_with(drafts=True))
        row["x no drafts"] = total(ours_with(drafts=False), "seconds") / seconds
        row["x neither"] = total(ours_with(drafts=False, fast_forward=False), "seconds") / seconds
    return row


def main():
    parser = arguments(__doc__)
    parser.add_argument("--records", type=int, default=6, choices=range(1, 9), help="for each schema")
    parser.add_argument("--ablate", action="store_true", help="also run without drafts and fast-forward")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "the result was closed early")
    with gbnf.load(options.model, n_ctx=N_CTX, n_threads=options.threads) as model:
        peer = Peer(model, options.threads)
        model.generate("Warm up.", output={"enum": ["yes", "no"]})
        peer.run("Warm up.", {"enum": ["yes", "no"]})
        chosen, records = (tasks()[:1], 1) if options.quick else (tasks(), options.records)
        rows = [measure(model, peer, task, records, options.ablate) for task in chosen]
    means = {name: geometric_mean(row[name] for row in rows) for name in rows[0] if name.startswith("x ")}
    report([*rows, {"schema": "geometric mean", **means}], options.json)


if __name__ == "__main__":
    main()
