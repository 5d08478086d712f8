"""`model.batch` beside threads that call `generate`, and beside a native llama-server with as many clients.

Every side starts with an empty KV cache and answers the same prompts greedily; times include the prompts.
The 32 prompts are eight each of four schemas.
"""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor

from benchmarks.extraction import MAX_TOKENS, loaded, model_arguments, native_peer, report, run_ours, tasks
from gbnf.model import runner_of


def main():
    parser = model_arguments(__doc__)
    parser.add_argument("--parallel", type=int, default=16, help="sequences, threads and clients at a time")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*closed early")
    jobs = [(prompt, task.schema) for task in tasks() for prompt in task.prompts][
        : 2 if options.quick else 32
    ]
    prompts, schemas = zip(*jobs, strict=True)
    rows = []
    with loaded(options) as model, ThreadPoolExecutor(options.parallel) as pool:

        def measure(name, token_counts):
            runner_of(model).engine.clear_cache()
            start = time.perf_counter()
            tokens = sum(token_counts())
            seconds = time.perf_counter() - start
            share = rows[0]["seconds"] / seconds if rows else 1.0
            rows.append(
                {"way": name, "tokens written": tokens, "seconds": seconds, "speed of batch's": share}
            )

        def batch():
            results = model.batch(prompts, output=schemas, max_tokens=MAX_TOKENS, parallel=options.parallel)
            return [len(result.tokens) for result in results]

        measure("model.batch", batch)
        measure("threads", lambda: pool.map(lambda job: run_ours(model, job[0], output=job[1]).tokens, jobs))
        with native_peer(model, options, options.parallel) as server:
            measure("llama-server", lambda: pool.map(lambda job: server(*job).tokens, jobs))
    report(rows, options.json)


if __name__ == "__main__":
    main()
