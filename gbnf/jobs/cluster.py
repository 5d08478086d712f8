"""Runs a job's tasks on Ray, which places them and runs again those whose worker dies."""

import logging
import os
import pickle
import re
import socket
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from typing import Any
from unittest import mock

from gbnf.errors import Error
from gbnf.jobs.errors import JobError
from gbnf.jobs.identity import model_mark
from gbnf.jobs.outcome import Outcome
from gbnf.jobs.user_code import is_own
from gbnf.jobs.worker import Numbered, Work, run_tasks
from gbnf.llama.context import default_threads
from gbnf.model import Model
from gbnf.models.sources import ModelFiles, default_model, resolve

LOCAL = "local"
_FIRST_CHUNK_ROWS = 4
_MAX_CHUNK_ROWS = 32
_CHUNKS_AHEAD = 8  # For each worker. Finished rows wait in memory for the ones before them.
_CLUSTER_THREADS = 4
_RETRIES = 5
_CONNECT_SECONDS = 15

_loaded: dict[str, Model] = {}  # In a worker process, which Ray gives to one job only: its model, by mark.


@dataclass(frozen=True)
class RayRunner:
    """`address` is "local" for an instance of the job's own, or whatever `ray.init` takes."""

    address: str
    workers: int | None = None
    gpus: float = 0

    def __post_init__(self) -> None:
        if find_spec("ray") is None:
            raise JobError("--ray needs an extra: pip install 'llama-gbnf[ray]'")

    def load_options(self, work: Work, threads: int) -> dict[str, Any]:
        """Ray lets a task see GPUs that it did not reserve, which are other tasks' to use."""
        return {**work.load_options, "n_threads": threads} | ({} if self.gpus else {"n_gpu_layers": 0})

    def __call__(
        self, work: Work, files: ModelFiles, tasks: Iterable[Numbered]
    ) -> Generator[tuple[int, Outcome], None, None]:
        threads = work.load_options.get("n_threads")
        if self.address == LOCAL:
            workers = self.workers or max(2, default_threads() // (threads or _CLUSTER_THREADS))
            threads = threads or max(1, default_threads() // workers)
            work = replace(work, model=str(files.model), mmproj=str(files.mmproj) if files.mmproj else None)
            connection = local_ray(n_cpus=workers * threads)
        else:
            model = work.model or default_model()
            work = replace(work, model=_absolute(model), mmproj=_absolute(work.mmproj))
            connection = _connected(self.address)
        with connection as ray:
            cpus = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
            threads = threads or min(_CLUSTER_THREADS, max(cpus) or _CLUSTER_THREADS)
            work = replace(work, load_options=self.load_options(work, threads))
            if self.address == LOCAL and self.gpus > ray.cluster_resources().get("GPU", 0):
                raise JobError(f"Ray finds too few GPUs on this machine for --worker-gpus {self.gpus:g}")
            as_task = ray.remote(num_cpus=threads, num_gpus=self.gpus, max_retries=_RETRIES, max_calls=0)
            submit = partial(as_task(_run_chunk).remote, _put(ray, work), model_mark(files))
            workers = self.workers or max(1, sum(count // threads for count in cpus))
            yield from _gather(ray, submit, iter(tasks), workers)


def _put(ray: Any, work: Work) -> Any:
    """Stores the work in Ray, with the code of the user's own modules, which a worker may not have."""
    with ExitStack() as registered:
        for name, module in list(sys.modules.items()):
            if is_own(module) and module.__name__ == name:
                ray.cloudpickle.register_pickle_by_value(module)
                registered.callback(ray.cloudpickle.unregister_pickle_by_value, module)
        try:
            return ray.put(work)
        except (TypeError, pickle.PicklingError) as error:
            raise JobError(f"the class, or what its validators use, cannot go to Ray: {error}") from error


def _gather(ray: Any, submit: Any, tasks: Iterator[Numbered], workers: int) -> Iterator[tuple[int, Outcome]]:
    running: dict[Any, tuple[int, list[Numbered]]] = {}
    submitted = 0
    while True:
        oldest = min((order for order, _ in running.values()), default=submitted)
        while len(running) < workers and submitted - oldest < workers * _CHUNKS_AHEAD:
            # Small chunks first, so that a short job uses every worker and a long one soon shows progress.
            size = min(_MAX_CHUNK_ROWS, _FIRST_CHUNK_ROWS * (1 + submitted // workers))
            if not (chunk := list(islice(tasks, size))):
                break
            running[submit([(number, task.with_image_data()) for number, task in chunk])] = submitted, chunk
            submitted += 1
        if not running:
            return
        for ready in ray.wait(list(running), timeout=1)[0]:
            _, chunk = running.pop(ready)
            try:
                outcomes = ray.get(ready)
            except ray.exceptions.RayError as error:
                raise JobError(
                    f"Ray gave up on lines {chunk[0][1].line} to {chunk[-1][1].line}. The rows so "
                    f"far are safe; run the same command to resume. Ray says: {error}"
                ) from error
            if isinstance(outcomes, Error):
                raise JobError(f"on a Ray worker: {outcomes}")
            yield from outcomes


def _run_chunk(work: Work, mark: str, chunk: list[Numbered]) -> list[tuple[int, Outcome]] | Error:
    """Runs in a worker. Ray keeps the process between tasks, so the model is loaded once."""
    try:
        if mark not in _loaded:
            files = resolve(work.model, work.mmproj)
            if model_mark(files) != mark:
                raise JobError(f"{files.model} is not the same model as on the machine that started the job")
            _loaded[mark] = work.load(files)
        return list(run_tasks(_loaded[mark], work, chunk))
    except Error as error:
        return error


def _absolute(source: str | None) -> str | None:
    """Workers start in other folders. A name on the Hub stays as it is."""
    return os.path.abspath(path) if source and os.path.exists(path := os.path.expanduser(source)) else source


@contextmanager
def local_ray(*, n_cpus: int) -> Iterator[Any]:
    """A Ray instance that listens on loopback only and contacts no other host."""
    # Ray reads these when it is imported, and its own processes inherit them.
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with mock.patch.dict(os.environ, settings):
        node, ray_constants = import_module("ray._private.node"), import_module("ray._private.ray_constants")

        # Even with the dashboard and usage reporting off, the API server starts, only to ask the cloud
        # providers' metadata addresses where it runs. Ray has no option against that.
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(node.Node, "start_api_server"),
            _connected(LOCAL, num_cpus=n_cpus, include_dashboard=False, object_store_memory=1 << 29) as ray,
        ):
            yield ray


@contextmanager
def _connected(address: str, **options: object) -> Iterator[Any]:
    ray = import_module("ray")

    try:
        try:
            # Ray itself would try a wrong address for many minutes.
            if place := re.fullmatch(r"(?:ray://)?\[?([^/]+?)\]?:(\d+)", address):
                socket.create_connection((place[1], int(place[2])), _CONNECT_SECONDS).close()
            ray.init(address=address, logging_level=logging.ERROR, **options)
        except Exception as error:  # Ray raises built-in kinds as well as its own.
            what = "start Ray" if address == LOCAL else f"connect to Ray at {address}"
            raise JobError(f"cannot {what}: {error}") from error
        yield ray
    finally:
        ray.shutdown()
