"""From the arguments of `generate` to a plan for the decoding loop."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from gbnf.generation.call_formats import GENERIC, format_of
from gbnf.generation.instructions import (
    BESIDE_TOOLS,
    ask_for_answer,
    describe_choices_about_images,
    describe_tools,
    tool_as_dict,
)
from gbnf.generation.layout import Layout, Thinking
from gbnf.generation.messages import Turn, pictures_in, read_conversation, read_images
from gbnf.generation.outputs import Output, read_output
from gbnf.generation.plan import Plan, Reader
from gbnf.generation.prompts import Prompt, chat_prompt, raw_prompt, with_calls_laid_out, with_instructions
from gbnf.generation.reader import ReplyReader
from gbnf.generation.reply_grammar import markup_of, reply_grammar
from gbnf.generation.thought_budget import ThoughtBudget
from gbnf.generation.tools import read_tools
from gbnf.llama.template import template_of
from gbnf.recursion import deep
from gbnf.sampling import checks

if TYPE_CHECKING:
    from gbnf.llama.vision import ImageChunk, Projector
    from gbnf.llama.vocabulary import Vocabulary
    from gbnf.matching.interface import Guide

_THINKING_MARKS = (Thinking("<think>", "</think>"), Thinking("[THINK]", "[/THINK]"))


def make_plan(
    prompt: Any,
    vocabulary: Vocabulary,
    *,
    projector: Projector | None = None,
    output: Any = None,
    tools: Any = None,
    tool_choice: Any = "auto",
    parallel_tool_calls: bool = True,
    raw: bool = False,
    images: Any = (),
    show_schema: bool = True,
    reasoning_budget: int | None = None,
) -> Plan:
    """Check the arguments and lay out the prompt. Nothing here runs the model."""
    checks.flag("parallel_tool_calls", parallel_tool_calls)
    checks.flag("raw", raw)
    checks.flag("show_schema", show_schema)
    if reasoning_budget is not None:
        reasoning_budget = checks.integer("reasoning_budget", reasoning_budget, 0)
    layout = Layout(read_output(output), read_tools(tools, tool_choice), parallel=bool(parallel_tool_calls))
    if layout.must_call:
        layout = replace(layout, output=None)
    pictures = read_images(images)
    if raw:
        if not isinstance(prompt, str):
            raise TypeError(f"with raw=True the prompt must be a string, not {type(prompt).__name__}")
        if layout.toolbox and vocabulary._chat_template:
            layout = replace(layout, call_format=format_of(template_of(vocabulary, for_tools=True)))
        laid_out = raw_prompt(prompt, pictures, vocabulary, projector)
    else:
        turns = read_conversation(prompt, pictures)
        thinking = reasoning_budget != 0
        try:
            layout, laid_out = deep(_chat, turns, layout, vocabulary, projector, show_schema, thinking)
        except RecursionError:
            raise ValueError("the messages or tools are nested too deeply to show to the model") from None
    # A raw prompt is continued to the letter, unless the answer is a choice.
    lenient = not raw or (layout.output is not None and layout.output.choices is not None)
    layout = replace(
        layout,
        thinking=_thinking(laid_out.ending, vocabulary, layout.output, reasoning_budget),
        spaced=lenient and not laid_out.ending[-1:].isspace(),
    )
    return _Plan(laid_out.items, _shared(layout), vocabulary, reasoning_budget)


@lru_cache(maxsize=32)
def _shared(layout: Layout) -> Layout:
    """The first of equal layouts, which keeps its compiled patterns."""
    return layout


def _chat(
    turns: list[Turn],
    layout: Layout,
    vocabulary: Vocabulary,
    projector: Projector | None,
    show_schema: bool,
    thinking: bool,
) -> tuple[Layout, Prompt]:
    uses_tools = layout.toolbox is not None or any(turn.calls or turn.role == "tool" for turn in turns)
    template = template_of(vocabulary, for_tools=uses_tools)
    call_format = format_of(template) if uses_tools else GENERIC
    output = layout.output
    instructions = []
    if show_schema and output and output.shape:
        if output.choices and turns[-1].role == "user" and pictures_in(turns):
            words = describe_choices_about_images(output.shown_schema, output.choices)
            turns = [*turns[:-1], replace(turns[-1], parts=(*turns[-1].parts, words))]
        else:
            instructions += [BESIDE_TOOLS] if layout.tools and call_format.native else []
            instructions.append(output.description)
    if layout.tools and not call_format.native:
        # Last, or a small model never makes a call.
        instructions.append(describe_tools(layout.tools, call_format))
    in_json = bool(output and output.shape and not output.choices)
    turns = with_calls_laid_out(turns, call_format, [] if layout.must_call else [ask_for_answer(in_json)])
    turns = with_instructions(turns, "\n".join(instructions))
    listed = [tool_as_dict(tool) for tool in layout.tools] if call_format.native else []
    prompt = chat_prompt(turns, template, vocabulary, projector, tools=listed, thinking=thinking)
    return replace(layout, call_format=call_format), prompt


def _thinking(
    ending: str, vocabulary: Vocabulary, output: Output | None, budget: int | None
) -> Thinking | None:
    """How the model may think after this prompt, if at all."""
    ending = ending.rstrip()
    for marks in _THINKING_MARKS:
        if ending.endswith(marks.end):
            return None
        opened = ending.endswith(marks.start)
        if opened or marks.end in (vocabulary._chat_template or "") or vocabulary._token_spelled(marks.end):
            return None if _handles_thoughts(output, marks) else replace(marks, opened=opened)
    return None if budget is None else _THINKING_MARKS[0]


@lru_cache(maxsize=32)
def _handles_thoughts(output: Output | None, marks: Thinking) -> bool:
    """Whether the caller's own grammar says where the thought ends."""
    return output is not None and output.shape is None and marks.end in output.grammar.to_gbnf()


@dataclass(frozen=True)
class _Plan:
    prompt: tuple[int | ImageChunk, ...]
    layout: Layout
    vocabulary: Vocabulary
    budget: int | None

    @property
    def constrains_answer(self) -> bool:
        return not self.layout.free

    @property
    def _guided(self) -> bool:
        return bool(
            self.layout.output or self.layout.toolbox or (self.layout.thinking and self.budget is not None)
        )

    def _control_tokens(self) -> dict[str, int]:
        tokens = ((word, self.vocabulary._token_spelled(word)) for word in markup_of(self.layout))
        return {
            word: token
            for word, token in tokens
            if token is not None and token in self.vocabulary._table.control
        }

    def guide(self, engine: str) -> Guide | None:
        if not self._guided:
            return None
        layout, control = self.layout, self._control_tokens()
        guide = reply_grammar(layout, tuple(control.items()))._guide(self.vocabulary, engine)
        if layout.thinking is None or self.budget is None:
            return guide
        table, end_token = self.vocabulary._table, control.get(layout.thinking.end)
        return ThoughtBudget(guide, layout.thinking, table, budget=self.budget, end_token=end_token)

    def reader(self) -> Reader:
        table = self.vocabulary._table
        silent = frozenset() if self._guided else table.control - set(self._control_tokens().values())
        seed = repr([item for item in self.prompt if isinstance(item, int)]) if self.layout.tools else ""
        return ReplyReader(self.layout, table, silent=silent, seed=seed.encode())
