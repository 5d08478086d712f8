"""Our own work between two decodes, which sets the speed on a GPU, beside llama.cpp's sampler chain.

A backend that costs nothing replays the expected answers of the extraction tasks on the 128k vocabulary,
under schemas met before. Ours is the engine thread's CPU time outside that backend, for each sampled token:
scheduling, filling the batch, sampling, matching, jump-forward and reading the reply. llama.cpp's is that of
filling its candidates from the same logits and running its chain, without a grammar. For the figure with
drafts, decodes are said to take as long as a GPU's, since no guess pays where they cost nothing.
"""

import ctypes
import json
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

import gbnf
from benchmarks.data import SHARED_DATA
from benchmarks.extraction import arguments, report, tasks
from gbnf.constraints.constraint import MATCHERS
from gbnf.decoding.drafts.estimates import Estimates
from gbnf.llama import library
from gbnf.llama.batch import Batch
from gbnf.runtime.scheduler import Scheduler
from gbnf.vocabulary import tokenizer_of

SAMPLERS = {"greedy": {}, "top-p 0.95": {"temperature": 0.8, "top_p": 0.95}}
END_OF_PROMPT = "\nJSON:\n"


class FreeBackend:
    """Its logits are noise, with a peak at the next token of the answer that the prompt's text has."""

    n_ctx, n_batch, n_exact_batch, n_sequences, can_rewind, window = 1 << 16, 512, 0, 32, True, 0

    def __init__(self, vocabulary, answers):
        self.seconds = 0.0
        self.noise = np.random.default_rng(0).normal(0, 2, len(vocabulary)).astype(np.float32)
        self._rows = np.empty((self.n_batch, len(vocabulary)), np.float32)
        self._vocabulary, self._answers = vocabulary, answers
        self._batch = Batch(self.n_batch)
        self.clear()

    def is_known_exact(self, tokens):
        return False

    def decode(self, spans):
        self._batch.fill(spans)
        start, rows = time.thread_time(), iter(self._rows)
        logits = []
        for span in spans:
            held = self._held[span.sequence]
            held += span.tokens
            logits.append([self._logits(held[: span.position + at + 1], next(rows)) for at in span.outputs])
        self.seconds += time.thread_time() - start
        return logits

    def _logits(self, tokens, row):
        prompt, _, written = self._vocabulary.detokenize(tokens[1:]).partition(END_OF_PROMPT)
        rest = self._answers[prompt].removeprefix(written)
        following = self._vocabulary.tokenize(rest[:30]) or [tokenizer_of(self._vocabulary).eos]
        row[:] = self.noise
        row[following[0]] = 25
        return row

    def can_resume(self, sequence, position):
        return True

    def forget(self, sequence, position, *, keep_cells=False):
        del self._held[sequence][position:]

    def share(self, source, target, position):
        self._held[target] = self._held[source][:position]

    def clear(self):
        self._held = [[] for _ in range(self.n_sequences)]

    def close(self):
        pass


def ours(vocabulary, jobs, parallel, options):
    """Seconds for each sampled token, after one other record of each schema."""
    backend = FreeBackend(vocabulary, {prompt: answer for prompt, _, answer in jobs})
    model = gbnf.Model(backend, vocabulary, Path("free"), cache_mb=0)
    first = list({json.dumps(job[1]): job for job in jobs}.values())
    step, note, seconds = Scheduler.step, Estimates.note_decode, []

    def timed_step(scheduler):
        start, inside = time.thread_time(), backend.seconds
        step(scheduler)
        seconds.append(time.thread_time() - start - (backend.seconds - inside))

    def like_a_gpu(estimates, tokens, _):
        note(estimates, tokens, 0.004 + 0.00003 * tokens)

    with (
        mock.patch.object(Scheduler, "step", timed_step),
        mock.patch.object(Estimates, "note_decode", like_a_gpu),
    ):
        MATCHERS.caches.clear()
        for part in (first, [job for job in jobs if job not in first]):
            prompts, schemas, answers = zip(*part, strict=True)
            prompts = [prompt + END_OF_PROMPT for prompt in prompts]
            seconds.clear()
            results = model.batch(prompts, output=schemas, parallel=parallel, raw=True, **options)
    assert tuple(result.text for result in results) == answers
    return sum(seconds) / sum(len(result.tokens) - result.usage.forced_tokens for result in results)


def theirs(vocabulary, options, repeats=300):
    llama = library.load()
    chain = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
    steps = [llama.llama_sampler_init_greedy()]
    if options:
        steps = [llama.llama_sampler_init_top_p(options["top_p"], 1)]
        steps += [llama.llama_sampler_init_temp(options["temperature"]), llama.llama_sampler_init_dist(0)]
    for step in steps:
        llama.llama_sampler_chain_add(chain, step)
    logits = FreeBackend(vocabulary, {}).noise
    logits[1000] = 25
    ids = np.arange(len(logits), dtype=np.int32)
    candidates = np.zeros(len(logits), [("id", np.int32), ("logit", np.float32), ("p", np.float32)])
    candidates["id"] = ids
    data, seconds = candidates.ctypes.data_as(llama.llama_token_data_p), 0.0
    for _ in range(repeats):
        candidates["id"] = ids
        array = llama.llama_token_data_array(data=data, size=len(logits), selected=-1, sorted=False)
        # llama.cpp fills all three fields in one pass, so only one pass is counted.
        start = time.thread_time()
        candidates["logit"] = logits
        llama.llama_sampler_apply(chain, ctypes.byref(array))
        seconds += time.thread_time() - start
    llama.llama_sampler_free(chain)
    return seconds / repeats


def main():
    options = arguments(__doc__).parse_args()
    warnings.simplefilter("ignore")
    vocabulary = gbnf.Vocabulary.from_gguf(SHARED_DATA / "vocab-llama-bpe.gguf")
    jobs = [
        (task.prompt(example["text"]), task.schema, json.dumps(example["expected"], ensure_ascii=False))
        for task in tasks()
        for example in task.examples
        if list(example["expected"]) == list(task.schema["properties"])
    ][: 4 if options.quick else None]
    rows = []
    for name, sampling in SAMPLERS.items():
        for parallel in (1, 32):
            chain = theirs(vocabulary, sampling)
            plain, drafting = (
                ours(vocabulary, jobs, parallel, {**sampling, "drafts": on}) for on in (False, True)
            )
            times = {"llama.cpp µs": chain * 1e6, "our µs": plain * 1e6, "with drafts µs": drafting * 1e6}
            rows.append(
                {
                    "sampler": name,
                    "sequences": parallel,
                    **times,
                    "ratio": plain / chain,
                    "ratio with drafts": drafting / chain,
                }
            )
    report(rows, options.json)


if __name__ == "__main__":
    main()
