"""POST /v1/completions: raw prompts, with no chat template."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from gbnf.model import Model
from gbnf.results import Token
from gbnf.server.apis.choices import ChoicesWriter
from gbnf.server.body import MOST_CHOICES, MOST_TOP_LOGPROBS, Body
from gbnf.server.parts import Json
from gbnf.server.replies import Delta, logprob_of
from gbnf.server.settings import Settings
from gbnf.support.threads import cached_property


def _as_several(prompt: object) -> object:
    is_several = isinstance(prompt, list) and not (prompt and isinstance(prompt[0], int))
    return prompt if is_several else [prompt]


class TextBody(Body):
    """A prompt is text or token ids. `logprobs` counts the alternatives."""

    prompt_field = "prompt"

    prompt: Annotated[
        list[str | Annotated[list[int], Field(fail_fast=True)]],
        Field(min_length=1, max_length=MOST_CHOICES),
        BeforeValidator(_as_several),
    ]
    logprobs: int | None = Field(None, ge=0, le=MOST_TOP_LOGPROBS)

    def prompts(self) -> list[Any]:
        return self.prompt

    def size(self) -> int:
        return max(len(each.encode() if isinstance(each, str) else each) for each in self.prompt)

    def options(self, settings: Settings, model: Model) -> Json:
        logprobs = {} if self.logprobs is None else {"logprobs": True, "top_logprobs": self.logprobs}
        return super().options(settings, model) | {"raw": True} | logprobs


class TextWriter(ChoicesWriter):
    id_prefix, whole_object, event_object = "cmpl-", "text_completion", "text_completion"

    def _news(self, deltas: Iterable[Delta], is_first: bool) -> Json:
        news = {"text" if each.kind == "text" else "reasoning_content": each.text for each in deltas}
        return {"text": ""} | news

    def _choice_logprobs(self, index: int, tokens: Sequence[Token]) -> Json:
        lengths = (len(token.text) for token in tokens)
        *offsets, self._offsets[index] = accumulate(lengths, initial=self._offsets[index])
        return {
            "tokens": [token.text for token in tokens],
            "token_logprobs": list(map(logprob_of, tokens)),
            "top_logprobs": [
                {each.text: logprob_of(each) for each in (*token.top_logprobs, token)} for token in tokens
            ],
            "text_offset": offsets,
        }

    @cached_property
    def _offsets(self) -> list[int]:
        """Where each choice's next token starts, counted from the start of its prompt."""
        spell = self._model.vocabulary.detokenize
        texts = (each if isinstance(each, str) else spell(each) for each in self._request.prompts)
        return [len(text) for text in texts for _ in range(self._request.body.n)]
