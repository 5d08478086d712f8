"""The parts that one reply may have: the family's format, narrowed by the request and by its prompt."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gbnf.chat.formats.description import GENERIC, PLAIN_ANSWER, AnswerFormat, CallFormat
from gbnf.chat.formats.markup import marker
from gbnf.chat.outputs import Output
from gbnf.chat.tools import Tool, Toolbox
from gbnf.decoding.reasoning_budget import Thinking
from gbnf.support.threads import cached_property


@dataclass(frozen=True)
class Layout:
    """`spaced` tells that the prompt stops where a model would go on with a space."""

    output: Output | None = None
    toolbox: Toolbox | None = None
    parallel: bool = True
    calls: CallFormat = GENERIC
    answer: AnswerFormat = PLAIN_ANSWER
    thinking: Thinking | None = None
    spaced: bool = False

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.toolbox.offered if self.toolbox else ()

    @property
    def must_call(self) -> bool:
        return self.toolbox is not None and self.toolbox.required

    @property
    def free(self) -> bool:
        """Whether the model may answer with any text."""
        return self.output is None and not self.must_call

    @property
    def exact(self) -> bool:
        return self.output is not None and self.output.exact

    def inside_answer(self) -> Layout:
        """The rest of the reply, once the markup before the answer has been written."""
        if not self.answer.starts[0]:
            return replace(self, thinking=None)
        calls = replace(self.calls, starts=self.calls.after_text or self.calls.starts)
        return replace(self, calls=calls, answer=AnswerFormat(end=self.answer.end), thinking=None)

    @cached_property
    def markers(self) -> frozenset[str]:
        """A free answer ends where one of these stands."""
        found = {marker(self.answer.end)}
        if self.toolbox:
            found |= self.calls.markers([tool.name for tool in (*self.tools, *self.toolbox.withheld)])
        return frozenset(found - {""})
