"""The numpy engine's masks, judged by llama.cpp's."""

import json
import os
import signal
import warnings

import numpy as np
import pytest
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

import gbnf
from gbnf import Grammar
from gbnf.constraints.constraint import MATCHERS
from gbnf.grammar import constraint_of
from gbnf.llama import native_grammar
from gbnf.matching.masks import regular
from gbnf.syntax.llama_cpp.compatibility import stock_tree
from gbnf.vocabulary import tokenizer_of
from tests.support.grammars import CLASSES, LITERALS, grammar_texts
from tests.support.matching import allowed_pieces, assert_engines_agree, feed, fuzz, without_nul
from tests.support.schemas import schemas
from tests.support.vocabularies import sentencepiece_gguf

# One rule has no recursion to multiply llama.cpp's stacks along a long token.
PLAIN_GRAMMARS = grammar_texts(max_rules=1, repeats=("*", "?", "{1,3}")).filter(
    lambda text: text.count("root") == 1
)


def unless_llama_cpp_is_slow(check, *arguments):
    """llama.cpp can take hours for one mask of an ambiguous grammar, so a child process tries first."""
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_VIRTUAL, 1.5)
        try:
            check(*arguments)
        except gbnf.GrammarError as error:
            os._exit("each reading of the text" in str(error))
        finally:
            os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assume(status not in (1, -signal.SIGVTALRM))
    assert status == 0
    check(*arguments)


def agree_on_random_grammars(vocab, examples, texts):
    Grammar.from_string('root ::= "a"').matcher(vocab)  # Prepared once, not in every child.

    def run(number):
        @seed(number)
        @settings(max_examples=examples)
        @given(texts, st.integers(0, 1000))
        def check(text, walk_seed):
            unless_llama_cpp_is_slow(assert_engines_agree, Grammar.from_string(text), vocab, walk_seed, 6)

        check()

    fuzz(run)


def test_random_grammars_on_sentencepiece(spm):
    agree_on_random_grammars(spm, 150, grammar_texts())


def test_random_grammars_on_byte_level_bpe(vocab):
    agree_on_random_grammars(vocab, 25, PLAIN_GRAMMARS)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["vocab-llama-bpe.gguf", "vocab-llama-spm.gguf"])
def test_random_grammars_on_llama_vocabularies(shared_data, name):
    agree_on_random_grammars(gbnf.Vocabulary.from_gguf(shared_data / name), 25, PLAIN_GRAMMARS)


@settings(max_examples=80)
@given(grammar_texts(terminals=(*LITERALS[:7], *CLASSES[:3], "<think>", "<|im_start|>", "<[102-104]>")))
def test_llama_cpp_alone_gives_our_mask_for_token_terminals(spm, text):
    unless_llama_cpp_is_slow(assert_terminals_agree, Grammar.from_string(text), spm)


def assert_terminals_agree(grammar, spm):
    ours = grammar.matcher(spm)
    theirs = grammar.matcher(spm, engine="llama.cpp")
    text_tokens = [
        t for t in range(len(spm)) if t not in tokenizer_of(spm).table.control and spm.piece(t).isascii()
    ]
    judged = np.array(
        [t for t in [*text_tokens, tokenizer_of(spm).token_spelled("<|im_start|>")] if 0 not in spm.piece(t)]
    )
    if "<|im_start|>" not in grammar.to_gbnf():
        judged = judged[:-1]
    for step in range(6):
        assert ours.mask()[judged].tolist() == theirs._grammar.allowed(judged).tolist()
        allowed = judged[ours.mask()[judged]]
        if not len(allowed):
            break
        token = allowed[-1 if step % 2 else 0]
        assert ours.accept(token) and theirs.accept(token)


def test_random_schemas(spm):
    def run(number):
        @seed(number)
        @settings(max_examples=60)
        @given(
            schemas(), st.sampled_from(["spaced", "compact", "flexible"]), st.booleans(), st.integers(0, 99)
        )
        def check(schema, whitespace, extra_keys, walk_seed):
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    options = {"whitespace": whitespace, "extra_keys": extra_keys, "strict": False}
                    grammar = Grammar.from_json_schema(schema, **options)
            except gbnf.SchemaError:
                return
            unless_llama_cpp_is_slow(assert_engines_agree, grammar, spm, walk_seed, 25)

        check()

    fuzz(run)


def test_every_step_of_a_document_with_counted_strings_and_free_keys(vocab):
    properties = {
        "id": {"type": "string", "minLength": 3, "maxLength": 12},
        "mail": {"type": "string", "format": "email"},
        "size": {"type": "number", "minimum": -2.5, "maximum": 300},
    }
    grammar = Grammar.from_json_schema({"properties": properties}, whitespace="flexible", extra_keys=True)
    document = {"id": "déjà 日本\n😀", "mail": "a.b@c.org", "size": 12.75, "ids": [1, {"size": None}]}
    ours, theirs = grammar.matcher(vocab), grammar.matcher(vocab, engine="llama.cpp")
    readable = without_nul(vocab)
    for token in vocab.tokenize(json.dumps(document, ensure_ascii=False, indent=1)):
        assert np.array_equal(ours.mask() & readable, theirs.mask())
        assert ours.accept(token) and theirs.accept(token)
    assert ours.is_complete


@pytest.mark.parametrize("route", ["elements", "text"])
def test_both_routes_into_llama_cpp(spm, monkeypatch, route):
    assert native_grammar.element_route() is not None
    if route == "text":
        monkeypatch.setattr(native_grammar, "element_route", lambda: None)
    grammar = Grammar.from_string('root ::= root "," my_item | my_item\nmy_item ::= [a-c]{1,3000} | "日本"')
    native = native_grammar.NativeGrammar(stock_tree(constraint_of(grammar).tree), tokenizer_of(spm))
    assert (native._route.count_stacks is None) == (route == "text")
    assert any(assert_engines_agree(grammar, spm, walk_seed, steps=12) for walk_seed in range(3))


def test_native_grammars_are_freed(spm, monkeypatch):
    route, live = native_grammar.element_route(), set()

    def tracked(create):
        return lambda *arguments: live.add(pointer := create(*arguments)) or pointer

    def free(pointer):
        live.remove(pointer)
        route.free(pointer)

    counting = route._replace(create=tracked(route.create), clone=tracked(route.clone), free=free)
    monkeypatch.setattr(native_grammar, "element_route", lambda: counting)
    grammar = Grammar.from_string("root ::= [a-z ]+")
    matcher = feed(grammar.matcher(spm, engine="llama.cpp"), spm, "hello the world")
    assert len(live) == 2
    del grammar, matcher
    assert not live


def test_the_first_byte_that_llama_cpp_wrongly_refuses(spm):
    grammar = Grammar.from_string("root ::= [^é]")
    first_byte = "à".encode()[:1]
    assert first_byte in allowed_pieces(grammar.matcher(spm), spm)
    assert first_byte not in allowed_pieces(grammar.matcher(spm, engine="llama.cpp"), spm)


def test_stacks_that_multiply_in_llama_cpp_are_an_error(spm, monkeypatch):
    monkeypatch.setattr(gbnf.limits, "NATIVE_STACKS", 200)
    grammar = Grammar.from_string('root ::= e\ne ::= "(" e ")" "x" | "(" e ")" "y" | ""')
    with pytest.raises(gbnf.GrammarError, match='engine="numpy"'):
        feed(grammar.matcher(spm, engine="llama.cpp"), spm, "(" * 60)


@pytest.mark.parametrize("most_work", [0, 10**9])
@pytest.mark.parametrize(
    "source", ['root ::= ([^\\n]{1,4} "\\n"?){1,2} "."', 'root ::= [^"]* "ab" [a-z]{0,3}']
)
def test_tokens_that_split_in_many_ways(vocab, monkeypatch, source, most_work):
    """With no work allowed, each state is walked as one automaton."""
    monkeypatch.setattr(regular, "_MOST_LEFTOVERS", most_work)
    MATCHERS.caches.clear()
    assert assert_engines_agree(Grammar.from_string(source), vocab, seed=1, steps=4)


@pytest.mark.parametrize("route", ["elements", "text"])
@pytest.mark.parametrize(
    "source",
    [
        'root ::= (" " | "  " | "\\n")* "."',
        'root ::= ([^\\n]+ " "?)+ "."',
        'root ::= e "."\ne ::= [-=]+ | [-=] e e | "\\n" e',
        'root ::= ws ws ws ws ws ws ws ws ws ws "."\nws ::= [ \\n]*',
    ],
)
def test_a_mask_that_would_take_llama_cpp_hours_is_refused(spm_of_runs, monkeypatch, source, route):
    if route == "text":
        monkeypatch.setattr(native_grammar, "element_route", lambda: None)
    grammar = Grammar.from_string(source)
    with pytest.raises(gbnf.GrammarError, match='engine="numpy"'):
        grammar.matcher(spm_of_runs, engine="llama.cpp").mask()
    assert grammar.matcher(spm_of_runs).mask().any()


def test_ambiguity_that_llama_cpp_gets_through_is_not_refused(spm_of_runs):
    grammar = Grammar.from_string('root ::= (" " | "  " | [^ ])* "."')
    assert assert_engines_agree(grammar, spm_of_runs, seed=0)


@pytest.fixture(scope="module")
def spm_of_runs(tmp_path_factory):
    """A long run that ends otherwise is what a search that backtracks is slowest to refuse."""
    runs = ["▁" * 70 + "\n\t", "-" * 70 + "+", "▁" * 80]
    return gbnf.Vocabulary.from_gguf(
        sentencepiece_gguf(tmp_path_factory.mktemp("runs") / "spm.gguf", extra=runs)
    )
