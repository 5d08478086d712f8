"""The shipped `sql` grammar on Spider: the gold queries that it accepts, and the model's right answers.

The grammar's answers stand beside those of a model that is free after a prefilled `SELECT`. A query is right
if it gives the gold query's rows, in any order of rows and columns.
"""

import re
import sqlite3
import time
import warnings
from collections import Counter
from contextlib import closing

import gbnf
from benchmarks.data import rows_of
from benchmarks.extraction import arguments, report

MAX_TOKENS = 150
MOST_STEPS = 10_000_000  # Of SQLite's machine, for one query.


def database(script):
    connection = sqlite3.connect(":memory:")
    connection.executescript(script)
    connection.execute("PRAGMA query_only = ON")
    return connection


def tables(connection):
    return "\n".join(f"{sql};" for (sql,) in connection.execute("SELECT sql FROM sqlite_master") if sql)


def rows_given(connection, query):
    """The rows without their order, or None if the query fails."""
    connection.set_progress_handler(lambda: True, MOST_STEPS)
    try:
        return Counter(tuple(sorted(map(repr, row))) for row in connection.execute(query))
    except (sqlite3.Error, sqlite3.Warning):
        return None


def first_query(reply):
    """A free model may go on after its query."""
    text = reply.text if isinstance(reply, gbnf.Result) else getattr(reply, "text", "")
    return re.split(r";|```|\n\n", text)[0]


def answers(model, questions, scripts, options):
    """The numbers of queries that are right and that run."""
    right = runs = 0
    for name in dict.fromkeys(row["db"] for row in questions):
        asked = [row for row in questions if row["db"] == name]
        with closing(database(scripts[name])) as connection:
            system = f"Write one SQLite query, and nothing else.\n{tables(connection)}"
            prompts = [row["question"] for row in asked]
            replies = model.batch(prompts, system=system, max_tokens=MAX_TOKENS, **options)
            for row, reply in zip(asked, replies, strict=True):
                given = rows_given(connection, first_query(reply))
                runs += given is not None
                right += given is not None and given == rows_given(connection, row["sql"])
    return right, runs


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=80)
    parser.add_argument("--start", type=int, default=0, help="the first row")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*closed early")
    gold, grammar = rows_of("spider.jsonl.gz"), gbnf.Grammar.from_file("sql")
    accepted = sum(grammar.accepts(row["sql"]) for row in gold)
    print(f"The grammar accepts {accepted} of {len(gold)} gold queries.\n")
    scripts = {row["db"]: row["script"] for row in rows_of("spider-databases.jsonl.gz")}
    questions = gold[options.start :][: 3 if options.quick else options.rows]
    rows = []
    for side, asking in {"SELECT prefilled": {"prefill": "SELECT"}, "grammar": {"output": grammar}}.items():
        with gbnf.load(options.model, n_threads=options.threads) as model:
            start = time.process_time()
            right, runs = answers(model, questions, scripts, asking)
            seconds = (time.process_time() - start) / len(questions)
        rows.append(
            {"side": side, "rows": len(questions), "right": right, "run": runs, "CPU s a row": seconds}
        )
    report(rows, options.json)


if __name__ == "__main__":
    main()
