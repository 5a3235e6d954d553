"""Runs each shard as a Ray actor, which Ray starts again elsewhere when it or its node dies.

No message passes through Ray: each actor has its own connection to the broker.
"""

import logging
import threading
import warnings
from collections.abc import Callable

from ...common.errors import InputError
from ...common.ray_cluster import joined
from ..logs import log_to_stderr
from ..shard import Shard
from .one_shard import run_shard

log = logging.getLogger(__name__)

_RESTART_S = 2.0
_STOP_S = 30


class _Actor:
    def __init__(self, shard: Shard, metrics: str | None) -> None:
        self._shard, self._metrics = shard, metrics
        self._stop, self._ready = threading.Event(), threading.Event()
        log_to_stderr()
        import ray

        with warnings.catch_warnings(action="ignore"):  # Ray's property uses a name that Ray has deprecated
            if ray.get_runtime_context().was_current_actor_reconstructed:
                log.warning("worker %d was lost, and is starting again", shard.index)

    def run(self) -> str | None:
        """Gives the words of the error that ended it, if any."""
        try:
            run_shard(self._shard, self._metrics, self._stop, self._ready.set)
        except (InputError, OSError) as error:
            return str(error)

    def ready(self) -> None:
        self._ready.wait()

    def stop(self) -> None:
        self._stop.set()


def run_actors(
    address: str,
    shards: list[Shard],
    metrics: str | None,
    stop: threading.Event,
    on_ready: Callable[[], None],
) -> None:
    with joined(address) as ray:
        # Next to no CPU is reserved, so that the nodes that are left can take a dead one's shards.
        # With none at all, Ray would place them at random.
        kind = ray.remote(
            num_cpus=0.01,
            max_restarts=-1,
            max_task_retries=-1,
            max_concurrency=3,
            scheduling_strategy="SPREAD",
        )(_Actor)
        actors = [kind.remote(shard, metrics) for shard in shards]
        running, starting = (
            [actor.run.remote() for actor in actors],
            [actor.ready.remote() for actor in actors],
        )
        while not stop.wait(0.2):
            for ended in ray.wait(running, timeout=0)[0]:
                index = running.index(ended)
                if starting:
                    raise InputError(f"worker {index}: {ray.get(ended)}")
                log.warning("worker %d: %s; starting it again", index, ray.get(ended))
                stop.wait(_RESTART_S)
                running[index] = actors[index].run.remote()
            if starting and not (starting := ray.wait(starting, num_returns=len(starting), timeout=0)[1]):
                on_ready()
        for actor in actors:
            actor.stop.remote()
        for error_text in filter(
            None, ray.get(ray.wait(running, num_returns=len(running), timeout=_STOP_S)[0])
        ):
            raise InputError(error_text)
