"""Works out from a prompt's last words what is left of the reply's markup, and whether a thought may come."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from gbnf.chat.formats.description import PLAIN_ANSWER, ReplyFormat
from gbnf.chat.formats.layout import Layout
from gbnf.chat.outputs import Output
from gbnf.chat.tokens import MarkupTokens
from gbnf.decoding.reasoning_budget import Thinking
from gbnf.grammar import grammar_of
from gbnf.options import Options

# Some models think in these though their templates do not say so, and a raw prompt may open them.
USUAL_THINKING = (Thinking("<think>", "</think>"), Thinking("[THINK]", "[/THINK]"))
_LAST_WORDS = "\n\nI have thought enough, and will give my final answer now.\n"


def layout_after(
    ending: str, layout: Layout, reply: ReplyFormat, options: Options, tokens: MarkupTokens
) -> Layout:
    """The layout in the family's format, for a prompt that ends with this text."""
    layout = replace(layout, calls=reply.calls, answer=reply.answer)
    if reply.answer.starts[0] and ending.endswith(reply.answer.starts[0]):
        return layout.inside_answer()
    thinking = _thinking(ending.rstrip(), layout, reply, options, tokens)
    is_in_turn = ending.endswith(reply.turn_start) or (thinking and thinking.opened)
    answer = reply.answer if is_in_turn or not options["raw"] else PLAIN_ANSWER
    # A raw prompt is continued to the letter, unless the answer is a choice.
    lenient = not options["raw"] or (layout.output is not None and layout.output.choices is not None)
    spaced = lenient and not ending[-1:].isspace() and not answer.starts[0]
    return replace(layout, answer=answer, thinking=thinking, spaced=spaced)


def _thinking(
    ending: str, layout: Layout, reply: ReplyFormat, options: Options, tokens: MarkupTokens
) -> Thinking | None:
    budget, max_tokens = options["reasoning_budget"], options["max_tokens"]
    for marks in [reply.thinking] if reply.thinking else USUAL_THINKING:
        if _has_closed(ending, marks):
            return None
        opened = ending.endswith(marks.start)
        is_known = budget is not None or tokens.tokenizer.token_spelled(marks.end) is not None
        # Where the answer is free, a thought is only read: nothing pushes the model into it.
        may_think = opened or reply.thinking or (layout.free and is_known)
        if may_think and not _handles_thoughts(layout.output, marks):
            # The last words must leave the answer at least as many tokens as they take.
            fit = budget and (not max_tokens or max_tokens - budget >= 2 * len(tokens.encode(_LAST_WORDS)))
            return replace(marks, opened=opened, last_words=_LAST_WORDS if fit else "")
    return None


def _has_closed(ending: str, marks: Thinking) -> bool:
    """Where a thought is a message of its own, its end looks like that of the user's message."""
    is_empty = ending.removesuffix(marks.end).rstrip().endswith(marks.start)
    return ending.endswith(marks.end) and (is_empty or not marks.is_message)


@lru_cache(maxsize=32)
def _handles_thoughts(output: Output | None, marks: Thinking) -> bool:
    """Whether the caller's own grammar says where the thought ends."""
    return (
        output is not None and output.shape is None and marks.end in grammar_of(output.constraint).to_gbnf()
    )
