"""What a matcher promises, on both engines."""

import gc
import json
import random
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnf
from gbnf import Grammar, limits
from gbnf.constraints.constraint import MATCHERS
from gbnf.grammar import constraint_of
from gbnf.matching import caches
from gbnf.matching.expressions import core
from gbnf.syntax import tree as nodes
from gbnf.vocabulary import tokenizer_of
from tests.support.grammars import grammar_texts
from tests.support.matching import allowed_pieces, feed, pick


def byte_token(vocab, byte):
    return tokenizer_of(vocab).table.pieces.index(bytes([byte]))


def test_a_refused_token_changes_nothing(spm, engine):
    matcher = feed(Grammar.from_string('root ::= "ab" "c"').matcher(spm, engine=engine), spm, "a")
    before = matcher.mask()
    for token in (
        byte_token(spm, ord("x")),
        tokenizer_of(spm).eos,
        tokenizer_of(spm).bos,
        -1,
        len(spm),
        2**70,
    ):
        assert matcher.accept(token) is False
    assert np.array_equal(matcher.mask(), before)
    assert feed(matcher, spm, "bc").is_complete


@pytest.mark.parametrize("token", ["a", 1.0, None, b"a"])
def test_a_token_is_an_integer(spm, engine, token):
    with pytest.raises(TypeError):
        Grammar.from_string("root ::= .*").matcher(spm, engine=engine).accept(token)


def test_numpy_integers_are_tokens(spm, engine):
    matcher = Grammar.from_string('root ::= "a"').matcher(spm, engine=engine)
    assert matcher.accept(np.flatnonzero(matcher.mask())[0]) and matcher.is_complete


def test_masks_are_read_only_and_outlive_the_step(spm, engine):
    matcher = Grammar.from_string('root ::= "a" "b"').matcher(spm, engine=engine)
    first = matcher.mask()
    kept = first.copy()
    with pytest.raises(ValueError, match="read-only"):
        first[0] = True
    feed(matcher, spm, "a").mask()
    assert first.dtype == np.bool_ and first.shape == (len(spm),) and np.array_equal(first, kept)


def test_a_mask_can_be_written_into_the_callers_array(spm, engine):
    matcher = Grammar.from_string('root ::= "a" [b-z]* <think>?').matcher(spm, engine=engine)
    plain = Grammar.from_string('root ::= "a" [b-z]*').matcher(spm, engine=engine)
    rows = np.ones((len(spm), 2), np.bool_)
    for letter in "ab":
        for each, out in zip((matcher, plain), rows.T, strict=True):
            assert each.mask(out=out) is out and np.array_equal(out, each.mask())
            feed(each, spm, letter)
    for wrong in ([False] * len(spm), np.zeros(len(spm), np.int8), rows, rows[1:, 0]):
        with pytest.raises((TypeError, ValueError), match="out must"):
            plain.mask(out=wrong)


def test_copies_and_resets_are_independent(spm, engine):
    matcher = feed(Grammar.from_string('root ::= "a" ("b" | "cc")').matcher(spm, engine=engine), spm, "a")
    twin = feed(matcher.copy(), spm, "b")
    assert twin.is_complete and not matcher.is_complete
    matcher.reset()
    assert twin.is_complete and feed(matcher, spm, "acc").is_complete


def test_only_an_end_token_follows_an_end_token(spm, engine):
    matcher = feed(Grammar.from_string('root ::= "a"+').matcher(spm, engine=engine), spm, "a")
    assert matcher.accept(tokenizer_of(spm).eos)
    assert set(np.flatnonzero(matcher.mask())) == tokenizer_of(spm).table.end
    assert not matcher.accept(byte_token(spm, ord("a")))


def test_control_tokens_are_not_text(spm, engine):
    control = tokenizer_of(spm).token_spelled("<|im_start|>")
    matcher = Grammar.from_string("root ::= .*").matcher(spm, engine=engine)
    assert not matcher.mask()[control] and not matcher.accept(control)
    named = Grammar.from_string('root ::= <|im_start|> "a"').matcher(spm, engine=engine)
    assert np.flatnonzero(named.mask()).tolist() == [control] and named.accept(control)


@pytest.mark.parametrize("source", ["root ::= .*", "root ::= !<think>*"])
@pytest.mark.parametrize("bad", [b"\x80", b"\xc0", b"\xf5", b"\xe0\x80", b"\xed\xa0", b"\xf4\x90", b"\xc3a"])
def test_ill_formed_utf8_is_refused(spm, engine, source, bad):
    matcher = Grammar.from_string(source).matcher(spm, engine=engine)
    *start, last = [byte_token(spm, byte) for byte in bad]
    assert all(matcher.accept(token) for token in start)
    assert matcher.is_complete == (not start)
    assert not matcher.mask()[last] and not matcher.accept(last)


def test_terminals_finish_a_split_character_before_they_end(spm, engine):
    guide = constraint_of(Grammar.from_string('root ::= !</think>* </think> "a"')).guide(
        tokenizer_of(spm), engine
    )
    assert guide.accept(byte_token(spm, 0xE6))
    assert not guide.mask()[tokenizer_of(spm).token_spelled("</think>")]
    ending = guide.ending()
    assert (b"\xe6" + b"".join(map(spm.piece, ending))).decode().endswith("</think>a")
    assert all(guide.accept(token) for token in ending) and guide.must_end


def test_a_last_terminal_takes_only_whole_characters(spm, engine):
    pieces = allowed_pieces(Grammar.from_string('root ::= !<think> "a"').matcher(spm, engine=engine), spm)
    assert "é".encode() in pieces and b"\xc3" not in pieces and b"<think>" not in pieces


def test_wrong_arguments(spm):
    grammar = Grammar.from_string("root ::= <[999999]>")
    with pytest.raises(gbnf.GrammarError, match="token 999999"):
        grammar.matcher(spm)
    with pytest.raises(ValueError, match="engine must be 'numpy' or"):
        grammar.matcher(spm, engine="fast")
    with pytest.raises(TypeError, match="Vocabulary"):
        grammar.matcher("model.gguf")


def test_a_grammar_that_matches_nothing(spm, engine):
    grammar = Grammar.from_string('root ::= "a" root')
    assert not grammar.accepts("aaa")
    with pytest.raises(gbnf.GrammarError, match="matches nothing"):
        grammar.matcher(spm, engine=engine)


def test_forced_text_stops_where_there_is_a_choice(spm, engine):
    guide = constraint_of(Grammar.from_string('root ::= "name: " ("é" | "è") "!"?')).guide(
        tokenizer_of(spm), engine
    )
    assert guide.forced_bytes() == b"name: \xc3"
    assert feed(guide, spm, "name: é").forced_bytes() == b"" and not guide.must_end
    assert feed(guide, spm, "!").must_end


@settings(max_examples=200)
@given(grammar_texts(), st.integers(0, 1000))
def test_the_ending_completes_any_state(spm, source, walk_seed):
    grammar, rng = Grammar.from_string(source), random.Random(walk_seed)
    guide, tokens = constraint_of(grammar).guide(tokenizer_of(spm), "numpy"), []
    for _ in range(rng.randrange(6)):
        if (token := pick(guide.mask(), spm, rng)) is not None:
            assert guide.accept(token)
            tokens.append(token)
    ending, forced = guide.ending(), guide.forced_bytes()
    spelled = b"".join(map(spm.piece, ending))
    assert len(ending) <= len(spelled) == guide.ending_bound() and spelled.startswith(forced)
    assert all(guide.accept(token) for token in ending) and guide.is_complete
    assert grammar.accepts(b"".join(map(spm.piece, tokens + ending)).decode())


def test_recursive_rules_of_one_name_are_not_confused():
    sources = ['x ::= "(" x ")" | "a"', 'x ::= "(" x ")" | "b"', 'x ::= "(" y ")" | "a"\ny ::= "[" x "]"']
    for _ in range(2):
        grammars = [Grammar.from_string(source, root="x") for source in sources]
        verdicts = [[grammar.accepts(text) for text in ("((a))", "((b))", "([a])")] for grammar in grammars]
        assert verdicts == [[True, False, False], [False, True, False], [False, False, True]]


def test_ctrl_c_at_any_point_leaves_the_caches_sound(spm):
    grammar = Grammar.from_string('root ::= "{" ([a-z]{1,5} | "é"+) [^}]* "}"')
    expected = feed(grammar.matcher(spm), spm, "{a").mask()
    for calls in range(1, 1500, 23):
        MATCHERS.caches.clear()
        remaining = iter(range(calls))

        def interrupt(frame, event, argument, remaining=remaining):
            if event == "call" and "matching" in frame.f_code.co_filename and next(remaining, None) is None:
                raise KeyboardInterrupt

        matcher = feed(grammar.matcher(spm), spm, "{a")
        sys.setprofile(interrupt)
        try:
            matcher.mask()
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        assert np.array_equal(matcher.mask(), expected)


def test_threads_share_a_grammar_while_the_caches_are_emptied(spm):
    grammar = Grammar.from_string('root ::= ("[" root "]" | [a-z]{1,9} " ")* [0-9]')

    def masks(walk_seed):
        rng, matcher, found = random.Random(walk_seed % 4), grammar.matcher(spm), []
        for _ in range(40):
            found.append(matcher.mask().tobytes())
            if (token := pick(matcher.mask() & no_digits, spm, rng)) is not None:
                matcher.accept(token)
            if walk_seed >= 12:
                MATCHERS.caches.clear()
        return found

    no_digits = np.array(
        [not any(byte in b"0123456789" for byte in piece) for piece in tokenizer_of(spm).table.pieces]
    )
    expected = [masks(walk_seed) for walk_seed in range(4)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(masks, reversed(range(16)))) == expected[::-1] * 4


def test_the_caches_stay_within_their_budget(spm, monkeypatch):
    monkeypatch.setenv("GBNF_CACHE_MB", "4")
    MATCHERS.caches.clear()
    matcher = Grammar.from_string('root ::= [a-z]{0,100000} "."').matcher(spm)
    weights = []
    for _ in range(20_000):
        assert matcher.mask().any() and matcher.accept(byte_token(spm, ord("a")))
        weights.append(MATCHERS.caches.weight())
    assert 2 << 20 < max(weights) <= 4 << 20


def test_what_was_used_lately_stays_when_the_caches_are_full(spm, monkeypatch):
    def misses(grammar):
        matcher, before = grammar.matcher(spm), len(found)
        for _ in range(50):
            matcher.mask()
            feed(matcher, spm, "a")
        return len(found) - before

    scanner, found = MATCHERS.scanner(tokenizer_of(spm).table), []
    find_mask = scanner.find_mask
    monkeypatch.setattr(scanner, "find_mask", lambda state: found.append(None) or find_mask(state))
    monkeypatch.setenv("GBNF_CACHE_MB", "4")
    favourite, *others = [Grammar.from_string(f'root ::= [a-z]{{0,99}} "{number}"') for number in range(300)]
    assert misses(favourite) == 50
    for other in others:
        assert (misses(other), misses(favourite)) == (50, 0)
    assert (misses(others[-5]), misses(others[0])) == (0, 50)


def test_one_step_has_a_limit_on_its_work(spm, monkeypatch):
    matcher = Grammar.from_string('root ::= "a" root "b" root | "a" root | [ab] root "a" | ""').matcher(spm)
    monkeypatch.setattr(limits, "STEP_WORK", 300)
    with pytest.raises(gbnf.GrammarError, match=r"more than 300 steps.*less ambiguous"):
        feed(matcher, spm, "aab" * 200)
    monkeypatch.undo()
    assert feed(matcher, spm, "a").is_complete


def test_a_wrong_budget_is_named(monkeypatch):
    monkeypatch.setenv("GBNF_CACHE_MB", "lots")
    with pytest.raises(ValueError, match="GBNF_CACHE_MB"):
        caches.budget()


@pytest.mark.parametrize(
    ("source", "unit", "end"),
    [
        ('root ::= ("a" | "aa")* "."', "a", "."),
        ('root ::= e "."\ne ::= "(" e ")" "x" | "(" e ")" "y" | ""', "(", ")x" * 400 + "."),
        ('root ::= "[" root "]" | "1"', "[", "1" + "]" * 400),
        ('root ::= "a" "," root | "a"', "a,", "a"),
        ('root ::= root "+" "a" | "a"', "a+", "a"),
        ('root ::= "a" root "b"? | ""', "a", "b" * 20),
    ],
)
def test_work_grows_linearly_with_the_text(spm, source, unit, end):
    matcher = Grammar.from_string(source).matcher(spm)
    MATCHERS.caches.clear()
    growth = []
    for _ in range(4):
        before = MATCHERS.caches.weight()
        for _ in range(100):
            feed(matcher, spm, unit).mask()
        growth.append(MATCHERS.caches.weight() - before)
    assert growth[3] <= 1.5 * growth[1] + 1000
    assert feed(matcher, spm, end).is_complete


def test_deep_nesting_needs_no_deep_recursion():
    grammar = Grammar.from_string('root ::= "[" root "]" | ""')
    assert grammar.accepts("[" * 60_000 + "]" * 60_000)


def test_a_mask_that_is_still_in_use_is_never_overwritten(spm):
    matcher = Grammar.from_string('root ::= "abcxyzabc"').matcher(spm)
    views, expected = [], []
    for letter in "abcxyzabc":
        views.append(matcher.mask()[1:][:-1])
        expected.append(views[-1].copy())
        feed(matcher, spm, letter)
    assert np.array_equal(views, expected)


def test_grammars_that_are_gone_do_not_pile_up(spm, monkeypatch):
    monkeypatch.setattr(caches, "_MOST_DEAD_GRAMMARS", 20)
    monkeypatch.setattr(MATCHERS.caches, "_grammars", weakref.WeakSet())
    monkeypatch.setattr(MATCHERS.caches, "_grammars_in_tables", 0)
    MATCHERS.caches.clear()
    weights = []
    for number in range(300):
        feed(Grammar.from_string(f'root ::= "{number}" [a-z]*').matcher(spm), spm, f"{number}a").mask()
        weights.append(MATCHERS.caches.weight())
    assert max(weights[200:]) < 3 * max(weights[:50])


def test_a_step_does_not_visit_every_optional_property(spm, monkeypatch):
    names = [f"key_{number}" for number in range(3000)]
    matcher = Grammar.from_json_schema({"properties": {name: {"type": "null"} for name in names}}).matcher(
        spm
    )
    monkeypatch.setattr(limits, "STEP_WORK", 400)
    for token in tokenizer_of(spm).tokenize_continuation(json.dumps(dict.fromkeys(names[7::299])).encode()):
        assert matcher.mask()[token] and matcher.accept(token)
    assert matcher.is_complete
    matcher.reset()
    assert not feed(matcher, spm, '{"key_20": null, "key_19').accept(byte_token(spm, ord('"')))


def test_a_long_ending_has_a_close_bound_in_tokens(vocab):
    properties = {f"property_{number}": {"type": "string", "minLength": 2} for number in range(300)}
    schema = {"properties": properties, "required": list(properties), "type": "object"}
    guide = constraint_of(Grammar.from_json_schema(schema)).guide(tokenizer_of(vocab))
    for _ in range(3):
        ending = guide.ending()
        assert len(ending) <= guide.ending_bound() < 1.5 * len(ending)
        assert all(map(guide.accept, ending[:500]))
    assert all(map(guide.accept, ending[500:])) and guide.is_complete


def test_ten_thousand_optional_properties(spm):
    names = [f"{number % 97:x}{number}" for number in range(10_000)]
    grammar = Grammar.from_json_schema({"properties": {name: {"type": "null"} for name in names}})
    matcher = feed(grammar.matcher(spm), spm, '{"')
    starts = {name[:size].encode() for name in names for size in (1, 2, 3)}
    assert allowed_pieces(matcher, spm) == starts & set(tokenizer_of(spm).table.pieces)
    assert feed(matcher, spm, f'{names[5]}": null, "{names[-1]}": null}}').is_complete


def test_a_compiled_tree_is_out_of_the_collectors_sight_and_is_still_freed():
    leaf = nodes.Literal("unseen")
    holders = sys.getrefcount(leaf)
    body = leaf
    for _ in range(8):
        body = nodes.Choice((nodes.Sequence((body, nodes.Literal("a"))), body))
    MATCHERS.compile(nodes.Tree({"root": body}))
    assert not any(map(gc.is_tracked, (body, body.options, leaf)))
    del body
    gc.collect()
    assert sys.getrefcount(leaf) == holders


def test_states_are_out_of_the_collectors_sight_and_are_still_freed(spm):
    def states_and_rules():
        gc.collect()
        kinds = [type(each) for each in gc.get_objects()]
        return kinds.count(core.Stack) + kinds.count(core.Seq), kinds.count(core.Rule)

    def use(schema, text):
        matcher = feed(gbnf.Grammar.from_json_schema(schema, extra_keys=True).matcher(spm), spm, text)
        assert matcher.is_complete

    use({"properties": {"first": {"format": "date"}}}, '{"first": "2020-01-01", "a": [{}]}')
    MATCHERS.caches.clear()
    states, rules = states_and_rules()
    keys = [f"unseen{number}" for number in range(200)]
    use(
        {"properties": {key: {"format": "date"} for key in keys}},
        json.dumps(dict.fromkeys(keys, "2020-01-01")),
    )
    assert states_and_rules()[0] <= states
    assert gbnf.Grammar.from_string('root ::= "(" root ")" | "unseen"').accepts("((unseen))")
    MATCHERS.caches.clear()
    assert states_and_rules()[1] <= rules
