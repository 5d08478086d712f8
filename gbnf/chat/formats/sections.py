"""The sections that one reply may have: the family's format, narrowed by the arguments and by the prompt."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gbnf.chat.formats.description import PLAIN_ANSWER, AnswerFormat, CallFormat, ReplyFormat, Thinking
from gbnf.chat.formats.markup import marker, words
from gbnf.chat.outputs import Output
from gbnf.chat.tokens import MarkupTokens
from gbnf.chat.tools import Tool
from gbnf.options import Options
from gbnf.support.caches import derived_cache
from gbnf.support.threads import cached_property
from gbnf.syntax.analysis import walk
from gbnf.syntax.tree import Automaton, Literal, SpelledToken, Tokens

# Some models think in these though their templates do not say so, and a raw prompt may open them.
USUAL_THINKING = (Thinking("<think>", "</think>"), Thinking("[THINK]", "[/THINK]"))
_NO_CALLS = CallFormat((), (), ())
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
class Sections:
    """What a reply may hold, with None for what it cannot. Calls follow free text, or replace any answer."""

    thought: Thought | None = None
    text: AnswerFormat | None = None  # The markup of free text, or of the answer if there is an `output`.
    output: Output | None = None
    calls: CallFormat = _NO_CALLS
    tools: tuple[Tool, ...] = ()
    withheld: tuple[Tool, ...] = ()  # Calls to these are forbidden.
    is_spaced: bool = False  # The prompt stops where a model would go on with a space.
    is_begun: bool = False  # The prompt holds the first words of the free text.

    @property
    def is_free(self) -> bool:
        """Whether the model may answer with any text."""
        return self.text is not None and self.output is None

    @property
    def is_exact(self) -> bool:
        return self.output is not None and self.output.exact

    @property
    def is_guided(self) -> bool:
        """Whether the reply needs a grammar."""
        has_budget = self.thought and self.thought.budget is not None
        return bool(self.output or self.tools or self.withheld or has_budget)

    @cached_property
    def markers(self) -> frozenset[str]:
        """Free text ends where one of these stands."""
        found = {marker(self.text.end), marker(self.text.between)} if self.text else set()
        if names := [tool.name for tool in (*self.tools, *self.withheld)]:
            found |= self.calls.markers(names)
        return frozenset(found - {""})

    def skip_to_answer(self) -> tuple[str, Sections]:
        """Returns the markup up to the answer's first character, and the sections that are left after it."""
        thought, start = self.thought, self.text.starts[0] if self.text else ""
        closes = thought and thought.expected and (thought.opened or thought.markup.skippable)
        markup = (thought.markup.end + thought.markup.gap if thought and closes else "") + start
        rest = replace(self, thought=None, is_spaced=self.is_spaced and not markup)
        return markup, rest.inside_answer() if start else rest

    def inside_answer(self) -> Sections:
        """The sections that are left once the prompt has written the markup that starts an answer."""
        calls = replace(self.calls, starts=self.calls.after_text or self.calls.starts)
        return replace(self, text=self.text and AnswerFormat(end=self.text.end), calls=calls)


def sections_after(
    ending: str, asked: Sections, family: ReplyFormat, options: Options, tokens: MarkupTokens
) -> Sections:
    """Fits the sections that were `asked` for to a prompt that ends with this text, and adds the thought."""
    start, calls, output = family.answer.starts[0], asked.calls, asked.output
    is_in_answer = bool(start) and ending.endswith(start)
    thought = None if is_in_answer else _thought(ending.rstrip(), asked, family, options, tokens)
    is_in_turn = is_in_answer or ending.endswith(family.turn_start) or (thought and thought.opened)
    markup = family.answer if is_in_turn or not options["raw"] else PLAIN_ANSWER
    # A raw prompt is continued to the letter, unless the answer is a choice.
    lenient = not options["raw"] or bool(output and output.choices)
    spaced = lenient and not (ending[-1:].isspace() or markup.starts[0] or (output and output.exact))
    if thought and thought.markup.is_message and not thought.repeats:
        # A call that starts as a thought does would be forced on a model that wants to think again.
        shared = "".join(words(thought.markup.start)[:-1])
        others = (start for start in calls.starts[1:] if not start.startswith(shared))
        calls = replace(calls, starts=(calls.starts[0], *others))
    calls = calls if options["parallel_tool_calls"] else replace(calls, betweens=())
    sections = replace(asked, thought=thought, text=asked.text and markup, calls=calls, is_spaced=spaced)
    return sections.inside_answer() if is_in_answer else sections


def _thought(
    ending: str, rest: Sections, family: ReplyFormat, options: Options, tokens: MarkupTokens
) -> Thought | None:
    budget, max_tokens, is_free = options["reasoning_budget"], options["max_tokens"], rest.is_free
    for markup in [family.thinking] if family.thinking else USUAL_THINKING:
        opened = ending.endswith(markup.start)
        # Where a thought is a message of its own, its end looks like that of the user's message.
        is_empty = ending.removesuffix(markup.end).rstrip().endswith(markup.start)
        closed = ending.endswith(markup.end) and (is_empty or not markup.is_message)
        expected = opened or (family.thinking is not None and not closed)
        end_token = tokens.tokenizer.token_spelled(markup.end)
        # Where the answer is free, a thought is only read: nothing pushes the model into it.
        may_think = expected or (is_free and (closed or budget is not None or end_token is not None))
        if may_think and not (rest.output and _ends_thought(rest.output, markup.end, end_token)):
            # The last words must leave the answer at least as many tokens as they take.
            fit = budget and (not max_tokens or max_tokens - budget >= 2 * len(tokens.encode(_LAST_WORDS)))
            repeats = budget is None and (is_free or markup.is_message or bool(family.answer.starts[0]))
            return Thought(markup, opened, expected, repeats, _LAST_WORDS if fit else "", budget)
    return None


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
