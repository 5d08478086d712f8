"""From the arguments of `generate` to a request for the engine."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from gbnf.chat.formats.calls import GENERIC, format_of
from gbnf.chat.formats.grammar import markup_of, reply_grammar
from gbnf.chat.formats.layout import Layout
from gbnf.chat.formats.parser import LayoutParser
from gbnf.chat.instructions import describe_choices_about_images
from gbnf.chat.messages import Turn, pictures_in, read_conversation, read_images, with_system
from gbnf.chat.outputs import Output, read_output
from gbnf.chat.prompts import Prompt, chat_prompt, raw_prompt, with_calls_laid_out, with_instructions
from gbnf.chat.template import template_of, template_source
from gbnf.chat.tool_wording import BESIDE_TOOLS, ask_for_answer, describe_tools, tool_as_dict
from gbnf.chat.tools import read_tools
from gbnf.decoding.reasoning_budget import ReasoningBudget, Thinking
from gbnf.decoding.request import ReplyParser, Request
from gbnf.grammar import grammar_of
from gbnf.options import Options
from gbnf.recursion import deep

if TYPE_CHECKING:
    from gbnf.llama.tokenizer import Tokenizer
    from gbnf.llama.vision import ImageChunk, Projector
    from gbnf.matching.interface import Guide

_THINKING_MARKS = (Thinking("<think>", "</think>"), Thinking("[THINK]", "[/THINK]"))


def make_request(
    prompt: Any, output: Any, options: Options, tokenizer: Tokenizer, projector: Projector | None = None
) -> Request:
    """Check the arguments and lay out the prompt. Nothing here runs the model."""
    raw, show_schema, reasoning_budget = options["raw"], options["show_schema"], options["reasoning_budget"]
    if raw and options["system"] is not None:
        raise ValueError("system needs the chat template, which raw=True skips")
    toolbox = read_tools(options["tools"], options["tool_choice"])
    layout = Layout(read_output(output), toolbox, parallel=options["parallel_tool_calls"])
    if layout.must_call:
        layout = replace(layout, output=None)
    pictures = read_images(options["images"])
    if raw:
        if not isinstance(prompt, str):
            raise TypeError(f"with raw=True the prompt must be a string, not {type(prompt).__name__}")
        if layout.toolbox and template_source(tokenizer):
            layout = replace(layout, call_format=format_of(template_of(tokenizer, for_tools=True)))
        laid_out = raw_prompt(prompt, pictures, tokenizer, projector)
    else:
        turns = read_conversation(prompt, pictures)
        if options["system"] is not None:
            turns = with_system(turns, options["system"])
        thinking = reasoning_budget != 0
        try:
            layout, laid_out = deep(_chat, turns, layout, tokenizer, projector, show_schema, thinking)
        except RecursionError:
            raise ValueError("the messages or tools are nested too deeply to show to the model") from None
    # A raw prompt is continued to the letter, unless the answer is a choice.
    lenient = not raw or (layout.output is not None and layout.output.choices is not None)
    layout = replace(
        layout,
        thinking=_thinking(laid_out.ending, tokenizer, layout.output, reasoning_budget),
        spaced=lenient and not laid_out.ending[-1:].isspace(),
    )
    if options["stop"] and not layout.free:
        raise ValueError("stop strings would cut a constrained result short; leave out stop")
    return _ChatRequest(laid_out.items, _shared(layout), tokenizer, reasoning_budget)


@lru_cache(maxsize=32)
def _shared(layout: Layout) -> Layout:
    """The first of equal layouts, which keeps its compiled patterns."""
    return layout


def _chat(
    turns: list[Turn],
    layout: Layout,
    tokenizer: Tokenizer,
    projector: Projector | None,
    show_schema: bool,
    thinking: bool,
) -> tuple[Layout, Prompt]:
    uses_tools = layout.toolbox is not None or any(turn.calls or turn.role == "tool" for turn in turns)
    template = template_of(tokenizer, for_tools=uses_tools)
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
    prompt = chat_prompt(turns, template, tokenizer, projector, tools=listed, thinking=thinking)
    return replace(layout, call_format=call_format), prompt


def _thinking(
    ending: str, tokenizer: Tokenizer, output: Output | None, budget: int | None
) -> Thinking | None:
    """How the model may think after this prompt, if at all."""
    ending = ending.rstrip()
    for marks in _THINKING_MARKS:
        if ending.endswith(marks.end):
            return None
        opened = ending.endswith(marks.start)
        if opened or marks.end in template_source(tokenizer) or tokenizer.token_spelled(marks.end):
            return None if _handles_thoughts(output, marks) else replace(marks, opened=opened)
    return None if budget is None else _THINKING_MARKS[0]


@lru_cache(maxsize=32)
def _handles_thoughts(output: Output | None, marks: Thinking) -> bool:
    """Whether the caller's own grammar says where the thought ends."""
    return (
        output is not None and output.shape is None and marks.end in grammar_of(output.constraint).to_gbnf()
    )


@dataclass(frozen=True)
class _ChatRequest:
    prompt: tuple[int | ImageChunk, ...]
    layout: Layout
    tokenizer: Tokenizer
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
        tokens = ((word, self.tokenizer.token_spelled(word)) for word in markup_of(self.layout))
        return {
            word: token
            for word, token in tokens
            if token is not None and token in self.tokenizer.table.control
        }

    def guide(self, engine: str) -> Guide | None:
        if not self._guided:
            return None
        layout, control = self.layout, self._control_tokens()
        guide = reply_grammar(layout, tuple(control.items())).guide(self.tokenizer, engine)
        if layout.thinking is None or self.budget is None:
            return guide
        table, end_token = self.tokenizer.table, control.get(layout.thinking.end)
        return ReasoningBudget(guide, layout.thinking, table, budget=self.budget, end_token=end_token)

    def parser(self) -> ReplyParser:
        table = self.tokenizer.table
        silent = frozenset() if self._guided else table.control - set(self._control_tokens().values())
        seed = repr([item for item in self.prompt if isinstance(item, int)]) if self.layout.tools else ""
        return LayoutParser(self.layout, table, silent=silent, seed=seed.encode())
