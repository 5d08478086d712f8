from gbnf.debug.trace import Decision, Trace
from gbnf.results import TraceChoice, TraceStep


def test_a_trace_page_shows_every_text_as_text():
    text = "<i>\x1b\n"
    wanted = TraceChoice(token=1, text=text, probability=0.9, allowed=False)
    step = TraceStep(token=2, text=text, probability=0.1, removed_mass=0.9, forced=True, top=(wanted,))
    page = Trace(text, text, text, text, "stop", [step], [""], [Decision(text, text, "refused")]).as_page()
    assert "<i>" not in page and "\x1b" not in page
    assert "</span>&lt;i&gt;\\x1B↵\n</span></div>" in page
    assert "1 tokens, 1 forced" in page and "Values that did not fit" in page and "It got" in page
