"""Maps a function over parts of a job: here, on this machine's cores, or on a Ray cluster."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..schemas.errors import InputError
from .cluster import joined

T = TypeVar("T")
R = TypeVar("R")


class Spread(NamedTuple):
    workers: int = 1
    ray: str | None = None  # a cluster's address. Its nodes must see our files under the same paths.

    def is_local(self, parts: int) -> bool:
        """Whether so many parts run in this process."""
        return not self.ray and min(self.workers, parts) <= 1

    def map(self, function: Callable[[T], R], parts: Sequence[T]) -> Iterator[R]:
        """The results, in the parts' order."""
        if self.is_local(len(parts)):
            yield from map(function, parts)
        elif self.ray:
            with joined(self.ray) as ray:
                task = ray.remote(_in_folder)
                for result in [task.remote(Path.cwd(), function, part) for part in parts]:
                    if isinstance(result := ray.get(result), InputError):
                        raise result
                    yield result
        else:
            context, deaf = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
            with ProcessPoolExecutor(min(self.workers, len(parts)), context, signal.signal, deaf) as pool:
                yield from pool.map(function, parts)


HERE = Spread()


def _in_folder(folder: Path, function: Callable[[T], R], part: T) -> R | InputError:
    try:
        os.chdir(folder)
        return function(part)
    except (InputError, OSError) as error:  # Ray would wrap a traceback around it
        return InputError(f"on the cluster: {error}")
