import json

import jsonschema
import numpy as np
import pytest

import gbnf
from tests.conftest import THREADS

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 12}, "big": {"type": "boolean"}},
    "required": ["city", "big"],
}
ASK = [{"role": "user", "content": "Name a city in France."}]


@pytest.fixture(scope="module")
def llama_cpp():
    import llama_cpp

    return llama_cpp


@pytest.fixture(scope="module")
def llama(llama_cpp, model_path):
    opened = llama_cpp.Llama(
        str(model_path), n_ctx=256, n_threads=THREADS, n_threads_batch=THREADS, verbose=False
    )
    yield opened
    opened.close()


def chat(llama, **options):
    reply = llama.create_chat_completion(ASK, temperature=0, max_tokens=40, **options)
    return reply["choices"][0]["message"]["content"]


def complete(llama, prompt, **options):
    return llama.create_completion(prompt, temperature=0, **options)["choices"][0]["text"]


def test_the_processor_and_the_printed_grammar_give_the_same_valid_text(llama, llama_cpp):
    grammar = gbnf.Grammar.from_json_schema(SCHEMA)
    ours = chat(llama, logits_processor=llama_cpp.LogitsProcessorList([grammar.logits_processor(llama)]))
    jsonschema.validate(json.loads(ours), SCHEMA)
    assert chat(llama, grammar=llama_cpp.LlamaGrammar.from_string(grammar.to_gbnf(), verbose=False)) == ours


def test_each_new_completion_starts_the_grammar_again(llama):
    processor = gbnf.Grammar.from_string('root ::= "1" "2" "3"').logits_processor(llama)
    assert complete(llama, "Count:", logits_processor=processor) == "123"
    assert complete(llama, "Count:", logits_processor=processor, max_tokens=1) == "1"
    # The same tokens as the next step of the completion that was cut off.
    assert complete(llama, "Count:1", logits_processor=processor) == "123"
    assert complete(llama, "Other", logits_processor=processor) == "123"


def test_a_loop_of_eval_and_sample_is_one_completion(llama):
    processor = gbnf.Grammar.from_string('root ::= "1" "2" "3"').logits_processor(llama)
    llama.reset()
    llama._sampler = None
    llama.eval(llama.tokenize(b"Count:"))
    tokens = []
    for _ in range(3):
        tokens.append(llama.sample(temp=0, logits_processor=processor))
        llama.eval(tokens[-1:])
    assert llama.detokenize(tokens) == b"123"


def test_logit_bias_does_not_switch_the_grammar_off(llama):
    processor = gbnf.Grammar.from_string('root ::= "1" | "2"').logits_processor(llama)
    for digit in "12":
        bias = {llama.tokenize(digit.encode(), add_bos=False)[0]: 100.0}
        assert complete(llama, "Say hello:", logits_processor=processor, logit_bias=bias) == digit


def test_scores_are_masked_in_a_copy(llama):
    scores = np.zeros(llama.n_vocab(), dtype=np.single)
    masked = gbnf.Grammar.from_string('root ::= "7"').logits_processor(llama)(np.array([1]), scores)
    assert llama.detokenize(np.flatnonzero(np.isfinite(masked)).tolist()) == b"7"
    assert not scores.any()


def test_what_cannot_work_is_refused(llama, monkeypatch):
    grammar = gbnf.Grammar.from_string('root ::= "7"')
    with pytest.raises(TypeError, match=r"llama_cpp\.Llama"):
        grammar.logits_processor("model.gguf")
    monkeypatch.setattr(llama, "draft_model", object())
    with pytest.raises(ValueError, match="draft_model"):
        grammar.logits_processor(llama)
