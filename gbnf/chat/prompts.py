"""Lays out a conversation, its instructions and its images as the model's input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from gbnf.chat.formats.calls import CallFormat
from gbnf.chat.messages import Picture, Turn, pictures_in
from gbnf.chat.template import ChatTemplate, Message, PromptTokenizer, unused_characters
from gbnf.chat.tool_wording import describe_result
from gbnf.errors import ModelError

if TYPE_CHECKING:
    from gbnf.llama.tokenizer import Tokenizer
    from gbnf.llama.vision import ImageChunk, Projector


@dataclass(frozen=True)
class Prompt:
    """The model's input, and the text that it ends with."""

    items: tuple[int | ImageChunk, ...]
    ending: str


def raw_prompt(
    text: str, pictures: Sequence[Picture], tokenizer: Tokenizer, projector: Projector | None
) -> Prompt:
    """The caller has written the markup, so control tokens are read as such. Images come first."""
    tokens = tokenizer.tokenize(text, special=True)
    start = tokens[:1] if tokens[:1] == [tokenizer.bos] else []
    images = [item for picture in pictures for item in _image_items(picture, projector)]
    items = _with_start([*start, *images, *tokens[len(start) :]], tokenizer)
    if not items:
        raise ValueError("the prompt is empty, and this model has no start token to begin from")
    return Prompt(items, text)


def chat_prompt(
    turns: list[Turn],
    template: ChatTemplate,
    tokenizer: Tokenizer,
    projector: Projector | None,
    *,
    tools: Sequence[Message],
    thinking: bool,
) -> Prompt:
    spare = unused_characters(template.source + repr((tools, [_message(turn, "") for turn in turns])))
    guarded, slot = PromptTokenizer(tokenizer, next(spare)), next(spare)
    messages = [_message(turn, slot) for turn in turns]
    text = template.render(guarded.protect(messages), tools=guarded.protect(tools), thinking=thinking)
    pictures = pictures_in(turns)
    # A template writes "User: text" but "User:<image>".
    pieces = text.replace(f": {slot}", f":{slot}").split(slot)
    if len(pieces) != len(pictures) + 1:
        raise ModelError("the model's chat template does not show each message's images once")
    items: list[int | ImageChunk] = [*guarded.tokenize(pieces[0])]
    for picture, piece in zip(pictures, pieces[1:], strict=True):
        items += [*_image_items(picture, projector), *guarded.tokenize(piece)]
    if not items:
        raise ModelError("the model's chat template gave an empty prompt")
    return Prompt(_with_start(items, tokenizer), pieces[-1])


def _with_start(items: list[int | ImageChunk], tokenizer: Tokenizer) -> tuple[int | ImageChunk, ...]:
    start = tokenizer.bos
    wanted = tokenizer.adds_bos or not items
    return (start, *items) if start is not None and wanted and items[:1] != [start] else tuple(items)


def _image_items(picture: Picture, projector: Projector | None) -> tuple[int | ImageChunk, ...]:
    from gbnf.llama.images import read_image

    if projector is None:
        raise ModelError(
            f"{picture.where} is an image, but this model reads only text. Load a vision model such as "
            "HuggingFaceTB/SmolVLM-256M-Instruct, or pass its projector to gbnf.load as mmproj"
        )
    try:
        return projector.chunks(read_image(picture.source))
    except (ModelError, TypeError, ValueError) as error:
        error.args = (f"{picture.where}: {error}",)
        raise


def _message(turn: Turn, slot: str) -> Message:
    content = ""
    for index, part in enumerate(turn.parts):
        between_texts = index and isinstance(part, str) and isinstance(turn.parts[index - 1], str)
        content += "\n" * bool(between_texts) + (part if isinstance(part, str) else slot)
    message: dict[str, Any] = {"role": turn.role, "content": content}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": call.call_id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in turn.calls
        ]
    if turn.role == "tool":
        message |= {"tool_call_id": turn.call_id or "call00000", "name": turn.name}
    return message


def with_instructions(turns: list[Turn], instructions: str) -> list[Turn]:
    """Puts them in the system message, where many prompts can share their KV cache."""
    if not instructions:
        return turns
    if turns[0].role == "system":
        return [replace(turns[0], parts=(*turns[0].parts, instructions)), *turns[1:]]
    return [Turn("system", (instructions,)), *turns]


def with_calls_laid_out(turns: list[Turn], call_format: CallFormat, after_results: list[str]) -> list[Turn]:
    """Rewrites earlier calls and their results where the template could not show them.

    Results that become a user message end with the lines `after_results`.
    """
    if not call_format.native:
        return _calls_as_text(turns, call_format, after_results)
    return _one_call_each(turns) if call_format.one_per_message else turns


def _calls_as_text(turns: list[Turn], call_format: CallFormat, after_results: list[str]) -> list[Turn]:
    plain = []
    for are_results, run in groupby(turns, lambda turn: turn.role == "tool"):
        if are_results:
            results = [part for turn in run for part in _result_parts(turn)]
            plain.append(Turn("user", (*results, *after_results)))
            continue
        for turn in run:
            written = [call_format.write((call.name, call.arguments) for call in turn.calls)] * bool(
                turn.calls
            )
            plain.append(replace(turn, parts=(*filter(None, turn.parts), *written), calls=()))
    return plain


def _result_parts(turn: Turn) -> list[str | Picture]:
    text = "\n".join(part for part in turn.parts if isinstance(part, str))
    return [describe_result(turn.name, text), *(part for part in turn.parts if isinstance(part, Picture))]


def _one_call_each(turns: list[Turn]) -> list[Turn]:
    asked = {call.call_id for turn in turns for call in turn.calls}
    results = {turn.call_id: turn for turn in turns if turn.role == "tool" and turn.call_id in asked}
    split = []
    for turn in turns:
        for index, call in enumerate(turn.calls):
            split.append(replace(turn, parts=() if index else turn.parts, calls=(call,)))
            split += [results[call.call_id]] if call.call_id in results else []
        if not turn.calls and results.get(turn.call_id) is not turn:
            split.append(turn)
    return split
