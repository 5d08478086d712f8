"""Precision and recall of `Model.extract` on generated documents and LitBank, beside langextract.

langextract runs against `gbnf serve` on the same model. It needs an example, so ours is also run with that
one. A generated record is right if all its fields are, and a person if the last word is that of a marked
name. With --pages, it measures time and memory instead, each length in a new process.
"""

import json
import resource
import subprocess
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import gbnf
from benchmarks.documents_sets import SETS, litbank, minutes
from benchmarks.extraction import arguments, report
from benchmarks.llama_server import gbnf_server
from gbnf.options import CHUNK_TOKENS

PAGE_CHARACTERS = 3000


def ours(model, document, size, side):
    examples = [document.example] if side == "example" else []
    output = document.output(quotes=side != "strings")
    start = time.process_time()
    result = model.extract(
        document.text, output=output, system=document.instruction, examples=examples, chunk_tokens=size
    )
    return [record.model_dump() for record in result.value], time.process_time() - start


def peer(model, document, options):
    task = {"text": document.text, "instruction": document.instruction, "example": document.example}
    with gbnf_server(model.path, "--threads", options.threads) as server:
        task |= {"url": f"{server.url}/v1", "characters": options.peer_characters}
        command = [options.peer_python, Path(__file__).with_name("documents_peer.py")]
        start = server.cpu_seconds()
        done = subprocess.run(command, input=json.dumps(task), stdout=subprocess.PIPE, text=True, check=True)
        return json.loads(done.stdout), server.cpu_seconds() - start


def scores(documents, runs, *, by_last_word):
    def keys(document, records):
        rows = [
            [str(each.get(name)).casefold().lstrip("$").split() for name in document.fields]
            for each in records
        ]
        return Counter({"".join(row[0][-1:]) for row in rows} if by_last_word else map(str, rows))

    right = given = wanted = 0
    for document, (records, _) in zip(documents, runs, strict=True):
        found, expected = keys(document, records), keys(document, document.records)
        right, given, wanted = (
            right + (found & expected).total(),
            given + found.total(),
            wanted + expected.total(),
        )
    figures = {"records": wanted, "precision": right / max(given, 1), "recall": right / wanted}
    return {**figures, "CPU s": sum(seconds for _, seconds in runs)}


def accuracy(options):
    with gbnf.load(options.model, n_threads=options.threads) as model:
        for name in options.sets:
            is_litbank = name == "litbank"
            count = 4 if options.quick else options.records
            documents = litbank(options.texts, options.characters) if is_litbank else [SETS[name](count)]
            for side in options.sides:
                for size in [None] if side == "langextract" else options.sizes:
                    runs = [
                        ours(model, each, size, side) if size else peer(model, each, options)
                        for each in documents
                    ]
                    row = {"set": name, "side": side, "chunk_tokens": size or ""}
                    row |= scores(documents, runs, by_last_word=is_litbank)
                    print(row, file=sys.stderr)
                    yield row


def cost(options, pages):
    document = minutes(10 * pages)
    text = document.text[: pages * PAGE_CHARACTERS]
    with gbnf.load(options.model, n_threads=options.threads) as model:
        start = time.process_time()
        result = model.extract(text, output=document.output(), system=document.instruction)
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return {"pages": pages, "records": len(result.value), "CPU s a page": seconds / pages, "peak MB": peak}


def main():
    parser = arguments(__doc__)
    sides = ["quotes", "strings", "example", "langextract"]
    parser.add_argument("--sets", nargs="+", choices=[*SETS, "litbank"], default=list(SETS))
    parser.add_argument("--sides", nargs="+", choices=sides, default=["quotes"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[CHUNK_TOKENS], help="chunk_tokens")
    parser.add_argument("--records", type=int, default=30, help="in each generated document")
    parser.add_argument("--texts", type=int, default=2, help="of LitBank")
    parser.add_argument("--characters", type=int, help="read only so many of each LitBank text")
    parser.add_argument("--pages", nargs="+", type=int, help="such as 10 100")
    parser.add_argument("--peer-python", default=sys.executable, help="one that has langextract[openai]")
    parser.add_argument("--peer-characters", type=int, default=1000, help="its max_char_buffer")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*chunks failed")
    rows = [] if options.pages else list(accuracy(options))
    for pages in options.pages or ():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows.append(pool.submit(cost, options, pages).result())
    report(rows, options.json)


if __name__ == "__main__":
    main()
