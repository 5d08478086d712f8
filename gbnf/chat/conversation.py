"""Rewrites earlier thoughts, calls and results where a template could not show them as they are."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

from gbnf.chat.formats.description import ReplyFormat
from gbnf.chat.formats.history import write_calls
from gbnf.chat.messages import Markup, Picture, Turn
from gbnf.chat.tool_wording import describe_result
from gbnf.decoding.reasoning_budget import Thinking


def fitted(turns: list[Turn], reply: ReplyFormat, after_results: list[str]) -> list[Turn]:
    """Results that become a user's message end with the lines `after_results`."""
    if reply.thinking:
        turns = [_thought_apart(turn, reply.thinking) for turn in turns]
    if not reply.shows_calls:
        turns = [_calls_as_text(turn, reply) if turn.calls else turn for turn in turns]
    elif not reply.shows_parallel_calls:
        turns = _one_call_each(turns)
    return turns if reply.shows_results else _results_as_user(turns, after_results)


def _thought_apart(turn: Turn, thinking: Thinking) -> Turn:
    """Some programs keep a thought in the reply's text, where its markup would be taken for text."""
    if turn.role != "assistant" or not turn.parts or not isinstance(text := turn.parts[0], str):
        return turn
    thought, ended, answer = text.partition(thinking.end)
    if turn.reasoning or not ended:
        return turn
    reasoning = thought.strip().removeprefix(thinking.start).strip()
    return replace(turn, parts=(answer.lstrip(), *turn.parts[1:]), reasoning=reasoning)


def _calls_as_text(turn: Turn, reply: ReplyFormat) -> Turn:
    said = [*filter(None, turn.parts)]
    calls = write_calls(reply.calls, ((call.name, call.arguments) for call in turn.calls))
    return replace(turn, parts=(*said, *[Markup("\n")] * bool(said), *calls), calls=())


def _results_as_user(turns: list[Turn], after_results: list[str]) -> list[Turn]:
    plain: list[Turn] = []
    for are_results, run in groupby(turns, lambda turn: turn.role == "tool"):
        if are_results:
            plain.append(
                Turn("user", (*(part for turn in run for part in _result_parts(turn)), *after_results))
            )
        else:
            plain += run
    return plain


def _result_parts(turn: Turn) -> list[str | Picture]:
    text = "\n".join(part for part in turn.parts if isinstance(part, str))
    return [describe_result(turn.name, text), *(part for part in turn.parts if isinstance(part, Picture))]


def _one_call_each(turns: list[Turn]) -> list[Turn]:
    asked = {call.call_id for turn in turns for call in turn.calls}
    results = {
        turn.call_id: turn for turn in reversed(turns) if turn.role == "tool" and turn.call_id in asked
    }
    split = []
    for turn in turns:
        for index, call in enumerate(turn.calls):
            split.append(Turn("assistant", calls=(call,)) if index else replace(turn, calls=(call,)))
            split += [results[call.call_id]] if call.call_id in results else []
        if not turn.calls and results.get(turn.call_id) is not turn:
            split.append(turn)
    return split
