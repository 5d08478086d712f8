"""sqlite3 judges the shipped `sql` grammar, in both directions."""

import random
import re
import sqlite3
from collections import Counter
from contextlib import closing
from functools import cache

import pytest

import gbnf
from benchmarks.data import rows_of
from gbnf.grammar import constraint_of
from gbnf.support import files
from gbnf.syntax import tree
from tests.support import stock

pytestmark = pytest.mark.skipif(sqlite3.sqlite_version_info < (3, 39), reason="this SQLite is older")

SQL = gbnf.Grammar.from_file("sql")
TEXT = files.read_text(files.shipped_path("sql"))
QUERIES = [
    "SELECT SUM(qty * price), ROUND(x, 2), strftime('%Y', d) AS \"the year\" FROM sales;\n",
    "select distinct(a), t.*, count(*) n from main.t t where a not in (1, 2) or b is not null",
    "SELECT CASE WHEN a BETWEEN 1 AND 2 AND b THEN 'it''s' ELSE -1.5e3 END, CASE a WHEN 1 THEN x'0f' END",
    "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 9) SELECT * FROM n",
    "SELECT a FROM t INTERSECT SELECT b FROM u EXCEPT SELECT 1 ORDER BY 1 DESC NULLS LAST LIMIT 5 OFFSET 2",
    "SELECT rank() OVER (PARTITION BY a, b ORDER BY c ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM t",
    "SELECT sum(a) FILTER (WHERE a > 0) OVER w FROM t WINDOW w AS (RANGE UNBOUNDED PRECEDING EXCLUDE TIES)",
    "SELECT [a b], `c`.left FROM t LEFT OUTER JOIN u USING (id) NATURAL JOIN v CROSS JOIN (w, json_each(j))",
    "SELECT a FROM (SELECT 1 a) AS s JOIN t INDEXED BY i ON a <> b GROUP BY a HAVING count(DISTINCT b) >= ?",
    "SELECT CAST(a AS DECIMAL(10, 2)) || j ->> '$.b', a IS NOT DISTINCT FROM :b, ~a % 2 << 1, NOT(a), end",
    "SELECT\n a, -- so\n\tb /**/\r\nFROM t\nWHERE a NOT LIKE 'x%' ESCAPE '!' AND NOT EXISTS(SELECT*\n)\n;",
    "SELECT größe COLLATE NOCASE, (a, b) = (1, 2), a ISNULL, a IN t, a - -1, 0x1F, current_date, TRUE",
]
WORDS = sorted({*re.findall(r"\b[A-Z]{2,}\b", TEXT), "KEY", "VIEW", "REPLACE"} - {"SE"})


def parses(query):
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute(f"EXPLAIN {query}")
        except sqlite3.Error as error:
            return not re.search(
                "syntax error|unrecognized|incomplete|should come|JOIN clause|join type", str(error)
            )
    return True


def readings(text):
    """The number of ways in which the grammar reads a text."""
    rules = constraint_of(SQL).tree.rules

    @cache
    def rule(name, at):
        return ends(rules[name], at)

    def step(node, starts):
        found = Counter()
        for at, ways in starts.items():
            found.update({end: ways * more for end, more in ends(node, at).items()})
        return found

    def ends(node, at):
        if isinstance(node, tree.Literal):
            return {at + len(node.text): 1} if text.startswith(node.text, at) else {}
        if isinstance(node, tree.Chars):
            fits = at < len(text) and any(a <= ord(text[at]) <= b for a, b in node.ranges) != node.negated
            return {at + 1: 1} if fits else {}
        if isinstance(node, tree.Ref | tree.Group):
            return rule(node.name, at) if isinstance(node, tree.Ref) else ends(node.item, at)
        if isinstance(node, tree.Choice):
            return sum((Counter(ends(option, at)) for option in node.options), Counter())
        reached, found, rounds = {at: 1}, Counter(), 0
        if isinstance(node, tree.Sequence):
            for item in node.items:
                reached = reached and step(item, reached)
            return reached
        while reached and (node.high is None or rounds <= node.high):
            found.update(reached if rounds >= node.low else {})
            reached, rounds = step(node.item, reached), rounds + 1
        return found

    return rule("root", 0).get(len(text), 0)


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_has_one_reading_on_both_engines(query):
    assert parses(query) and SQL.accepts(query) and stock.accepts(TEXT, query)
    assert readings(query) == 1


def test_sqlite_parses_the_examples():
    examples = [SQL.example(seed=seed) for seed in range(30)]
    assert [each for each in examples if not parses(each)] == []
    assert {readings(each) for each in examples if len(each) < 300} == {1}


def test_a_mutated_query_gets_the_verdict_of_sqlite():
    rng = random.Random(0)
    token = r"x?'(?:[^']|'')*'|\"[^\"]*\"|\[.*?\]|`.*?`|\d[\w.]*|:?\w+|->>|\|\||[<>=]+|\S"
    queries = [re.findall(token, each.rstrip(";\n")) for each in QUERIES if "--" not in each]
    pool = [each for query in queries for each in query]
    verdicts, narrower = Counter(), []
    for _ in range(600):
        tokens = list(rng.choice(queries))
        at = rng.randrange(1, len(tokens))
        tokens[at : at + rng.randint(0, 2)] = rng.choices(pool, k=rng.randint(0, 1))
        query = " ".join(tokens)
        verdicts[accepted := SQL.accepts(query)] += 1
        assert parses(query) or not accepted, query
        narrower += [query] * (not accepted and parses(query))
    assert min(verdicts.values()) > 100
    # SQLite also parses oddities that it then refuses or that nobody writes, such as a string for a table.
    assert len(narrower) < 0.03 * verdicts[True], narrower


def test_a_keyword_is_a_name_where_sqlite_says_so():
    for word in WORDS:
        for name in (word, word.lower(), word[:-1].title(), word + "s", word[:-1] + "_"):
            query = f"SELECT t.{name} FROM t"
            assert SQL.accepts(query) == parses(query) or name.upper() in ("RAISE", "WITH"), query


def test_its_names_can_be_bound():
    grammar = gbnf.Grammar.from_file("sql", rules={"name": re.compile("users|age|max")})
    assert grammar.accepts("SELECT max(CAST(age AS REAL)) FROM users")
    assert not grammar.accepts("SELECT years FROM users")
    assert stock.accepts(grammar.to_gbnf(), "SELECT age FROM users")


@pytest.mark.shared
def test_the_gold_queries_of_spider():
    assert [row["sql"] for row in rows_of("spider.jsonl.gz") if not SQL.accepts(row["sql"])] == []


@pytest.mark.model
@pytest.mark.parametrize("engine", ["numpy", "llama.cpp"])
def test_a_model_can_finish_an_expression(model, engine):
    start = "SELECT ROUND(SUM(qty * price"
    query = model.generate("Total sales?", output=SQL, prefill=start, max_tokens=30, engine=engine).text
    assert query.startswith(start) and parses(query)
