"""Has a chat template lay out sample replies, whose parts are words that can be found again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from gbnf.chat.formats.markup import TAG, common_start
from gbnf.chat.template import ChatTemplate, Message, thinking_switch
from gbnf.support.threads import cached_property

QUESTION, ANSWER, THOUGHT, RESULT, PURPOSE = (
    "SampleQuestion",
    "SampleAnswer",
    "SampleThought",
    "SampleResult",
    "SamplePurpose",
)
# In alphabetical order, as some templates sort keys.
TOOL, OTHER_TOOL, KEY_1, KEY_2, TEXT, DIGITS, OTHER_DIGITS = (
    "SampleToolA",
    "SampleToolB",
    "SampleKeyA",
    "SampleKeyB",
    "SampleText",
    "71717",
    "82828",
)
IDS = ("sampleida", "sampleidb")  # Mistral's templates take nine characters and no other number.


class Samples:
    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self._trailers: dict[bool | None, str] = {}

    def prompt(self, *, thinking: bool | None = None, tools: bool = True) -> str:
        """The whole prompt for the question."""
        return self._render([], thinking, tools=tools, prompts=True)

    def before_reply(self, *, thinking: bool | None = None) -> str:
        """What the prompt has after the question."""
        text = self.prompt(thinking=thinking).partition(QUESTION)[2]
        trailer = self._trailer(thinking)
        return text if text.endswith(trailer) else text.replace(trailer, "")

    def reply(self, content: str = "", calls: Sequence[Mapping[str, Any]] = (), *, thought: str = "") -> str:
        """The text after the question, or nothing if it is refused. `calls` has each call's arguments."""
        thinking = bool(thought) or self._keeps_thinking_on
        text = self._render([_reply(content, calls, thought)], thinking).partition(QUESTION)[2]
        return text.removesuffix(self._trailer(thinking))

    @cached_property
    def _keeps_thinking_on(self) -> bool:
        """Samples are plainest with thinking off, unless that changes the user's message."""
        return not common_start(self.before_reply(thinking=True), self.before_reply(thinking=False))

    def _trailer(self, thinking: bool | None) -> str:
        """What some templates write after every conversation, such as the start of another turn."""
        if thinking not in self._trailers:
            unasked, answered, asked = (
                self._render(messages, thinking, prompts=prompts).partition(QUESTION)[2]
                for messages, prompts in (([], False), ([_reply(ANSWER)], False), ([], True))
            )
            end_of_turn = TAG.search(unasked)
            trailer = unasked[end_of_turn.end() :] if end_of_turn else ""
            is_extra = not answered.startswith(unasked) or asked == unasked
            self._trailers[thinking] = trailer if is_extra and answered.endswith(trailer) else ""
        return self._trailers[thinking]

    def after_answer(self) -> str:
        """What stands between an answer and the user's next message."""
        text = self._render([_reply(ANSWER), {"role": "user", "content": RESULT}], False)
        return text.partition(ANSWER)[2].partition(RESULT)[0]

    def shows_result(self) -> bool:
        result = {"role": "tool", "content": RESULT, "tool_call_id": IDS[0], "name": TOOL}
        return RESULT in self._render([_reply("", [{}]), result], None, prompts=True)

    def _render(
        self, messages: list[Message], thinking: bool | None, *, tools: bool = True, prompts: bool = False
    ) -> str:
        return self._template.try_render(
            [{"role": "user", "content": QUESTION}, *messages],
            tools=[_tool(TOOL), _tool(OTHER_TOOL)] if tools else (),
            variables=thinking_switch(thinking),
            prompts=prompts,
        )


def _tool(name: str) -> Message:
    properties = {key: {"type": "string", "description": "Text."} for key in (KEY_1, KEY_2)}
    parameters = {"type": "object", "properties": properties, "required": []}
    return {"type": "function", "function": {"name": name, "description": PURPOSE, "parameters": parameters}}


def _reply(content: str, calls: Sequence[Mapping[str, Any]] = (), thought: str = "") -> Message:
    message: Message = {"role": "assistant", "content": content}
    if thought:
        message["reasoning_content"] = thought
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": dict(arguments)}}
            for call_id, name, arguments in zip(IDS, (TOOL, OTHER_TOOL), calls, strict=False)
        ]
    return message
