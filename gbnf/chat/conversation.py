"""Adds our instructions to a conversation, and rewrites what a template could not show as it is."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from gbnf.chat.formats.description import ReplyFormat, Thinking
from gbnf.chat.formats.history import write_calls
from gbnf.chat.instructions import BESIDE_TOOLS, describe_choices_about_images
from gbnf.chat.messages import Markup, Part, Turn, pictures_in
from gbnf.chat.outputs import Output
from gbnf.chat.tool_schemas import describe_tools
from gbnf.chat.tools import Toolbox

_NO_RESULT = ("No result has come.",)


def briefed(
    turns: list[Turn], output: Output | None, toolbox: Toolbox, family: ReplyFormat, room: int
) -> tuple[list[Turn], list[Part]]:
    """Returns the turns as the template can show them, and the instructions for the system message.

    A list of labels may take `room` characters.
    """
    tools = toolbox.offered
    instructions: list[Part] = []
    if output and output.shape:
        if output.choices and turns[-1].role == "user" and pictures_in(turns):
            words = describe_choices_about_images(output.shape.compiled, room)
            turns = [*turns[:-1], replace(turns[-1], parts=(*turns[-1].parts, words))]
        else:
            instructions += [BESIDE_TOOLS] if tools and not family.is_generic else []
            instructions.append(output.description(room))
    if tools and not family.lists_tools:
        # Last, or a small model never makes a call.
        instructions += describe_tools(tools, family.calls, room)
    # Without this, a small model answers a tool's result by making the same call again.
    form = "JSON" if output and output.shape and not output.choices else "words"
    after_results = [] if toolbox.required else [f"Now answer in {form}, unless you need more."]
    turns = [turn for turn in turns if not _is_empty_reply(turn)] or turns
    turns = _results_after_calls(turns, one_call_each=family.shows_calls and not family.shows_parallel_calls)
    if not family.shows_calls:
        turns = [_calls_as_text(turn, family) if turn.calls else turn for turn in turns]
    return turns if family.shows_results else _results_as_user(turns, after_results), instructions


def _is_empty_reply(turn: Turn) -> bool:
    """An empty reply, such as a cancelled one, is refused by some templates and imitated by models."""
    return turn.role == "assistant" and not (turn.calls or turn.text.strip() or pictures_in([turn]))


def thought_apart(turn: Turn, thinking: Thinking | None) -> Turn:
    """Moves a thought that a client has left in a reply's text to the turn's `reasoning`."""
    if not (thinking and turn.role == "assistant" and turn.parts and isinstance(text := turn.parts[0], str)):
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
        alike = list(run)
        plain += [_as_user(alike, after_results)] if are_results else alike
    return plain


def _as_user(results: Iterable[Turn], last_lines: Iterable[str] = ()) -> Turn:
    parts: list[Part] = []
    for turn in results:
        parts += [f"{turn.name or 'The function'} returned: {turn.text}", *pictures_in([turn])]
    return Turn("user", (*parts, *last_lines))


def _results_after_calls(turns: list[Turn], *, one_call_each: bool) -> list[Turn]:
    """Gives each call one result, right after it and in the calls' order, as many templates show no ids.

    A result that comes once the assistant has spoken again stays in its place, as the user's message.
    """
    ordered: list[Turn] = []
    places: dict[str, int] = {}
    for turn in turns:
        if turn.role == "tool" and (place := places.get(turn.call_id)):
            earlier = () if ordered[place].parts is _NO_RESULT else ordered[place].parts
            ordered[place] = replace(turn, parts=(*earlier, *turn.parts))
        elif turn.role == "tool" and turn.call_id:
            ordered.append(_as_user([turn]))
        else:
            ordered.append(replace(turn, calls=turn.calls[:1]) if one_call_each else turn)
        places = {} if turn.role == "assistant" else places
        for index, call in enumerate(turn.calls):
            ordered += [Turn("assistant", calls=(call,))] if index and one_call_each else []
            places[call.call_id] = len(ordered)
            ordered.append(Turn("tool", _NO_RESULT, call_id=call.call_id, name=call.name))
    return ordered
