import json
from html.parser import HTMLParser

import gbnf
from gbnf.support.result_html import result_page
from tests.support.chats import saying


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.marked = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.tags[-1:] == ["mark"]:
            self.marked.append(data)


def test_overlapping_spans_are_marked_and_text_stays_text():
    source = "<script>x</script> New York City " + "filler " * 500
    reply = json.dumps({"<img>": "New York", "b": "York City", "c": "<script>"})
    result = saying("plain", reply).generate(
        "Go", source=source, output=dict[str, gbnf.Quote], confidence=True
    )
    page = Page(result._repr_html_())
    assert page.marked[:4] == ["<script>", "New ", "York", " City"]
    assert not {"script", "img"} & set(page.tags)
    assert (page.tags.count("meter"), page.tags.count("details")) == (3, 1)
    assert result._repr_html_() in result_page(json.loads(json.dumps(result.to_dict())))


def test_free_text_and_probabilities_are_shown():
    assert "a &lt; b" in saying("plain", "a < b").generate("Go")._repr_html_()
    assert (
        "Probabilities"
        in saying("plain", "true").generate("Go", output=bool, probabilities=True)._repr_html_()
    )
