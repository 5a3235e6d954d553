"""`crankwatch run`: one worker in this process, or several in processes of their own or on Ray."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path

from ..schemas.config.fleet_file import Fleet
from ..schemas.model import load_model
from ..storage.compaction.compactor import Compactor
from ..storage.listings import write_listings
from ..storage.outgoing import LINK
from .mqtt.connection import connect
from .notify.routes import routes_of
from .scaling.one_shard import OnCommit, run_shard
from .scaling.resharding import reshard
from .scaling.sharding import shards_of
from .shard import Shard
from .sites.office_connection import checked_settings
from .sites.restored import end_streams_if_restored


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
    take_over: bool = False,
) -> None:
    """Work until `stop` is set. `on_commit` hears only a single worker in this process."""

    def run(shards: list[Shard], on_ready: Callable[[], None], is_over: Callable[[], bool]) -> None:
        with _set_when(lambda: stop.is_set() or is_over()) as over:
            if ray:
                from .scaling.ray_actors import run_actors

                run_actors(ray, shards, metrics, over, on_ready)
            elif len(shards) > 1:
                from .scaling.processes import run_processes

                run_processes(shards, metrics, over, on_ready)
            else:
                run_shard(shards[0], metrics, over, on_ready, on_commit)

    def drain(retiring: list[Shard]) -> None:
        drained = threading.Event()
        run(retiring, drained.set, drained.is_set)

    # These mistakes are told at once, and before anything is written.
    if model:
        load_model(model)
    routes_of(fleet)
    if fleet.head_office:
        checked_settings(fleet.head_office)
    connect(fleet.broker).disconnect()
    compactor = Compactor(results.absolute(), fleet.storage)
    compactor.delete_expired(time.time_ns(), wait=False)  # on a full disk, nothing else could start
    with (
        shards_of(fleet, results, model, workers, take_over=take_over) as shards,
        compactor,
        _forwarding(fleet, shards) as start_forwarding,
    ):

        @cache
        def on_first_ready() -> None:
            start_forwarding()
            on_ready()

        write_listings(results, fleet, fleet.engines)
        while (shards := reshard(shards, workers, drain, stop)) and not stop.is_set():
            run(shards, on_first_ready, shards[0].overloaded_file.exists)


def _forwarding(fleet: Fleet, shards: list[Shard]) -> AbstractContextManager[Callable[[], None]]:
    if fleet.head_office:
        end_streams_if_restored(shards)
    if not ((results := shards[0].results) / LINK).exists():
        return nullcontext(lambda: None)
    from .sites.uplink import forwarding  # it loads polars, which a worker can do without

    return forwarding(fleet, results)


@contextmanager
def _set_when(condition: Callable[[], bool]) -> Iterator[threading.Event]:
    event = threading.Event()

    def watch() -> None:
        while not (condition() or event.wait(0.1)):
            pass
        event.set()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield event
    finally:
        event.set()
