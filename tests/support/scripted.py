"""A backend whose logits come from a function, for what a small model cannot be made to show.

model = scripted_model(vocab, writes(vocab, "<think>Hm.</think>42"))
model = scripted_model(vocab, random_logits(vocab, seed=1))
"""

import math
import zlib
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from weakref import WeakSet

import numpy as np

from gbnf.model import Model, runner_of
from gbnf.vocabulary import tokenizer_of


class ScriptedBackend:
    """Calls `script(prompt, reply)` for logits, and is as strict as llama.cpp about positions and room."""

    def __init__(self, script, *, n_ctx=2048, n_batch=512, n_sequences=8, can_rewind=True, n_undo=0):
        self.script = script
        self.n_ctx = n_ctx
        self.n_batch = n_batch
        self.n_exact_batch = min(n_batch, 63) if can_rewind else 0
        self.n_sequences = n_sequences
        self.can_rewind = can_rewind
        self.n_undo = n_undo
        self.window = 0
        self.failure = None
        self.prompts = []
        self.decodes = []
        self.images = []
        self._cell_ids = count()
        self.clear()

    @property
    def decoded_tokens(self):
        return sum(len(span.tokens) for spans in self.decodes for span in spans)

    @property
    def logit_rows(self):
        return sum(len(span.outputs) for spans in self.decodes for span in spans)

    def is_known_exact(self, tokens):
        return tokens <= self.n_exact_batch

    def decode(self, spans):
        assert 0 < sum(len(span.tokens) for span in spans) <= self.n_batch
        assert len({span.sequence for span in spans}) == len(spans)
        self.decodes.append(list(spans))
        is_short = len(spans) == 1 and len(spans[0].tokens) <= self.n_undo + 1
        self._undoable = {spans[0].sequence: spans[0].position} if is_short else {}
        results = []
        for span in spans:
            start = len(self._sequences[span.sequence])
            self._store(span.sequence, span.position, span.tokens)
            items = [item for _, item in self._sequences[span.sequence]]
            results.append([self._logits(items[: start + offset + 1]) for offset in span.outputs])
        return results

    def decode_image(self, image, sequence, position):
        self.images.append(image)
        self._store(sequence, position, [image])

    def can_resume(self, sequence, position):
        return self.can_rewind or position > self._undoable.get(sequence, position)

    def forget(self, sequence, position, *, keep_cells=False):
        assert position == 0 or self.can_resume(sequence, position)
        self._undoable.pop(sequence, None)
        before = self._before(sequence, position)
        self._kept += self._sequences[sequence][len(before) :] if keep_cells else []
        self._sequences[sequence] = before

    def free_kept_cells(self):
        self._kept = []

    def share(self, source, target, position):
        assert not self._sequences[target]
        self._sequences[target] = self._before(source, position if self.can_rewind else math.inf)

    def save(self, sequence, start, end):
        """A token takes one byte."""
        return [[item for _, item in self._before(sequence, end)[len(self._before(sequence, start)) :]]]

    def restore(self, sequence, state):
        position = sum(getattr(item, "n_positions", 1) for _, item in self._sequences[sequence])
        self._store(sequence, position, state[0])

    def checkpoint(self, sequence):
        return self.save(sequence, 0, math.inf)

    def return_to(self, sequence, position, checkpoint):
        self._undoable.pop(sequence, None)
        self._sequences[sequence] = self._before(sequence, position)
        assert self.checkpoint(sequence) == checkpoint

    def clear(self):
        self._sequences = [[] for _ in range(self.n_sequences)]
        self._kept = []
        self._undoable = {}

    def close(self):
        self._sequences = None

    def _store(self, sequence, position, items):
        held = self._sequences[sequence]
        assert position == sum(getattr(item, "n_positions", 1) for _, item in held)
        held += [(next(self._cell_ids), item) for item in items]
        cells = dict(cell for held in [*self._sequences, self._kept] for cell in held)
        assert sum(getattr(item, "n_tokens", 1) for item in cells.values()) <= self.n_ctx

    def _before(self, sequence, position):
        kept = []
        for cell in self._sequences[sequence]:
            position -= getattr(cell[1], "n_positions", 1)
            if position >= 0:
                kept.append(cell)
        return kept

    def _logits(self, items):
        # Once the window has slid, no prompt is left to recognise and everything counts as reply.
        prompt = max((each for each in self.prompts if items[: len(each)] == each), key=len, default=[])
        return np.asarray(self.script(prompt, items[len(prompt) :]), dtype=np.float32)


class ScriptedModel(Model):
    """Tells its backend where each prompt ends."""

    def __init__(self, backend, *arguments, **options):
        super().__init__(backend, *arguments, **options)
        self.backend = backend
        engine, seen = runner_of(self).engine, WeakSet()
        run = engine.run

        def run_and_note(sequences, wake):
            backend.prompts += [sequence.prompt for sequence in sequences if sequence not in seen]
            seen.update(sequences)
            run(sequences, wake)

        engine.run = run_and_note


def scripted_model(vocabulary, script, *, projector=None, cache_mb=64, **backend_options):
    """A `Model`. Its `backend` has `prompts`, `decodes`, `decoded_tokens` and `logit_rows`."""
    return ScriptedModel(
        ScriptedBackend(script, **backend_options), vocabulary, Path("scripted"), projector, cache_mb=cache_mb
    )


def writes(vocabulary, text, *, end=None):
    """A script that wants to write the text and then the token `end`, by default EOS.

    The text is a string, in which control tokens may be spelled, or a list of token ids, or a function from
    the prompt's text to either. Where it may not write the next token it prefers a shorter piece of the text,
    and once it has been forced off the text it wants to end.
    """
    end = tokenizer_of(vocabulary).eos if end is None else end
    ids, pieces = _ids_of_pieces(vocabulary), tokenizer_of(vocabulary).table.pieces

    def spell(tokens):
        return b"".join([pieces[token] for token in tokens if isinstance(token, int)])

    def script(prompt, reply):
        wanted = text(spell(prompt).decode(errors="replace")) if callable(text) else text
        tokens = _tokenize(vocabulary, wanted) if isinstance(wanted, str) else list(wanted)
        goal, written = spell(tokens), spell(reply)
        logits = np.zeros(len(vocabulary), dtype=np.float32)
        logits[end] = 20
        if goal.startswith(written):
            rest = goal[len(written) :]
            for length in range(1, min(len(rest), 30) + 1):
                if rest[:length] in ids:
                    logits[ids[rest[:length]]] = 40 + length
        if reply == tokens[: len(reply)]:
            logits[[*tokens, end][len(reply)]] = 100
        return logits

    return script


def random_logits(vocabulary, seed=0, *, scale=4.0):
    """A script whose logits look random, and depend only on the seed and the tokens so far."""
    noise = np.random.default_rng(seed).normal(0, scale, 2 * len(vocabulary)).astype(np.float32)

    def script(prompt, reply):
        start = zlib.crc32(repr([*prompt, *reply]).encode()) % len(vocabulary)
        return noise[start : start + len(vocabulary)]

    return script


@cache
def _ids_of_pieces(vocabulary):
    return {vocabulary.piece(token): token for token in range(len(vocabulary))}


@lru_cache(maxsize=64)
def _tokenize(vocabulary, text):
    controls = {
        vocabulary.piece(token).decode(errors="replace"): token
        for token in tokenizer_of(vocabulary).table.control
    }
    tokens = []
    while text:
        found = [(text.index(name), -len(name), name) for name in controls if name and name in text]
        start, _, name = min(found, default=(len(text), 0, ""))
        tokens += tokenizer_of(vocabulary).tokenize_continuation(text[:start].encode())
        tokens += [controls[name]] if name else []
        text = text[start + len(name) :]
    return tokens


def preferring(vocabulary, *replies, step=2):
    """A model whose logits for each reply lie `step` below those for the one before it."""
    scripts = [writes(vocabulary, reply) for reply in replies]
    return scripted_model(
        vocabulary, lambda *read: np.max([s(*read) - step * n for n, s in enumerate(scripts)], axis=0)
    )
