"""Each engine of the mask benchmark behind the same few calls."""

import json
import time

import numpy as np

import gbnf
from gbnf.vocabulary import tokenizer_of

OPTIONS = {"whitespace": "flexible", "extra_keys": True}


class Ours:
    def __init__(self, vocab, engine="numpy"):
        self.name = "gbnf" if engine == "numpy" else "llama.cpp"
        self.vocab, self.engine = vocab, engine
        self.flags = np.zeros(len(vocab), np.bool_)

    def prepare(self):
        gbnf.Grammar.from_string('root ::= "a"').matcher(self.vocab, engine=self.engine).mask()

    def compile(self, schema):
        """A matcher that has given its first mask, or None if the schema is refused."""
        try:
            matcher = gbnf.Grammar.from_json_schema(schema, **OPTIONS).matcher(self.vocab, engine=self.engine)
            matcher.mask(self.flags)
        except gbnf.Error:
            return None
        return matcher

    def replay(self, matcher, tokens, clock=time.thread_time):
        """The seconds of mask and accept for each token, or None if one is refused."""
        matcher.reset()
        seconds = []
        for token in tokens:
            start = clock()
            matcher.mask(self.flags)
            accepted = matcher.accept(token)
            seconds.append(clock() - start)
            if not accepted:
                return None
        return seconds

    def steps(self, matcher, sampler, tokens, recorded, clock=time.thread_time):
        """Like `replay`, from logits to an accepted token. The text goes on as given, whatever is drawn."""
        matcher.reset()
        seconds = []
        for token, row in zip(tokens, recorded, strict=True):
            logits = row.copy()  # In the processor's cache, as a model leaves them.
            start = clock()
            sampler.sample_guided(logits, matcher, ())
            matcher.accept(token)
            seconds.append(clock() - start)
        return seconds


class Guidance:
    name = "llguidance"

    def __init__(self, vocab):
        import llguidance

        self.library, self.vocab = llguidance, vocab
        self.bits = np.zeros((len(vocab) + 31) // 32, np.int32)

    def prepare(self):
        vocab, table = self.vocab, tokenizer_of(self.vocab).table

        class Tokenizer:
            eos_token_id, bos_token_id = tokenizer_of(vocab).eos, tokenizer_of(vocab).bos
            tokens, special_token_ids = list(table.pieces), sorted(table.control)

            def __call__(self, text):
                return tokenizer_of(vocab).tokenize_continuation(
                    text if isinstance(text, bytes) else text.encode()
                )

        self.tokenizer = self.library.LLTokenizer(self.library.TokenizerWrapper(Tokenizer()))

    def compile(self, schema):
        kind = self.library.LLMatcher
        try:
            matcher = kind(self.tokenizer, kind.grammar_from_json_schema(json.dumps(schema)), log_level=0)
        except ValueError:
            return None
        matcher.unsafe_compute_mask_ptr(self.bits.ctypes.data, self.bits.nbytes)
        return None if matcher.is_error() else matcher

    def replay(self, matcher, tokens, clock=time.thread_time):
        matcher.reset()
        address, size = self.bits.ctypes.data, self.bits.nbytes
        seconds = []
        for token in tokens:
            start = clock()
            matcher.unsafe_compute_mask_ptr(address, size)
            accepted = matcher.consume_token(token)
            seconds.append(clock() - start)
            if not accepted:
                return None
        return seconds

    def steps(self, matcher, sampler, tokens, recorded, clock=time.thread_time):
        matcher.reset()
        address, size = self.bits.ctypes.data, self.bits.nbytes
        seconds = []
        for token, row in zip(tokens, recorded, strict=True):
            logits = row.copy()  # In the processor's cache, as a model leaves them.
            start = clock()
            matcher.unsafe_compute_mask_ptr(address, size)
            mask = np.unpackbits(self.bits.view(np.uint8), count=len(logits), bitorder="little")
            sampler.sample(logits, mask.view(np.bool_))
            matcher.consume_token(token)
            seconds.append(clock() - start)
        return seconds


class XGrammar:
    name = "XGrammar"

    def __init__(self, vocab):
        import xgrammar

        self.library, self.vocab = xgrammar, vocab
        self.bits = xgrammar.allocate_token_bitmask(1, len(vocab))

    def prepare(self):
        table = tokenizer_of(self.vocab).table
        pieces = [b"" if token in table.control else piece for token, piece in enumerate(table.pieces)]
        info = self.library.TokenizerInfo(pieces, stop_token_ids=sorted(table.end))
        self.compiler = self.library.GrammarCompiler(info, max_threads=1)

    def compile(self, schema):
        try:
            compiled = self.compiler.compile_json_schema(json.dumps(schema), strict_mode=False)
        except RuntimeError:
            return None
        matcher = self.library.GrammarMatcher(compiled)
        matcher.fill_next_token_bitmask(self.bits)
        return matcher

    def replay(self, matcher, tokens, clock=time.thread_time):
        matcher.reset()
        seconds = []
        for token in tokens:
            start = clock()
            matcher.fill_next_token_bitmask(self.bits)
            accepted = matcher.accept_token(token)
            seconds.append(clock() - start)
            if not accepted:
                return None
        return seconds
