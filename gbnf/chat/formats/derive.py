"""Derives the format of a model's replies from its chat template, by comparing samples that it lays out."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from string import ascii_letters

from gbnf.chat.formats import families
from gbnf.chat.formats.derive_calls import Underivable, derive_calls
from gbnf.chat.formats.description import GENERIC, AnswerFormat, ReplyFormat, Thinking
from gbnf.chat.formats.deviations import widened
from gbnf.chat.formats.markup import TAG, common_start, leading_space, words
from gbnf.chat.formats.samples import ANSWER, OTHER_TOOL, PURPOSE, THOUGHT, TOOL, Samples
from gbnf.chat.template import ChatTemplate

_CLOSING_TAG = re.compile(r"([<\[])/([^<>\[\]\s]+[>\]])")
_ABOUT_THOUGHTS = re.compile("think|thought|reason", re.IGNORECASE)


@lru_cache(maxsize=16)
def format_of(template: ChatTemplate) -> ReplyFormat:
    samples = Samples(template)
    found = _with_calls(_thought_and_answer(samples, template.source), samples, template.source)
    return widened(families.completed(found, template.source))


def _with_calls(found: ReplyFormat, samples: Samples, source: str) -> ReplyFormat:
    """Calls are as the template lays them out, or else as its prompt describes them, or else generic."""
    prompt = samples.prompt()
    lists_tools, shows_results = PURPOSE in prompt, samples.shows_result()
    own = replace(found, lists_tools=lists_tools, shows_results=shows_results)
    with suppress(Underivable):
        calls, both = derive_calls(samples, found), samples.reply(calls=[{}, {}])
        is_parallel = TOOL in both and OTHER_TOOL in both
        return replace(own, calls=calls, shows_calls=shows_results, shows_parallel_calls=is_parallel)
    if lists_tools and (described := families.described_calls(prompt)):
        return replace(own, calls=described)
    calls = families.COMMON_CALLS if "<tool_call>" in source else GENERIC
    knows_tools = lists_tools or calls != GENERIC or TOOL in samples.reply(calls=[{}])
    return replace(found, calls=calls, is_generic=True, is_fallback=knows_tools)


def _thought_and_answer(samples: Samples, source: str) -> ReplyFormat:
    asked = samples.before_reply(thinking=True)
    before_answer, _, after_answer = samples.reply(ANSWER).partition(ANSWER)
    thoughtful = samples.reply(ANSWER, thought=THOUGHT)
    if THOUGHT not in thoughtful:
        thoughtful = samples.reply(calls=[{}], thought=THOUGHT)
    before_thought, has_thought, after_thought = thoughtful.partition(THOUGHT)
    turn_start = common_start(asked, before_answer, *[before_thought] * bool(has_thought))
    answer_start = before_answer[len(turn_start) :]

    if has_thought:
        gap, has_answer, _ = after_thought.partition(ANSWER)
        if not has_answer:
            gap = gap[: tag.end()] if (tag := TAG.search(gap)) else ""
        # Without a thought, many templates write an empty one, or only its end.
        skipped = bool(gap.strip()) and answer_start.strip().endswith(gap.strip())
        end = gap if skipped else gap.removesuffix(answer_start)
        starts = [
            before_thought[len(turn_start) :],
            asked[len(turn_start) :],
            *words(before_thought.rstrip())[-1:],
        ]
        start = next((start for start in starts if start.strip() not in ("", end.strip())), "")
        thinking = Thinking(
            start.strip(),
            end.strip(),
            lead=leading_space(start),
            gap=end[len(end.rstrip()) :],
            skippable=answer_start.strip() == end.strip() and start.strip() not in turn_start,
            is_message=bool(answer_start.strip()) and not skipped and turn_start.endswith(end.strip()),
        )
        thinks = thinking if thinking.start.strip(ascii_letters) and thinking.end else None
    else:
        thinks = _mentioned_thinking(source, asked + samples.before_reply(thinking=False))

    if thinks and thinks.end in answer_start:
        answer_start = answer_start.rpartition(thinks.end)[2]
    if not answer_start.strip():
        return ReplyFormat(GENERIC, thinking=thinks, turn_start=turn_start)
    # An answer that comes before calls may have a start of its own.
    mixed, has_answer, _ = samples.reply(ANSWER, [{}]).partition(ANSWER)
    is_own = has_answer and not mixed.endswith((answer_start, *([thinks.start] if thinks else [])))
    answer = AnswerFormat((answer_start,), after_answer.strip(), (mixed[len(turn_start) :],) * bool(is_own))
    return ReplyFormat(GENERIC, answer, thinks, turn_start)


def _mentioned_thinking(source: str, prompt_ends: str) -> Thinking | None:
    """For a template that shows no earlier thoughts: the pair of tags that it opens a turn with, or names."""
    for closing in _CLOSING_TAG.finditer(source):
        opening = closing[1] + closing[2]
        in_turn = prompt_ends.rstrip().endswith((opening, closing[0])) and opening in prompt_ends
        if in_turn or _ABOUT_THOUGHTS.search(opening):
            return Thinking(opening, closing[0])
    # A template may only open the thought, and leave its end to the model.
    opening = re.search(r"<([^<>/\s]+>)\s*$", prompt_ends)
    if opening and _ABOUT_THOUGHTS.search(opening[1]):
        return Thinking(f"<{opening[1]}", f"</{opening[1]}")
    return None
