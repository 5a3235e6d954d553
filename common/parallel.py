"""Maps a function over parts of a job: here, on this machine's cores, or on a Ray cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from .errors import InputError
from .ray_cluster import joined

T = TypeVar("T")
R = TypeVar("R")


class Parallel(ExitStack):
    """Its workers start when first needed, and serve until its `with` block ends.

    `ray` is a cluster's address. Its nodes must see our files under the same paths.
    """

    def __init__(self, workers: int = 1, ray: str | None = None) -> None:
        super().__init__()
        self._workers, self._address = workers, ray

    @property
    def parts(self) -> int:
        """How many parts keep all workers busy to the end."""
        if self._address:
            return 16 * max(self._workers, int(self._ray.cluster_resources().get("CPU", 1)))
        return 16 * self._workers if self._workers > 1 else 1

    def is_local(self, parts: int) -> bool:
        """Whether so many parts run in this process."""
        return not self._address and min(self._workers, parts) <= 1

    def map(self, function: Callable[[T], R], parts: Sequence[T]) -> Iterator[R]:
        """The results, in the parts' order."""
        if self.is_local(len(parts)):
            return map(function, parts)
        return self._on_ray(function, parts) if self._address else self._on_cores(function, parts)

    def call(self, function: Callable[[T], R], part: T) -> R:
        """The result for one part, from a worker on this machine."""
        (result,) = self._on_cores(function, [part])
        return result

    def stop(self) -> None:
        """End this machine's workers at once. A later call starts others."""
        if pool := vars(self).pop("_pool", None):
            self._lifeline.close()
            pool.shutdown()

    def _on_cores(self, function: Callable[[T], R], parts: Sequence[T]) -> Iterator[R]:
        tasks = []
        try:
            tasks += (self._pool.submit(function, part) for part in parts)
            yield from (task.result() for task in tasks)
        except futures.BrokenExecutor:
            self.stop()
            raise InputError(
                "a worker was killed, perhaps because memory ran out: try fewer --workers"
            ) from None
        finally:
            if not all(task.done() for task in tasks):  # none may go on writing once the caller clears up
                self.stop()

    def _on_ray(self, function: Callable[[T], R], parts: Sequence[T]) -> Iterator[R]:
        remote = self._ray.remote(_in_folder)
        for task in [remote.remote(Path.cwd(), function, part) for part in parts]:
            if isinstance(result := self._ray.get(task), InputError):
                raise result
            yield result

    @cached_property
    def _pool(self) -> futures.Executor:
        context = multiprocessing.get_context("spawn")
        theirs, self._lifeline = context.Pipe(duplex=False)
        return self.enter_context(futures.ProcessPoolExecutor(self._workers, context, _serve, (theirs,)))

    @cached_property
    def _ray(self) -> ModuleType:
        assert self._address
        return self.enter_context(joined(self._address))


HERE = Parallel()


def _serve(lifeline: Any) -> None:
    """End as soon as the parent lets go or dies, and not before."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=lambda: lifeline.poll(None) and os._exit(1), daemon=True).start()


def _in_folder(folder: Path, function: Callable[[T], R], part: T) -> R | InputError:
    try:
        os.chdir(folder)
        return function(part)
    except (InputError, OSError) as error:  # Ray would wrap a traceback around it
        return InputError(f"on the cluster: {error}")
