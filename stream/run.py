"""`crankwatch run`: one worker in this process, or several in processes of their own or on Ray."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ..schemas.config.fleet_file import Fleet
from ..schemas.model import load_model
from ..storage.compaction.compactor import Compactor
from ..storage.listings import write_listings
from .mqtt.connection import connect
from .notify.routes import routes_of
from .scaling.discovery import LISTENED, Scout
from .scaling.one_shard import OnCommit, run_shard
from .scaling.sharding import shards_of


def run_fleet(
    fleet: Fleet,
    results: Path,
    stop: threading.Event,
    on_ready: Callable[[], None],
    *,
    model: Path | None = None,
    workers: int = 1,
    ray: str | None = None,
    metrics: str | None = None,
    on_commit: OnCommit | None = None,
) -> None:
    """Work until `stop` is set. `on_commit` hears only a single worker in this process."""
    # These mistakes are told at once, and before anything is written.
    if model:
        load_model(model)
    routes_of(fleet)
    connect(fleet.broker).disconnect()
    with ExitStack() as stack:
        shards = stack.enter_context(shards_of(fleet, results, model, workers))
        write_listings(results, fleet, fleet.engines)
        compactor = Compactor(results, fleet.storage)
        compactor.start()
        stack.callback(compactor.stop)
        if workers > 1:
            done, subscribed = threading.Event(), threading.Event()
            scout = threading.Thread(target=Scout(fleet, results, workers).run, args=(done, subscribed))
            scout.start()
            stack.callback(scout.join)
            stack.callback(done.set)
            subscribed.wait(10)
        else:  # a single worker's session misses no engine
            (results / LISTENED).unlink(missing_ok=True)
        if ray:
            from .scaling.ray_actors import run_actors

            run_actors(ray, shards, metrics, stop, on_ready)
        elif workers > 1:
            from .scaling.processes import run_processes

            run_processes(shards, metrics, stop, on_ready)
        else:
            run_shard(shards[0], metrics, stop, on_ready, on_commit)
