import csv
import io
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbnf.jobs.errors import JobError
from gbnf.jobs.prompts import Prompter
from gbnf.jobs.readers.header import HeaderHints
from gbnf.jobs.readers.rows import Rows
from gbnf.jobs.survey import survey

CLEAN = 'id,name,note\n1,Zoë,"one, two"\n2,Bob,"first\nsecond ""quoted"""\n'
PROMPTS = [("1", "Zoë: one, two"), ("2", 'Bob: first\nsecond "quoted"')]


@pytest.fixture
def read(tmp_path):
    def read(
        content,
        name="in.csv",
        template="{name}: {note}",
        prompter=None,
        has_header=None,
        skipped=(),
        **options,
    ):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        prompter = prompter or Prompter(template)
        rows = Rows(path, hints=HeaderHints(prompter.expected_headers(), has_header, skipped), **options)
        try:
            prompter = survey(rows, prompter).prompter
        except JobError as error:
            if "no row of" not in str(error):
                raise
            prompter = replace(prompter, prompt_columns=["prompt", "messages", "text"])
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
    with pytest.raises(JobError, match=r"line 2: .*0xEB.*--encoding cp1252"):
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
        (None, "two"),
        (None, messages),
    ]
    problems = {task.line: task.problem for task in tasks if task.problem}
    assert list(problems) == [4, 5, 7, 8, 9]
    assert "not valid JSON" in problems[4]
    assert "no column 'prompt'" in problems[7]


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
    with pytest.raises(JobError, match=r"(?s)'What is 2 . 2.' on line 1 may or may not.*--no-header"):
        read(content, template=None)
    assert prompts(read(content, template="{What is 2 + 2?}")) == [(2, "Name a colour")]
    assert prompts(read(content, template=None, has_header=True)) == [(2, "Name a colour")]
    assert prompts(read(content, template=None, has_header=False)) == [
        (1, "What is 2 + 2?"),
        (2, "Name a colour"),
    ]


def test_text_may_start_as_a_parquet_file_does(read):
    assert prompts(read("PAR1 is a protein\n", "in.txt", template=None)) == [(1, "PAR1 is a protein")]


REVIEWS = ["Fine", '"Meh', "Slow, but good", "Cheap", 'the screen is 7"']


def table(delimiter, header, rows):
    return "".join(f"{delimiter.join(cells)}\n" for cells in [header, *rows])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.tsv", table("\t", ["id", "review"], [(f"r{n}", text) for n, text in enumerate(REVIEWS)])),
        ("in.tsv", table("\t", ["review", "who"], [(text, "Ann") for text in REVIEWS])),
        ("in.tsv", table("\t", ["review"], [(text,) for text in REVIEWS])),
        ("in.txt", table("\t", ["who", "review", "where"], [("Ann", text, "") for text in REVIEWS])),
        ("in.csv", table(";", ["id", "review"], [(str(n + 8), text) for n, text in enumerate(REVIEWS)])),
    ],
)
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(read, name, content):
    with pytest.raises(JobError, match=r"line 3: a quote opens here and closes on line 6.*--quoting none"):
        read(content, name, "{review}")
    assert [task.prompt for task in read(content, name, "{review}", quoting="none")] == REVIEWS
    assert len(read(content, name, "{review}", quoting="csv")) == 2


def test_two_stray_quotes_do_not_join_the_cells_of_a_row(read):
    with pytest.raises(JobError, match="line 2: a quote opens"):
        read('name\tnote\tsize\na\t"Meh\t7"\n', "in.tsv")


@pytest.mark.parametrize("cell", ['"Great" product', '"Meh', '"a" and "b"', 'a 7" screen', '"'])
def test_in_a_tsv_a_quote_that_encloses_no_cell_is_text(read, cell):
    tasks = read(f"name\tnote\na\t{cell}\nb\tfine\n", "in.tsv")
    assert [task.prompt for task in tasks] == [f"a: {cell}", "b: fine"]


def test_a_cell_of_several_lines_may_have_a_comma_on_each(read):
    assert prompts(read('id,text\n1,"Good.\nSlow, though"\n', template=None)) == [
        ("1", "Good.\nSlow, though")
    ]


@pytest.mark.parametrize("template", [None, "{review}"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "title",
    ["Survey export,", "Survey export", "Survey,\nMay 2024,\n,", ",Survey", "Messages,", "Review,", "Text"],
)
def test_a_title_is_not_the_header(read, title, delimiter, template):
    content = f"{title}\nid,review\n1,Good\n2,text\n3,Bad\n".replace(",", delimiter)
    assert prompts(read(content, template=template)) == [("1", "Good"), ("2", "text"), ("3", "Bad")]


@pytest.mark.parametrize("title", ["Survey export;", "Survey export"])
def test_under_a_title_two_columns_need_a_template(read, title):
    content = f"{title}\nname;review\nAnn;Good\nBob;Bad\n"
    with pytest.raises(JobError, match=r"(?s)'name', 'review'.*--template.*'Survey export' was taken for a"):
        read(content, template=None)
    assert prompts(read(content, template="{review}")) == [(3, "Good"), (4, "Bad")]


@pytest.mark.parametrize(
    "content",
    [",review\n0,Good\n1,Bad\n2,Fair\n", "text,\nGood,\nBad,see me\nFair,\n", "text\nGood\nBad\nFair"],
)
def test_a_header_of_one_name_is_not_a_title(read, content):
    assert prompts(read(content, template=None)) == [(2, "Good"), (3, "Bad"), (4, "Fair")]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"messages": []}, "'messages' is an empty list"),
        ({"messages": "[]"}, "'messages' is an empty list"),
        ({"messages": None}, "empty"),
        ({"prompt": []}, "empty"),
        ({"Messages": [{"content": "Hi"}]}, "message 1 in the column 'messages' has no role"),
        ({"messages": [{"role": "user", "content": "Hi"}, "there"]}, "message 2 .* no role"),
        ({"messages": [{"from": "human", "value": "Hi"}]}, "message 1 .* no role"),
        ({"prompt": [{"role": "user", "content": "Hi"}, {"content": "Yes?"}]}, "message 2 .* no role"),
        ({"messages": {"role": "user", "content": "Hi"}}, "must be a list"),
        ({"messages": "[{'role': 'user', 'content': 'Hi'}]"}, "not valid JSON"),
    ],
)
def test_broken_messages_are_not_sent_as_text(read, row, words):
    assert re.search(words, read(json.dumps(row), "in.jsonl", None)[0].problem)


def test_in_a_table_messages_are_json_or_else_plain_text(read):
    content = 'messages\n"[{""role"": ""user"", ""content"": ""Hi""}]"\n[urgent] Call me\n'
    assert prompts(read(content, template=None)) == [
        (2, [{"role": "user", "content": "Hi"}]),
        (3, "[urgent] Call me"),
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-8-sig"])
@pytest.mark.parametrize("named", [False, True])
def test_unicode_needs_no_name_and_its_mark_outweighs_one(read, encoding, named):
    name = "utf-16" if encoding.endswith("e") else "cp1252"
    assert prompts(read(CLEAN.encode(encoding), encoding=name if named else None)) == PROMPTS


def test_unmarked_utf_16_that_starts_beyond_latin_1_is_not_misread(read):
    content = "Привет, мир\nПока\n".encode("utf-16-le")
    with pytest.raises(JobError, match="--encoding utf-16-le"):
        read(content, "in.txt", None)
    assert prompts(read(content, "in.txt", None, encoding="utf-16-le")) == [(1, "Привет, мир"), (2, "Пока")]


@pytest.mark.parametrize("end", [b"\x3d\xd8b\0", b"b"], ids=["half an emoji", "half a character"])
def test_broken_utf_16_costs_one_row(read, end):
    first, second = read("id,name,note\n1,Zoë,one\n2,Bob,".encode("utf-16") + end)
    assert first.prompt == "Zoë: one"
    assert "is not valid text" in second.problem


def test_utf_8_that_is_named_utf_16_stops_the_job(read):
    with pytest.raises(JobError, match=r"in.csv cannot be read as text .*BOM.*--encoding"):
        read(CLEAN.encode(), encoding="utf-16")


def test_cells_may_be_padded_with_nul(read):
    assert prompts(read('{"text": "a\0\0"}\n{"text": "b\0\0"}\n', "in.jsonl", None))[1] == (2, "b\0\0")


def test_a_row_that_says_text_is_not_the_header(read):
    assert [task.prompt for task in read("kind\nimage\ntext\nvideo\n", template=None, has_header=True)] == [
        "image",
        "text",
        "video",
    ]
    with pytest.raises(JobError, match="the columns are 'name', 'kind'"):
        read("name,kind\nAnn,image\nBob,text\nCy,video\n", template=None)


def test_a_template_finds_its_header_under_any_lines(read):
    assert prompts(read("ID,4711\nBy,Ann\nname,note\na,b\n")) == [(4, "a: b")]


@pytest.mark.parametrize("template", [None, "{text}"])
@pytest.mark.parametrize(
    "content",
    [
        "channel,message\ntext,Call me\nemail,Where is it\n",
        "channel,message\ntext,Call me, please\nemail,Where is it\n",
        "channel,message,\ntext,Call me,x\nemail,Where is it,y\n",
        "Acme Ltd\ntext\nGlobex\n",
        "Text,\nname,review\nAnn,Good\nBob,Bad\n",
    ],
)
def test_where_either_of_two_rows_may_be_the_header_a_flag_decides(read, content, template):
    with pytest.raises(JobError, match=r"Add --header .* or --skip-rows 1 if it is on line 2"):
        read(content, template=template)


def test_rows_can_be_skipped_above_and_below_the_header(read):
    content = 'By,Ann\nname,text\nunit,"in\nwords"\na,one\nb,two\nTotal,2\n'
    skipped = [range(1, 2), range(3, 4), range(7, 8)]
    assert prompts(read(content, template=None, skipped=skipped)) == [(5, "one"), (6, "two")]
    assert prompts(read("a\nb\n", "in.txt", None, skipped=[range(1, 2)])) == [(2, "b")]


def test_without_a_header_the_columns_are_numbered(read):
    assert prompts(read("id;a\n1;2\n", template="{2}: {1}", has_header=False)) == [(1, "a: id"), (2, "2: 1")]


def test_the_further_headers_of_a_qualtrics_export_are_no_rows(read):
    content = 'Q1\n"What could\nwe do?"\n"{""ImportId"":""QID1""}"\nOpen earlier\n'
    assert prompts(read(content, template="{Q1}")) == [(5, "Open earlier")]


@pytest.mark.parametrize(
    "rows",
    [
        [{"text": "a", "url": "x"}, {"url": "y"}, {"text": "b"}],
        [{"prompt": "a", "text": "x"}, {"text": "y"}, {"prompt": "b"}],
        [{"review": "a"}, {"fault": "y"}, {"review": "b"}],
    ],
)
def test_a_row_that_lacks_the_prompts_key_uses_no_other(read, rows):
    tasks = read("\n".join(map(json.dumps, rows)), "in.jsonl", None)
    assert [task.prompt for task in tasks] == ["a", "", "b"]
    assert "there is no column" in tasks[1].problem


def test_a_row_without_an_id_does_not_get_anothers(read):
    assert prompts(read("id,text\n3,a\n,b\n", template=None)) == [("3", "a"), (None, "b")]
    assert prompts(read('{"id": 2, "text": "a"}\n"b"', "in.jsonl", None)) == [(2, "a"), (None, "b")]


def test_openai_batch_requests_are_refused_by_name(read):
    request = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": {"messages": []}}
    with pytest.raises(JobError, match=r"OpenAI batch requests.*jq"):
        read(json.dumps(request), "in.jsonl", None)


def test_a_huge_prompt_is_a_bad_row_but_a_huge_image_is_not(read):
    huge = "x" * (1 << 23) + "x"
    parts = [{"type": "text", "text": huge}, {"type": "image_url", "image_url": {"url": huge}}]
    rows = [{"messages": [{"role": "user", "content": [part]}]} for part in parts]
    text, image = read("\n".join(map(json.dumps, rows)), "in.jsonl", None)
    assert ("8,388,609 characters" in text.problem, image.problem) == (True, None)
