"""Lays out a conversation, its instructions and its images as the model's input."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, TypeAlias

from gbnf.chat.message_forms import Message, alternating, as_message, as_user
from gbnf.chat.messages import Markup, Part, Picture, Turn, pictures_in
from gbnf.chat.template import ChatTemplate, Variables
from gbnf.chat.tokens import MarkupTokens, PromptTokenizer, unused_characters
from gbnf.errors import ModelError, about
from gbnf.llama.tokenizer import Tokenizer
from gbnf.llama.vision import ImageChunk, Projector
from gbnf.support import checks

Item: TypeAlias = int | ImageChunk


def cells(items: Iterable[Item]) -> int:
    """How much of the context the items fill."""
    return sum(1 if isinstance(item, int) else item.n_tokens for item in items)


@dataclass(frozen=True)
class Prompt:
    """The model's input, and the text that it ends with."""

    items: tuple[Item, ...]
    ending: str


@about("prompt")
def raw_prompt(
    prompt: Any, pictures: Sequence[Picture], tokenizer: Tokenizer, projector: Projector | None
) -> Prompt:
    """Text, whose control tokens are read as such, or token ids exactly as given. Images come first."""
    if isinstance(prompt, str):
        text, tokens = prompt, tokenizer.tokenize(prompt, special=True)
    elif isinstance(prompt, list | tuple) and not (prompt and isinstance(prompt[0], Mapping | str)):
        tokens = [
            checks.integer(f"prompt[{n}]", each, 0, len(tokenizer) - 1) for n, each in enumerate(prompt)
        ]
        text = tokenizer.detokenize(tokens)
    else:
        raise TypeError(f"with raw=True the prompt must be a string or token ids, not {prompt!r:.80}")
    start = tokens[:1] if tokens[:1] == [tokenizer.bos] else []
    images = [item for picture in pictures for item in _image_items(picture, projector)]
    items = (*start, *images, *tokens[len(start) :])
    items = _with_start([*items], tokenizer) if isinstance(prompt, str) or not items else items
    if not items:
        raise ValueError("the prompt is empty, and this model has no start token to begin from")
    return Prompt(items, text)


def chat_prompt(
    turns: list[Turn],
    template: ChatTemplate,
    tokens: MarkupTokens,
    projector: Projector | None,
    instructions: Sequence[Part],
    tools: Sequence[Message],
    variables: Variables,
) -> Prompt:
    """Lays the turns out. The instructions go in the system message, whose KV cache many prompts share."""
    texts = [part for turn in turns for part in turn.parts if isinstance(part, str)]
    given = repr((tools, variables, instructions, texts, [replace(turn, parts=()) for turn in turns]))
    shield, cut, slot, default_slot = islice(unused_characters(template.source + given), 4)
    guarded = PromptTokenizer(tokens, shield, cut)
    tools, variables = guarded.protect(tools), guarded.protect(variables)
    default: str | None = ""
    if instructions and turns[0].role == "system":
        turns = [replace(turns[0], parts=(*turns[0].parts, *instructions)), *turns[1:]]
    elif instructions:
        default = template.default_system(tools, variables)
        parts = (default_slot, "", *instructions) if default else tuple(instructions)
        turns = [Turn("system", parts), *turns]
    messages = [_message(turn, slot, guarded.protect) for turn in turns]
    if default is None:
        messages = [*alternating(as_user(messages[:2])), *messages[2:]]
    text = template.render(messages, tools, variables).replace(default_slot, default or "")
    pictures = pictures_in(turns)
    # A template writes "User: text" but "User:<image>".
    pieces = text.replace(f": {slot}", f":{slot}").split(slot)
    if len(pieces) != len(pictures) + 1:
        raise ModelError("the model's chat template does not show each message's images once")
    items: list[Item] = [*guarded.tokenize(pieces[0])]
    for picture, piece in zip(pictures, pieces[1:], strict=True):
        items += [*_image_items(picture, projector), *guarded.tokenize(piece)]
    if not items:
        raise ModelError("the model's chat template gave an empty prompt")
    return Prompt(_with_start(items, tokens.tokenizer), pieces[-1])


def _with_start(items: list[Item], tokenizer: Tokenizer) -> tuple[Item, ...]:
    start = tokenizer.bos
    wanted = tokenizer.adds_bos or not items
    return (start, *items) if start is not None and wanted and items[:1] != [start] else tuple(items)


@about("prompt")
def _image_items(picture: Picture, projector: Projector | None) -> tuple[Item, ...]:
    if projector is None:
        raise ModelError(
            f"{picture.where} is an image, but this model reads only text. Load a vision model such as "
            "HuggingFaceTB/SmolVLM-256M-Instruct, or pass its projector to gbnf.load as mmproj"
        )
    try:
        from gbnf.llama.images import read_image  # It needs Pillow.

        return projector.chunks(read_image(picture.source))
    except (ModelError, TypeError, ValueError) as error:
        error.args = (f"{picture.where}: {error}",)
        raise


def _message(turn: Turn, slot: str, protect: Callable[[Any], Any]) -> Message:
    content = ""
    for is_text, run in groupby(turn.parts, lambda part: isinstance(part, str)):
        if is_text:
            content += protect("\n".join(map(str, run)))
        else:
            content += "".join(part.text if isinstance(part, Markup) else slot for part in run)
    message = {"role": turn.role}
    if turn.role == "tool":
        message |= {"tool_call_id": turn.call_id or "call00000", "name": turn.name}
    return {**protect(message | as_message(turn.role, "", turn.reasoning, turn.calls)), "content": content}
