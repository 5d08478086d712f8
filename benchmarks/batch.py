"""`model.batch` beside a loop of our `generate` and a llama-cpp-python loop with a grammar.

Every side starts with an empty KV cache and answers the same prompts greedily; times include the prompts.
The 8 prompts share one schema. The 32 are eight each of four schemas, and each has its own `output`.
"""

import time
import warnings

import gbnf
from benchmarks.extraction import MAX_TOKENS, N_CTX, Peer, arguments, report, run_ours, tasks
from gbnf.model import runner_of


def main():
    parser = arguments(__doc__)
    parser.add_argument("--parallel", type=int, help="sequences at a time")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*closed early")
    sizes = (2,) if options.quick else (8, 32)
    jobs = [(prompt, task.schema) for task in tasks() for prompt in task.prompts][: sizes[-1]]
    parallel = {"parallel": options.parallel} if options.parallel else {}
    rows = []
    with gbnf.load(options.model, n_ctx=N_CTX, n_threads=options.threads) as model:
        peer = Peer(model, options.threads)
        model.generate("Warm up.", output={"enum": ["yes", "no"]})
        peer.run("Warm up.", {"enum": ["yes", "no"]})
        peer.forget()
        runner_of(model).engine.clear_cache()
        # A loop over the first 8 prompts is the start of the loop over all 32.
        theirs = [peer.run(prompt, schema).seconds for prompt, schema in jobs]
        loop = [run_ours(model, prompt, output=schema).seconds for prompt, schema in jobs]
        for size in sizes:
            prompts, schemas = zip(*jobs[:size], strict=True)
            runner_of(model).engine.clear_cache()
            start = time.perf_counter()
            results = model.batch(prompts, output=schemas, max_tokens=MAX_TOKENS, **parallel)
            seconds = time.perf_counter() - start
            rows.append(
                {
                    "prompts": size,
                    "tokens written": sum(len(result.tokens) for result in results),
                    "batch s": seconds,
                    "our loop s": sum(loop[:size]),
                    "peer loop s": sum(theirs[:size]),
                    "x peer loop": sum(theirs[:size]) / seconds,
                    "x our loop": sum(loop[:size]) / seconds,
                }
            )
    report(rows, options.json)


if __name__ == "__main__":
    main()
