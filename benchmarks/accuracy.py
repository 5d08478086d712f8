"""Accuracy on Banking77, SNIPS and short questions, beside llama-cpp-python with a schema.

Each side of each set is one way to ask. All are greedy. Wordings were chosen on rows from 1000 on of
Banking77 and from 100 on of SNIPS, and the figures come from the first rows. With `--store`, replies are
kept in a folder and only the missing ones are generated.
"""

import json
import time
import warnings
from pathlib import Path

import gbnf
from benchmarks.accuracy_scores import SCORERS
from benchmarks.accuracy_sets import SETS, Peer
from benchmarks.extraction import arguments, report

MODELS = [
    "ibm-granite/granite-4.0-350m",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
]
N_CTX = 4096
MAX_TOKENS = 250


def replies(model, threads, side, cases):
    """What `Result.to_dict` gives for each case. The peer, and a row that raises, give less."""
    if side == "llama-cpp-python":
        peer = Peer(model.path, threads, N_CTX, MAX_TOKENS)
        return [{"value": peer.answer(case.prompt, case.options["output"])} for case in cases]
    prompts, options = [case.prompt for case in cases], [case.options for case in cases]
    results = model.batch(prompts, per_prompt=options, max_tokens=MAX_TOKENS)
    return [
        {"value": {}, "error": str(each)} if isinstance(each, Exception) else each.to_dict()
        for each in results
    ]


def stored_replies(model, options, name, side, cases):
    path = options.store and options.store / f"{model.path.stem}-{name}-{side}.json"
    kept = json.loads(path.read_text()) if path and path.exists() else {}
    # Cases with the same schema go together, so that they share their prompt's prefix.
    missing = sorted((case for case in cases if case.key not in kept), key=lambda case: case.group)
    if missing:
        start = time.process_time()
        new = replies(model, options.threads, side, missing)
        seconds = (time.process_time() - start) / len(missing)
        kept |= {case.key: {**reply, "seconds": seconds} for case, reply in zip(missing, new, strict=True)}
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(kept))
    return [kept[case.key] for case in cases]


def main():
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--sides", nargs="+", help="all if absent")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--start", type=int, default=0, help="the first row")
    parser.add_argument("--store", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*closed early")
    chosen = slice(options.start, options.start + (3 if options.quick else options.rows))
    rows = []
    for source in [options.model] if options.model else MODELS[: 1 if options.quick else None]:
        with gbnf.load(source, n_ctx=N_CTX, n_threads=options.threads) as model:
            for name in options.sets:
                for side, cases in SETS[name](chosen).items():
                    if options.sides is None or side in options.sides:
                        found = stored_replies(model, options, name, side, cases)
                        scores = SCORERS[name](cases, found)
                        seconds = sum(reply["seconds"] for reply in found) / len(found)
                        row = {"model": source.split("/")[-1], "set": name, "side": side, "rows": len(cases)}
                        rows.append({**row, "CPU s a row": seconds, "figures": ", ".join(scores)})
    report(rows, options.json)


if __name__ == "__main__":
    main()
