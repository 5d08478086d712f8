"""Time per mask where matchers tend to blow up, beside llguidance, on the 128k vocabulary.

Each text is met new. The last two columns show whether the cost per token grows along a long text.
"""

import argparse
import json
import random
import string
import time

import numpy as np

import gbnf
from benchmarks.mask_engines import OPTIONS, Guidance, Ours
from benchmarks.masks import VOCABULARY


def cases(size):
    """A name, a schema or GBNF text, and a text that fits it; the long ones have about `size` tokens."""
    rng = random.Random(0)

    def word():
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9)))

    def array_of(items):
        return {"type": "array", "items": items}

    def tool(name):
        arguments = {
            "type": "object",
            "properties": {word(): {"type": "string"}},
            "additionalProperties": False,
        }
        properties = {"name": {"const": name}, "arguments": arguments}
        return {"properties": properties, "required": list(properties), "type": "object"}

    words = ["the", "a", "quick", "brown", "fox", "jumps", "over", "lazy", "dog", "and", "runs"]
    prose = " ".join(rng.choices(words, k=size))
    names, values = [f"{word()}_{word()}" for _ in range(500)], [word() + word() for _ in range(10_000)]
    nested = {"type": "integer"}
    for _ in range(200):
        nested = array_of(nested)
    yield "counted string", {"type": "string", "maxLength": 100_000}, json.dumps(prose)
    addresses = [f"{word()}@{word()}.org" for _ in range(size // 9)]
    yield (
        "pattern",
        array_of({"type": "string", "pattern": r"^[\w.]+@\w+\.[a-z]{2,6}$"}),
        json.dumps(addresses),
    )
    free = {"type": "object", "properties": {"id": {"type": "integer"}}}
    yield "free keys", free, json.dumps({word(): 1 for _ in range(size // 8)})
    calls = [{"name": name, "arguments": {}} for name in rng.choices(names, k=size // 18)]
    yield "500 tools", array_of({"anyOf": [tool(name) for name in names]}), json.dumps(calls)
    yield "enum of 10,000", array_of({"enum": values}), json.dumps(rng.choices(values, k=size // 8))
    yield "nesting 200 deep", nested, "[" * 200 + "1" + "]" * 200
    yield '`("a" \\| "aa")*`', 'root ::= ("a" | "aa")*', "a" * size
    brackets = 'root ::= e\ne ::= "(" e ")" "x" | "(" e ")" "y" | ""'
    yield "two ways to close", brackets, "(" * (size // 4) + ")x)y" * (size // 8)
    yield "right recursion", 'root ::= [a-z]+ | [a-z]+ " " root', prose
    counted = {"type": "string", "pattern": r"^(\S+\s+){0,49}\S+$", "maxLength": 400}
    sentences = [" ".join(rng.choices(words, k=50)) for _ in range(4)]
    yield "50 words in 400 characters", array_of(counted), json.dumps(sentences)
    optional = {"properties": {f"key_{number}": {"type": "integer"} for number in range(4200)}}
    yield "4,200 optional keys", optional, json.dumps(dict.fromkeys(list(optional["properties"])[::40], 1))
    yield "set of strings", {**array_of({"type": "string"}), "uniqueItems": True}, json.dumps(values[:200])
    yield "set of integers", {**array_of({"type": "integer"}), "uniqueItems": True}, str(list(range(1000)))
    operators = 'root ::= e\ne ::= [a-z]+ | e ("+" | "*" | "or") e | "-" e | "(" e ")" | e "." [a-z]+'
    yield "no precedence", operators, "+".join(f"({word()}*-{word()}.{word()})" for _ in range(8))
    comments = 'root ::= (ws [a-z]+ ws "=" ws [0-9]+ ";")*\nws ::= ([ \\n] | "#" [^\\n]* "\\n"?)*'
    yield "comments with an optional end", comments, "".join(f"# {line}\n{word()} = 1;" for line in sentences)
    yield "50 lines of 80 characters", 'root ::= ([^\\n]{1,80} "\\n"?){1,50}', "\n".join(sentences)


def compile_for(engine, source):
    if isinstance(source, dict) and "uniqueItems" in source and isinstance(engine, Ours):
        return gbnf.Grammar.from_json_schema(source, portable=False, **OPTIONS).matcher(engine.vocab)
    if isinstance(source, dict):
        return engine.compile(source)
    if isinstance(engine, Ours):
        return gbnf.Grammar.from_string(source).matcher(engine.vocab)
    from llguidance.gbnf_to_lark import gbnf_to_lark

    return engine.library.LLMatcher(engine.tokenizer, gbnf_to_lark(source), log_level=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    vocab = gbnf.Vocabulary.from_gguf(VOCABULARY)
    ours, guidance = Ours(vocab), Guidance(vocab)
    ours.prepare()
    guidance.prepare()

    print(
        "| case | tokens | compile, ms | mean µs | llguidance, mean µs | first tenth, µs | last tenth, µs |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, source, text in cases(1000 if arguments.quick else 10_000):
        tokens = vocab.tokenize(text)
        start = time.thread_time()
        matcher = compile_for(ours, source)
        compiling = time.thread_time() - start
        micros = np.array(ours.replay(matcher, tokens)) * 1e6
        peer = compile_for(guidance, source)
        theirs = peer and guidance.replay(peer, tokens)
        tenth = len(tokens) // 10
        print(
            f"| {name} | {len(tokens):,} | {compiling * 1e3:,.0f} | {micros.mean():,.0f}"
            f" | {f'{np.mean(theirs) * 1e6:,.0f}' if theirs else 'gives up'}"
            f" | {micros[:tenth].mean():,.0f} | {micros[-tenth:].mean():,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
