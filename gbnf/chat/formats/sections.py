"""The sections that one reply may have: the family's format, narrowed by the arguments and by the prompt."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gbnf.chat.formats.description import PLAIN_ANSWER, AnswerFormat, CallFormat, ReplyFormat, Thinking
from gbnf.chat.formats.markup import marker, words
from gbnf.chat.outputs import Output
from gbnf.chat.tokens import MarkupTokens
from gbnf.chat.tools import Tool, Toolbox
from gbnf.options import Options
from gbnf.support.caches import derived_cache
from gbnf.support.threads import cached_property
from gbnf.syntax.analysis import walk
from gbnf.syntax.tree import Automaton, Literal, SpelledToken, Tokens

# Some models think in these though their templates do not say so, and a raw prompt may open them.
USUAL_THINKING = (Thinking("<think>", "</think>"), Thinking("[THINK]", "[/THINK]"))
_LAST_WORDS = "\n\nI have thought enough, and will give my final answer now.\n"


@dataclass(frozen=True)
class Thought:
    """Reasoning. The model may skip it, unless the prompt has `opened` it."""

    markup: Thinking
    opened: bool
    expected: bool  # If not, the prompt asks for no thought, and one is only told apart if it comes.
    repeats: bool  # Another may follow it, if it has no budget and no constraint could force one.
    last_words: str  # End a thought that is cut short. After a bare end mark, a model goes on thinking.
    budget: int | None = field(compare=False)  # In tokens. All budgets share one grammar.


@dataclass(frozen=True)
class FreeText:
    """`spaced`, here and below, tells that the prompt stops where a model would go on with a space."""

    markup: AnswerFormat
    spaced: bool
    is_begun: bool = False  # The prompt holds its first words.


@dataclass(frozen=True)
class Answer:
    markup: AnswerFormat
    spaced: bool
    output: Output


@dataclass(frozen=True)
class Calls:
    """They may follow free text, or stand in place of it or of an answer."""

    markup: CallFormat
    spaced: bool
    toolbox: Toolbox
    parallel: bool


class Sections(tuple[Thought | FreeText | Answer | Calls, ...]):
    """In the order of the reply: perhaps a thought, then free text or an answer, or calls, or both."""

    @cached_property
    def thought(self) -> Thought | None:
        return next((each for each in self if isinstance(each, Thought)), None)

    @cached_property
    def text(self) -> FreeText | Answer | None:
        """None if the model must call a tool."""
        return next((each for each in self if isinstance(each, FreeText | Answer)), None)

    @cached_property
    def calls(self) -> Calls | None:
        return next((each for each in self if isinstance(each, Calls)), None)

    @property
    def output(self) -> Output | None:
        return self.text.output if isinstance(self.text, Answer) else None

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.calls.toolbox.offered if self.calls else ()

    @property
    def is_free(self) -> bool:
        """Whether the model may answer with any text."""
        return isinstance(self.text, FreeText)

    @property
    def is_begun(self) -> bool:
        return isinstance(self.text, FreeText) and self.text.is_begun

    @property
    def is_exact(self) -> bool:
        return self.output is not None and self.output.exact

    @property
    def is_spaced(self) -> bool:
        return not self.is_exact and any(each.spaced for each in self if not isinstance(each, Thought))

    @property
    def is_guided(self) -> bool:
        """Whether the reply needs a grammar."""
        return bool(self.output or self.calls or (self.thought and self.thought.budget is not None))

    @cached_property
    def markers(self) -> frozenset[str]:
        """Free text ends where one of these stands."""
        found = {marker(self.text.markup.end), marker(self.text.markup.between)} if self.text else set()
        if calls := self.calls:
            found |= calls.markup.markers([tool.name for tool in (*self.tools, *calls.toolbox.withheld)])
        return frozenset(found - {""})

    def continued(self) -> Sections:
        """The sections that are left once the prompt has written the start of the free text."""
        assert isinstance(self.text, FreeText)
        calls = [replace(self.calls, spaced=False)] if self.calls else []
        return Sections([FreeText(self.text.markup, spaced=False, is_begun=True), *calls])

    def without_thought(self) -> Sections:
        return Sections(self[bool(self.thought) :])

    def skip_to_answer(self) -> tuple[str, Sections]:
        """Returns the markup up to the answer's first character, and the sections that are left after it."""
        thought, calls = self.thought, self.calls
        start = self.text.markup.starts[0] if self.text else ""
        closes = thought and thought.expected and (thought.opened or thought.markup.skippable)
        markup = (thought.markup.end + thought.markup.gap if thought and closes else "") + start
        rest: list[FreeText | Answer | Calls] = []
        if text := self.text:
            rest.append(replace(text, markup=AnswerFormat(end=text.markup.end)) if start else text)
        if calls:
            starts = (start and calls.markup.after_text) or calls.markup.starts
            rest.append(replace(calls, markup=replace(calls.markup, starts=starts)))
        return markup, Sections(replace(each, spaced=each.spaced and not markup) for each in rest)


def sections_after(
    ending: str,
    output: Output | None,
    toolbox: Toolbox | None,
    family: ReplyFormat,
    options: Options,
    tokens: MarkupTokens,
) -> Sections:
    """The sections of the reply to a prompt that ends with this text."""
    must_call, start = bool(toolbox and toolbox.required), family.answer.starts[0]
    is_in_answer = bool(start) and ending.endswith(start)
    is_free = not (output or must_call)
    thought = None if is_in_answer else _thought(ending.rstrip(), is_free, output, family, options, tokens)
    is_in_turn = is_in_answer or ending.endswith(family.turn_start) or (thought and thought.opened)
    markup = family.answer if is_in_turn or not options["raw"] else PLAIN_ANSWER
    # A raw prompt is continued to the letter, unless the answer is a choice.
    lenient = not options["raw"] or bool(output and output.choices)
    spaced = lenient and not ending[-1:].isspace() and not markup.starts[0]
    calls = family.calls
    if thought and thought.markup.is_message and not thought.repeats:
        # A call that starts as a thought does would be forced on a model that wants to think again.
        shared = "".join(words(thought.markup.start)[:-1])
        others = (start for start in calls.starts[1:] if not start.startswith(shared))
        calls = replace(calls, starts=(calls.starts[0], *others))
    if is_in_answer:
        markup, calls = AnswerFormat(end=markup.end), replace(calls, starts=calls.after_text or calls.starts)
    text = None if must_call else Answer(markup, spaced, output) if output else FreeText(markup, spaced)
    calling = toolbox and Calls(calls, spaced, toolbox, options["parallel_tool_calls"])
    return Sections(each for each in (thought, text, calling) if each)


def _thought(
    ending: str,
    is_free: bool,
    output: Output | None,
    family: ReplyFormat,
    options: Options,
    tokens: MarkupTokens,
) -> Thought | None:
    budget, max_tokens = options["reasoning_budget"], options["max_tokens"]
    for markup in [family.thinking] if family.thinking else USUAL_THINKING:
        opened, closed = ending.endswith(markup.start), _has_closed(ending, markup)
        expected = opened or (family.thinking is not None and not closed)
        end_token = tokens.tokenizer.token_spelled(markup.end)
        # Where the answer is free, a thought is only read: nothing pushes the model into it.
        may_think = expected or (is_free and (closed or budget is not None or end_token is not None))
        if may_think and not (output and _ends_thought(output, markup.end, end_token)):
            # The last words must leave the answer at least as many tokens as they take.
            fit = budget and (not max_tokens or max_tokens - budget >= 2 * len(tokens.encode(_LAST_WORDS)))
            repeats = budget is None and (is_free or markup.is_message or bool(family.answer.starts[0]))
            return Thought(markup, opened, expected, repeats, _LAST_WORDS if fit else "", budget)
    return None


def _has_closed(ending: str, markup: Thinking) -> bool:
    """Where a thought is a message of its own, its end looks like that of the user's message."""
    is_empty = ending.removesuffix(markup.end).rstrip().endswith(markup.start)
    return ending.endswith(markup.end) and (is_empty or not markup.is_message)


@derived_cache(32)
def _ends_thought(output: Output, end: str, end_token: int | None) -> bool:
    """Whether the caller's own grammar writes the end of a thought, as text or as a token."""
    nodes = [] if output.shape else [*walk(*output.constraint.runnable.rules.values())]
    nodes += walk(*(node.written for node in nodes if isinstance(node, Automaton) and node.written))
    return any(
        (isinstance(node, Literal) and end in node.text)
        or (isinstance(node, SpelledToken) and node.spelling == end)
        or (isinstance(node, Tokens) and node.ranges == ((end_token, end_token),))
        for node in nodes
    )
