import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbnf.jobs.errors import JobError
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.rows import Rows

CLEAN = 'id,name,note\n1,Zoë,"one, two"\n2,Bob,"first\nsecond ""quoted"""\n'
PROMPTS = [("1", "Zoë: one, two"), ("2", 'Bob: first\nsecond "quoted"')]


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.csv", template="{name}: {note}", prompter=None, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        prompter = prompter or Prompter(template)
        rows = Rows(path, expected=prompter.expected_headers(), **options)
        if rows.header:
            prompter.check_header(rows.header, name)
        return [prompter.task(row) for row in rows]

    return read


def prompts(tasks):
    return [(task.id, task.problem or task.prompt) for task in tasks]


def delimited(delimiter):
    return CLEAN.replace(",", delimiter).replace(f"one{delimiter}", "one,")


SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "semicolons": delimited(";").replace('"one, two"', "one, two"),
    "tabs": delimited("\t"),
    "pipes": delimited("|"),
    "sep line": "sep=;\n" + delimited(";"),
    "blank rows": "\n" + CLEAN.replace("\n2", "\n\n,,\n  \n2") + ",,\n\n",
    "title": "Export of May\n,,\n" + CLEAN,
    "header spelling": CLEAN.replace("id,name,note", "ID, Name ,NOTE"),
    "padding": CLEAN.replace(',"one, two"', ' , "one, two" '),
    "empty columns": 'id,name,note,,\n1,Zoë,"one, two",,\n2,Bob,"first\nsecond ""quoted""",,\n',
    "joined files": CLEAN.replace("\n2", "\n\ufeffid,name,note\n2"),
    "no last line break": CLEAN.rstrip(),
    "ctrl-z": CLEAN + "\x1a",
}


@pytest.mark.parametrize("way", SAVED)
def test_csv_as_people_save_it(read, way):
    assert prompts(read(SAVED[way])) == PROMPTS


def test_a_windows_encoding_is_named_and_not_guessed(read):
    with pytest.raises(JobError, match=r"line 2: .*0xEB.*--encoding cp1252.*'ë'"):
        read(CLEAN.encode("cp1252"))
    assert prompts(read(CLEAN.encode("cp1252"), encoding="windows-1252")) == PROMPTS


def test_a_stray_byte_costs_one_row(read):
    first, second = read(CLEAN.encode().replace(b"Bob", b"B\xffb"))
    assert first.problem is None
    assert (second.line, "0xFF" in second.problem) == (3, True)


def test_bad_csv_rows_keep_their_lines_and_spare_their_neighbours(read):
    tasks = read('name,note\na,"open\nb,fine\nc,one,two\nd\n,\ne,"two\nlines"\nf,5" nail\n')
    assert [task.line for task in tasks] == [2, 3, 4, 5, 7, 9]
    assert "quote is not closed" in tasks[0].problem
    assert "3 cells" in tasks[2].problem
    assert "no column 'note'" in tasks[3].problem
    assert [task.prompt for task in tasks if not task.problem] == ["b: fine", "e: two\nlines", 'f: 5" nail']


def test_a_cell_may_be_long(read):
    assert len(read("name,note\na," + "x" * 300_000)[0].prompt) == 300_003


CELLS = st.text(st.sampled_from('ab,;"\t|\n é'), min_size=1, max_size=8).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_is_read_back(read, records, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("name", "note"), *records])
    assert [task.prompt for task in read(file.getvalue())] == [f"{name}: {note}" for name, note in records]


@given(
    st.binary(max_size=40) | st.text('a,;"\n\r\0{}[]:', max_size=40),
    st.sampled_from(["a.csv", "a.jsonl", "a"]),
)
def test_any_file_gives_rows_or_a_job_error(read, content, name):
    try:
        assert all(task.problem or task.prompt for task in read(content, name, None))
    except JobError as error:
        assert name in str(error)


def test_json_lines(read):
    messages = [{"role": "user", "content": "Hi"}]
    lines = ['{"id": "a", "text": "one"}', "", '"two"', "{broken", "[1]", json.dumps({"messages": messages})]
    lines += ['{"a": 1, "b": 2}', '{"prompt": ""}', "[" * 100_000]
    tasks = read("\ufeff" + "\r\n".join(lines), "in.jsonl", None)
    assert [(task.id, task.prompt) for task in tasks if not task.problem] == [
        ("a", "one"),
        (3, "two"),
        (6, messages),
    ]
    problems = {task.line: task.problem for task in tasks if task.problem}
    assert list(problems) == [4, 5, 7, 8, 9]
    assert "not valid JSON" in problems[4]
    assert "--template" in problems[7]


def test_one_prompt_a_line(read):
    assert prompts(read("one, two\n\nthree\u2028four\r\n", "in.txt", "Say {text}")) == [
        (1, "Say one, two"),
        (3, "Say three\u2028four"),
    ]


def test_templates(read):
    row = json.dumps({"first name": "Ann {x}", "user": {"age": 7}, "tags": ["é"], "none": None})
    template = '{first name} {user.age} {tags}{none} {{kept}} {"a": {"b": 1}} {}'
    assert read(row, "in.jsonl", template)[0].prompt == 'Ann {x} 7 ["é"] {kept} {"a": {"b": 1}} {}'
    with pytest.raises(JobError, match="names no column"):
        Prompter("Summarize this")


def test_images_come_from_a_column_beside_the_input(read, tmp_path):
    prompter = Prompter("What is this?", image_columns=["photo"], folder=tmp_path)
    tasks = read(
        '{"photo": ["a.png", "data:,x"]}\n{"photo": 3}\n{"photo": ""}', "in.jsonl", prompter=prompter
    )
    assert tasks[0].images == (str(tmp_path / "a.png"), "data:,x")
    assert all(task.problem for task in tasks[1:])


@pytest.mark.parametrize(
    ("content", "name", "options", "words"),
    [
        (CLEAN, "in.csv", {"template": "{nme}"}, "did you mean 'name'"),
        (CLEAN, "in.csv", {"template": None}, "--template"),
        (CLEAN, "in.csv", {"encoding": "klingon"}, "not the name of a text encoding"),
        (CLEAN, "in.csv", {"encoding": "base64"}, "not the name of a text encoding"),
        (CLEAN, "in.csv", {"delimiter": "::"}, "one character"),
        ("name,note,note\n1,2,3", "in.csv", {}, "more than one column 'note'"),
        ("", "in.csv", {}, "no rows"),
        (b"PK\x03\x04....", "in.xlsx", {}, "save it as CSV"),
        ('[\n{"text": "a"}\n]', "in.json", {}, "one JSON document"),
    ],
)
def test_what_would_fail_every_row_stops_the_job(read, content, name, options, words):
    with pytest.raises(JobError, match=words):
        read(content, name, **options)


@pytest.mark.parametrize("name", ["-", "export.dat", "unicode text.txt"])
def test_a_table_is_known_by_the_columns_that_the_template_names(read, name):
    assert prompts(read(delimited("\t").encode("utf-16"), name)) == PROMPTS
    assert prompts(read('{"name": "A", "note": "b"}\n', name)) == [(1, "A: b")]
    assert prompts(read("text,note\n", name, template="{text}")) == [(1, "text,note")]


@pytest.mark.parametrize("name", ["in.jsonl", "-"])
@pytest.mark.parametrize("broken", ["{", "[broken", "{bad"])
def test_a_broken_first_row_is_only_a_bad_row(read, broken, name):
    first, second = read(broken + '\n{ "prompt": "A"}\n', name, template=None)
    assert "not valid JSON" in first.problem
    assert second.prompt == "A"


def test_a_prompt_is_not_lost_as_the_header_of_one_column(read):
    content = "What is 2 + 2?\nName a colour\n"
    with pytest.raises(JobError, match="would be taken for a header"):
        read(content, template=None)
    assert prompts(read(content, template="{What is 2 + 2?}")) == [(2, "Name a colour")]
    assert prompts(read("customer review\nFine\n", template=None)) == [(2, "Fine")]


def test_text_may_start_as_a_parquet_file_does(read):
    assert prompts(read("PAR1 is a protein\n", "in.txt", template=None)) == [(1, "PAR1 is a protein")]
