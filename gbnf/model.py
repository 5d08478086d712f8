"""`load` and the model that it returns."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections import deque
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, aclosing, closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

import psutil

from gbnf.constraints.constraint import MATCHERS
from gbnf.errors import ModelError
from gbnf.llama import library
from gbnf.llama.context import Context, default_threads
from gbnf.llama.header import read_header
from gbnf.llama.native_context import BATCH_TOKENS
from gbnf.llama.parameters import KV_TYPES, split_parameters
from gbnf.llama.templates import read_template, set_template
from gbnf.llama.tokenizer import Tokenizer
from gbnf.llama.vision import Projector
from gbnf.llama.weights import Weights
from gbnf.models.sources import ModelFiles, projector_beside, resolve
from gbnf.options import CHUNK_TOKENS, PARALLEL, BatchOptions, ExtractOptions, Options, split_batch
from gbnf.results import Chunk, Result
from gbnf.support import checks, forking
from gbnf.support.threads import in_thread, wait_for
from gbnf.vocabulary import Vocabulary, tokenizer_of

if TYPE_CHECKING:
    from typing_extensions import Self, TypeForm, Unpack

    from gbnf.documents.extraction import Extraction
    from gbnf.runtime.completion import Completion
    from gbnf.runtime.runner import Runner
T = TypeVar("T")
Prompt: TypeAlias = str | Sequence[Mapping[str, Any]] | Sequence[int]
Outcomes: TypeAlias = list[Result[T] | Exception]

_DEFAULT_CONTEXT = 8192
_DEFAULT_CACHE_MB = 2048
# Each line that llama.cpp logs waits this long for the GIL, and a load has about a thousand.
_SWITCH_SECONDS = 0.00005


def load(
    source: str | os.PathLike[str] | None = None,
    *,
    mmproj: str | os.PathLike[str] | None = None,
    n_ctx: int | None = None,
    n_threads: int | None = None,
    n_gpu_layers: int = -1,
    cache_mb: int | None = None,
    kv_type: str = "f16",
    lora: str | os.PathLike[str] | None = None,
    chat_template: str | os.PathLike[str] | None = None,
    llama: Mapping[str, Any] | None = None,
    verbose: bool = False,
) -> Model:
    """Open a GGUF file, a safetensors folder, or a name on the Hugging Face Hub such as `owner/repo:Q4_K_M`.

    Without a source it is `GBNF_MODEL`, or else a small default model. docs/models.md lists the options.
    """
    if llama is not None and not isinstance(llama, Mapping):
        raise TypeError(f"llama must be a dict of llama.cpp's parameters by name, not {llama!r:.80}")
    kv_type = checks.one_of("kv_type", checks.text("kv_type", kv_type).lower(), KV_TYPES)
    named = {"n_gpu_layers": n_gpu_layers, "type_k": kv_type, "type_v": kv_type}
    named |= {"n_threads": default_threads() if n_threads is None else n_threads}
    named |= {} if n_ctx is None else {"n_ctx": n_ctx}
    of_model, of_context = split_parameters({**named, **(llama or {})})
    usual_cache_mb = min(_DEFAULT_CACHE_MB, psutil.virtual_memory().total // 8 >> 20)
    cache_mb = checks.integer("cache_mb", usual_cache_mb if cache_mb is None else cache_mb, 0)
    template = None if chat_template is None else read_template(chat_template)
    library.set_verbose(checks.flag("verbose", verbose))
    files = resolve(source, mmproj)
    with forking.postponed(), ExitStack() as preparing, ExitStack() as on_failure:
        tokenizer = Tokenizer(read_header(files.model))
        if template is not None:
            set_template(tokenizer.header, template)
        preparing.enter_context(_prepared_meanwhile(tokenizer))
        weights = on_failure.enter_context(closing(Weights(tokenizer, **of_model)))
        if lora is not None:
            weights.load_lora(lora)
        if projector := _projector(files, weights, of_context):
            on_failure.callback(projector.close)
        trained = weights.n_ctx_train or _DEFAULT_CONTEXT
        if (n_ctx := of_context.setdefault("n_ctx", min(trained, _DEFAULT_CONTEXT))) > trained:
            warnings.warn(f"n_ctx is {n_ctx}, but the model was trained on {trained} tokens", stacklevel=2)
        context = Context(weights, projector, **of_context)
        cache_mb = cache_mb if weights.survives_saving else 0
        on_failure.pop_all()
    return Model(context, Vocabulary(tokenizer), files.model, projector, cache_mb=cache_mb)


@contextmanager
def _prepared_meanwhile(tokenizer: Tokenizer) -> Iterator[None]:
    """Have another core import the runtime and build the index for masks, while llama.cpp reads weights."""
    usual = sys.getswitchinterval()
    try:
        sys.setswitchinterval(_SWITCH_SECONDS)
        with library.logged_call():  # Ctrl-C must not land in the middle of a thread's start.
            work = in_thread(
                lambda: (import_module("gbnf.runtime.runner"), MATCHERS.scanner(tokenizer.table))
            )
        yield
        wait_for(work)
    finally:
        if usual > 2 * _SWITCH_SECONDS:  # Or another load has shortened it, and will put it back.
            sys.setswitchinterval(usual)


def _projector(files: ModelFiles, weights: Weights, parameters: Mapping[str, Any]) -> Projector | None:
    """The projector that was named, or one that lies beside the model and fits it."""
    path = files.mmproj or projector_beside(files.model)
    n_batch = parameters.get("n_ubatch", BATCH_TOKENS)
    try:
        return Projector(path, weights, n_threads=parameters["n_threads"], n_batch=n_batch) if path else None
    except ModelError as error:
        if files.mmproj:
            raise
        warnings.warn(f"images are off: the projector beside the model does not fit: {error}", stacklevel=3)
        return None


class Model:
    """A loaded model, from `gbnf.load`. It is a context manager. Calls from all threads share decodes."""

    def __init__(
        self,
        backend: Context,
        vocabulary: Vocabulary,
        path: Path,
        projector: Projector | None = None,
        *,
        cache_mb: int = _DEFAULT_CACHE_MB,
    ) -> None:
        from gbnf.runtime.runner import Runner

        self._runner = Runner(backend, tokenizer_of(vocabulary), projector, cache_mb << 20)
        self._vocabulary = vocabulary
        self._path = path

    @property
    def path(self) -> Path:
        """The model's GGUF file."""
        return self._path

    @property
    def n_ctx(self) -> int:
        """How many tokens a prompt and its reply may have together."""
        return self._runner.engine.backend.n_ctx

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    def close(self) -> None:
        """Free the model's memory. A call in another thread finishes or raises `ModelError`."""
        self._runner.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<gbnf.Model {self._path.name}, n_ctx={self.n_ctx}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Model cannot be pickled or copied; call gbnf.load(model.path) where it is needed")

    @overload
    def generate(self, prompt: Prompt, *, output: type[T], **options: Unpack[Options]) -> Result[T]: ...
    @overload
    def generate(
        self, prompt: Prompt, *, output: re.Pattern[str] | None = None, **options: Unpack[Options]
    ) -> Result[str]: ...
    @overload
    def generate(self, prompt: Prompt, *, output: TypeForm[T], **options: Unpack[Options]) -> Result[T]: ...
    @overload
    def generate(self, prompt: Prompt, *, output: object, **options: Unpack[Options]) -> Result[Any]: ...
    def generate(self, prompt: Prompt, *, output: object = None, **options: Unpack[Options]) -> Result[Any]:
        """Answer a prompt: one user message, or a list of OpenAI-style messages.

        `output` is a `Grammar`, a JSON Schema, a Python type or a compiled regular expression. The result
        matches it, even when the tokens run out. docs/generation.md lists the options.
        """
        completion = self._runner.start(prompt, {"output": output, **options})
        deque(self._runner.run(completion))
        _warn_if_closed_early([completion])
        return completion.result()

    @overload
    async def agenerate(
        self, prompt: Prompt, *, output: type[T], **options: Unpack[Options]
    ) -> Result[T]: ...
    @overload
    async def agenerate(
        self, prompt: Prompt, *, output: re.Pattern[str] | None = None, **options: Unpack[Options]
    ) -> Result[str]: ...
    @overload
    async def agenerate(
        self, prompt: Prompt, *, output: TypeForm[T], **options: Unpack[Options]
    ) -> Result[T]: ...
    @overload
    async def agenerate(
        self, prompt: Prompt, *, output: object, **options: Unpack[Options]
    ) -> Result[Any]: ...
    async def agenerate(
        self, prompt: Prompt, *, output: object = None, **options: Unpack[Options]
    ) -> Result[Any]:
        """`generate` for asyncio. Cancelling it ends the decoding."""
        completion = await self._runner.astart(prompt, {"output": output, **options})
        async for _ in self._runner.arun(completion):
            pass
        _warn_if_closed_early([completion])
        return completion.result()

    @overload
    def stream(
        self, prompt: Prompt, *, output: type[T], **options: Unpack[Options]
    ) -> Generator[Chunk[T]]: ...
    @overload
    def stream(
        self, prompt: Prompt, *, output: re.Pattern[str] | None = None, **options: Unpack[Options]
    ) -> Generator[Chunk[str]]: ...
    @overload
    def stream(
        self, prompt: Prompt, *, output: TypeForm[T], **options: Unpack[Options]
    ) -> Generator[Chunk[T]]: ...
    @overload
    def stream(
        self, prompt: Prompt, *, output: object, **options: Unpack[Options]
    ) -> Generator[Chunk[Any]]: ...
    def stream(
        self, prompt: Prompt, *, output: object = None, **options: Unpack[Options]
    ) -> Generator[Chunk[Any]]:
        """Like `generate`, but yields chunks as the reply grows. The last one has the `result`."""
        return self._chunks(self._runner.start(prompt, {"output": output, **options}, streamed=True))

    @overload
    def astream(
        self, prompt: Prompt, *, output: type[T], **options: Unpack[Options]
    ) -> AsyncGenerator[Chunk[T]]: ...
    @overload
    def astream(
        self, prompt: Prompt, *, output: re.Pattern[str] | None = None, **options: Unpack[Options]
    ) -> AsyncGenerator[Chunk[str]]: ...
    @overload
    def astream(
        self, prompt: Prompt, *, output: TypeForm[T], **options: Unpack[Options]
    ) -> AsyncGenerator[Chunk[T]]: ...
    @overload
    def astream(
        self, prompt: Prompt, *, output: object, **options: Unpack[Options]
    ) -> AsyncGenerator[Chunk[Any]]: ...
    async def astream(
        self, prompt: Prompt, *, output: object = None, **options: Unpack[Options]
    ) -> AsyncGenerator[Chunk[Any]]:
        """`stream` for asyncio. Its arguments are checked when the first chunk is awaited."""
        completion = await self._runner.astart(prompt, {"output": output, **options}, streamed=True)
        async with aclosing(self._runner.arun(completion)) as chunks:
            async for chunk in chunks:
                if chunk.result:
                    _warn_if_closed_early([completion])
                yield chunk
        completion.result()

    @overload
    def batch(
        self, prompts: Iterable[Prompt], *, output: type[T], **options: Unpack[BatchOptions]
    ) -> Outcomes[T]: ...
    @overload
    def batch(
        self, prompts: Iterable[Prompt], *, output: None = None, **options: Unpack[BatchOptions]
    ) -> Outcomes[Any]: ...
    @overload
    def batch(
        self, prompts: Iterable[Prompt], *, output: TypeForm[T], **options: Unpack[BatchOptions]
    ) -> Outcomes[T]: ...
    @overload
    def batch(
        self, prompts: Iterable[Prompt], *, output: object, **options: Unpack[BatchOptions]
    ) -> Outcomes[Any]: ...
    def batch(
        self,
        prompts: Iterable[Prompt],
        *,
        output: object = None,
        per_prompt: Sequence[Mapping[str, Any]] | None = None,
        parallel: int = PARALLEL,
        **options: Unpack[Options],
    ) -> Outcomes[Any]:
        """Answer many prompts, up to `parallel` at a time. One that fails has its exception in its place.

        The options hold for every prompt, except that `images`, and `output` if it is a list, have an entry
        for each. `per_prompt` is a dict of options for each prompt, which override the others.
        """
        shared, requests = split_batch(prompts, {"output": output, **options}, per_prompt)
        self._runner.check_shared(shared)
        ended: list[Completion] = []
        outcomes = dict(self._runner.outcomes(requests, parallel, ended.append))
        _warn_if_closed_early(ended)
        return [outcomes[index] for index in range(len(requests))]

    @overload
    def extract(
        self, text: str, *, output: type[T], **options: Unpack[ExtractOptions]
    ) -> Extraction[list[T]]: ...
    @overload
    def extract(
        self, text: str, *, output: object, **options: Unpack[ExtractOptions]
    ) -> Extraction[list[Any]]: ...
    def extract(
        self,
        text: str,
        *,
        output: object,
        chunk_tokens: int = CHUNK_TOKENS,
        parallel: int = PARALLEL,
        **options: Unpack[Options],
    ) -> Extraction[list[Any]]:
        """Every record in a text of any length, in the text's order. `output` describes one record.

        The model reads overlapping chunks, and the options hold for each. See docs/documents.md.
        """
        from gbnf.documents.extraction import Extractor

        settings = {"output": output, **options}
        extractor = Extractor(self._runner, self._vocabulary, settings, chunk_tokens, parallel)
        return extractor.read(text, extractor.chunks(checks.text("text", text))).as_result(text)

    def _chunks(self, completion: Completion) -> Generator[Chunk[Any]]:
        for chunk in self._runner.run(completion):
            if chunk.result:
                _warn_if_closed_early([completion])
            yield chunk
        completion.result()


def runner_of(model: Model) -> Runner:
    """The inside of a model."""
    return model._runner


def _warn_if_closed_early(completions: Sequence[Completion]) -> None:
    if count := sum(completion.was_closed_early for completion in completions):
        subject = "the result was" if len(completions) == 1 else f"{count} of the results were"
        warnings.warn(
            f"{subject} closed early to fit max_tokens or the context: valid, but perhaps cut short",
            stacklevel=3,
        )
