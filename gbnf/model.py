"""`load` and the model that it returns."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

from gbnf import checks
from gbnf.chat.request import make_request
from gbnf.decoding.jump_forward import JumpForward
from gbnf.errors import Error
from gbnf.llama import library
from gbnf.llama.context import Context, default_threads
from gbnf.llama.weights import Weights
from gbnf.models.sources import resolve
from gbnf.options import BatchOptions, Options, checked, split_batch
from gbnf.results import Chunk, Result, TraceStep
from gbnf.runtime.backend import Backend
from gbnf.runtime.scheduler import Loop
from gbnf.runtime.sequence import Completion
from gbnf.sampling.chain import SamplerChain
from gbnf.vocabulary import Vocabulary, tokenizer_of

if TYPE_CHECKING:
    from typing_extensions import Self, TypeForm, Unpack

    from gbnf.llama.vision import Projector

T = TypeVar("T")
Key = TypeVar("Key")
Prompt: TypeAlias = str | Sequence[Mapping[str, Any]]
Outcomes: TypeAlias = list[Result[T] | Exception]

_DEFAULT_CONTEXT = 8192
_CONTEXT_RANGE = (16, 2**24)
_MOST_THREADS = 512
_PARALLEL = 16


def load(
    source: str | os.PathLike[str] | None = None,
    *,
    mmproj: str | os.PathLike[str] | None = None,
    n_ctx: int | None = None,
    n_threads: int | None = None,
    n_gpu_layers: int = -1,
    verbose: bool = False,
) -> Model:
    """Open a GGUF file, `owner/repo/file.gguf` on the Hub, or a safetensors repository or folder.

    Without a source it is `GBNF_MODEL`, or else SmolLM2-360M-Instruct. `mmproj` is a vision model's
    projector. `n_ctx` defaults to the length that the model was trained on, up to 8192. `n_gpu_layers=-1`
    puts every layer on the GPU, if there is one. `verbose` shows llama.cpp's log.
    """
    n_ctx = None if n_ctx is None else checks.integer("n_ctx", n_ctx, *_CONTEXT_RANGE)
    threads = checks.integer(
        "n_threads", default_threads() if n_threads is None else n_threads, 1, _MOST_THREADS
    )
    n_gpu_layers = checks.integer("n_gpu_layers", n_gpu_layers, -1, 2**31 - 1)
    library.set_verbose(checks.flag("verbose", verbose))
    files = resolve(source, mmproj)
    with ExitStack() as on_failure:
        weights = on_failure.enter_context(closing(Weights(files.model, n_gpu_layers=n_gpu_layers)))
        projector = None
        if files.mmproj is not None:
            from gbnf.llama.vision import Projector

            projector = on_failure.enter_context(closing(Projector(files.mmproj, weights, n_threads=threads)))
        trained = weights.n_ctx_train or _DEFAULT_CONTEXT
        if n_ctx is not None and n_ctx > trained:
            warnings.warn(f"n_ctx is {n_ctx}, but the model was trained on {trained} tokens", stacklevel=2)
        context = Context(
            weights, projector, n_ctx=n_ctx or min(trained, _DEFAULT_CONTEXT), n_threads=threads
        )
        on_failure.pop_all()
    return Model(context, Vocabulary(weights.tokenizer), files.model, projector)


class Model:
    """A loaded model, from `gbnf.load`. It is a context manager, and safe to use from several threads."""

    def __init__(
        self, backend: Backend, vocabulary: Vocabulary, path: Path, projector: Projector | None = None
    ) -> None:
        self._loop = Loop(backend)
        self._vocabulary = vocabulary
        self._tokenizer = tokenizer_of(vocabulary)
        self._path = path
        self._projector = projector
        self._jump_forward = JumpForward(self._tokenizer)

    @property
    def path(self) -> Path:
        """The model's GGUF file."""
        return self._path

    @property
    def n_ctx(self) -> int:
        """How many tokens a prompt and its reply may have together."""
        return self._loop.backend.n_ctx

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    def close(self) -> None:
        """Free the model's memory. A call in another thread finishes or raises `ModelError`."""
        self._loop.close()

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
        completion = self._complete(prompt, {"output": output, **options})
        _warn_if_closed_early([completion])
        return _result(completion)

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
        return self._chunks(self._start(prompt, {"output": output, **options}))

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
        parallel: int = _PARALLEL,
        **options: Unpack[Options],
    ) -> Outcomes[Any]:
        """Answer many prompts, up to `parallel` at a time. One that fails has its exception in its place.

        The options hold for every prompt, except that `images`, and `output` if it is a list, have an entry
        for each. `per_prompt` is a dict of options for each prompt, which override the others.
        """
        shared, requests = split_batch(prompts, {"output": output, **options}, per_prompt)
        self._check_shared_options(shared)
        finished = dict(self._complete_many(requests, parallel))
        outcomes = [finished[index] for index in range(len(requests))]
        _warn_if_closed_early([each for each in outcomes if isinstance(each, Completion)])
        return [_outcome(each) for each in outcomes]

    def _run_many(
        self, requests: Iterable[tuple[Key, Prompt, Mapping[str, Any]]], *, parallel: int = _PARALLEL
    ) -> Iterator[tuple[Key, Result[Any] | Exception]]:
        """Outcomes in the order in which they finish. Requests are read only as they are needed."""
        for key, completion in self._complete_many(requests, parallel):
            yield key, _outcome(completion)

    def _trace(self, prompt: Prompt, **options: Any) -> tuple[Result[Any], list[TraceStep]]:
        completion = self._complete(prompt, options, traced=True)
        _warn_if_closed_early([completion])
        return _result(completion), completion.steps

    def _start(self, prompt: Prompt, options: Mapping[str, Any], *, traced: bool = False) -> Completion:
        settings = checked(options)
        with self._loop.lock:
            self._loop.check_open()
            request = make_request(prompt, options.get("output"), settings, self._tokenizer, self._projector)
            return Completion(
                request, settings, self._tokenizer, self._jump_forward, self.n_ctx, traced=traced
            )

    def _complete(self, prompt: Prompt, options: Mapping[str, Any], *, traced: bool = False) -> Completion:
        # Held throughout, so that calls from other threads do not evict this one's tokens.
        with self._loop.lock:
            completion = self._start(prompt, options, traced=traced)
            for _ in self._loop.run([(None, completion)]):
                pass
        return completion

    def _chunks(self, completion: Completion) -> Generator[Chunk[Any]]:
        with closing(self._loop.run([(None, completion)])) as steps:
            for _ in steps:
                if completion.error is not None:
                    raise completion.error
                _warn_if_closed_early([completion])
                if chunk := completion.chunk():
                    yield chunk

    def _check_shared_options(self, options: Mapping[str, Any]) -> None:
        """A mistake that every prompt of a batch would share raises, in place of filling the list."""
        settings = checked(options)
        SamplerChain(settings)
        with self._loop.lock:
            self._loop.check_open()
            if options.get("output") is not None or settings["tools"]:
                make_request(".", options.get("output"), settings, self._tokenizer)

    def _complete_many(
        self, requests: Iterable[tuple[Key, Prompt, Mapping[str, Any]]], parallel: int
    ) -> Iterator[tuple[Key, Completion | Exception]]:
        def start(prompt: Prompt, options: Mapping[str, Any]) -> Completion | Exception:
            self._loop.check_open()
            try:
                return self._start(prompt, options)
            except (Error, TypeError, ValueError) as error:
                return error

        work = ((key, start(prompt, options)) for key, prompt, options in requests)
        with closing(self._loop.run(work, checks.integer("parallel", parallel, 1))) as steps:
            yield from ((key, each) for key, each in steps if isinstance(each, Exception) or each.is_over)


def _outcome(completion: Completion | Exception) -> Result[Any] | Exception:
    return completion if isinstance(completion, Exception) else completion.error or _result(completion)


def _result(completion: Completion) -> Result[Any]:
    if completion.error is not None:
        raise completion.error
    assert completion.result is not None
    return completion.result


def _warn_if_closed_early(completions: Sequence[Completion]) -> None:
    if count := sum(completion.was_closed_early for completion in completions):
        subject = "the result was" if len(completions) == 1 else f"{count} of the results were"
        warnings.warn(
            f"{subject} closed early to fit max_tokens or the context: valid, but perhaps cut short",
            stacklevel=3,
        )
