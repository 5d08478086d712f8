"""End-to-end speed of single extractions, beside a native llama-server.

For each schema every side starts without its prefix in the KV cache and answers the same records in turn,
greedily, from the same prompt tokens. Times include the prompts, so the first record pays for the part that
they all share. "Wasted" counts the drafted tokens that were decoded and thrown away.
"""

import warnings
from itertools import pairwise
from statistics import geometric_mean
from unittest import mock

from benchmarks.extraction import (
    WARM_UP,
    Peer,
    loaded,
    model_arguments,
    native_peer,
    prompt_tokens,
    report,
    run_ours,
    tasks,
)
from gbnf.model import runner_of


def total(runs, field):
    return sum(getattr(run, field) for run in runs)


def measure(model, peers, task, records, ablate):
    prompts, engine = task.prompts[:records], runner_of(model).engine

    def ours_with(**options):
        engine.clear_cache()
        return [run_ours(model, prompt, output=task.schema, **options) for prompt in prompts]

    with mock.patch.object(engine.backend, "decode", wraps=engine.backend.decode) as decode:
        ours = ours_with()
    spans = [call.args[0][0] for call in decode.call_args_list]
    # A decode that starts before the end of the last one, within a reply, has taken drafts back.
    shortest_prompt = min(len(prompt_tokens(model, prompt, task.schema)) for prompt in prompts)
    wasted = sum(
        before.position + len(before.tokens) - after.position
        for before, after in pairwise(spans)
        if after.position > before.position >= shortest_prompt
    )
    seconds = total(ours, "seconds")
    row = {
        "schema": task.name,
        "prompt tokens": sum(len(prompt_tokens(model, prompt, task.schema)) for prompt in prompts) // records,
        "our tokens": total(ours, "tokens") // records,
        "decodes": total(ours, "decodes") // records,
        "wasted": wasted // records,
        "our s": seconds / records,
    }
    for name, run in peers.items():
        theirs = [run(prompt, task.schema) for prompt in prompts]
        row[f"{name} tokens"] = total(theirs, "tokens") // records
        row[f"x {name}"] = total(theirs, "seconds") / seconds
    if ablate:
        row["x no drafts"] = total(ours_with(drafts=False), "seconds") / seconds
        row["x neither"] = total(ours_with(drafts=False, fast_forward=False), "seconds") / seconds
    return row


def main():
    parser = model_arguments(__doc__)
    parser.add_argument("--records", type=int, default=6, choices=range(1, 9), help="for each schema")
    parser.add_argument("--python-peer", action="store_true", help="also run llama-cpp-python")
    parser.add_argument("--ablate", action="store_true", help="also run without drafts and jump-forward")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "the result was closed early")
    with loaded(options) as model, native_peer(model, options) as server:
        peers = {"llama-server": server}
        if options.python_peer:
            peers["llama-cpp-python"] = Peer(model, options.threads).run
            peers["llama-cpp-python"](*WARM_UP)
        chosen, records = (tasks()[:1], 1) if options.quick else (tasks(), options.records)
        rows = [measure(model, peers, task, records, options.ablate) for task in chosen]
    means = {name: geometric_mean(row[name] for row in rows) for name in rows[0] if name.startswith("x ")}
    report([*rows, {"schema": "geometric mean", **means}], options.json)


if __name__ == "__main__":
    main()
