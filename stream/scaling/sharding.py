"""How a results folder's engines are divided among shards, and how that changes with no message lost."""

import logging
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec

from ...common.errors import InputError
from ...schemas.config.fleet_file import Fleet
from ...storage import parquet
from ...storage.commits import CHECKPOINT
from ...storage.locks import only_one
from ...storage.state_files import STATE, load, save
from ..mqtt.connection import address_of, connect, forget_session, subscribe
from ..shard import Discovered, Shard, discovered_file
from ..state.checkpoint import Checkpoint
from ..worker import Worker
from .session_guard import HOME, place_of, refuse_copy

log = logging.getLogger(__name__)


class Layout(msgspec.Struct, frozen=True):
    name: str  # tells this folder's MQTT sessions from another's
    epoch: int
    count: int

    def shards(self, fleet: Fleet, results: Path, model: Path | None) -> list[Shard]:
        stem = f"cw-{self.name}-{self.epoch}-{self.count}"
        return [
            Shard(fleet, results, model, f"{stem}-{index}", index, self.count) for index in range(self.count)
        ]


@contextmanager
def shards_of(
    fleet: Fleet, results: Path, model: Path | None = None, count: int = 1
) -> Iterator[list[Shard]]:
    """Lock the folder, and give `count` shards that hold all its engines."""
    address_of(fleet.broker)
    results, model = results.absolute(), model.absolute() if model else None
    parquet.create_tables(results)
    try:
        lock = only_one("run", results).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another crankwatch is already running on {results}") from None
    with lock:
        if not (results / STATE).exists():
            _create(Layout(os.urandom(4).hex(), 0, count), results)
        layout = load(results / STATE / "layout", Layout)
        refuse_copy(layout.shards(fleet, results, model)[0])
        if layout.count != count:
            log.info("moving the engines from %d to %d workers", layout.count, count)
            old, layout = layout.shards(fleet, results, model), Layout(layout.name, layout.epoch + 1, count)
            _move(old, layout.shards(fleet, results, model), layout)
        yield layout.shards(fleet, results, model)


def _create(layout: Layout, results: Path) -> None:
    fresh = (results / STATE).with_suffix(".new")
    shutil.rmtree(fresh, ignore_errors=True)
    for shard in layout.shards(Fleet(), results, None):
        _settle(Checkpoint(), fresh / shard.session)
    save({}, fresh / discovered_file(results).name)
    save(layout, fresh / "layout")
    (fresh / HOME).write_bytes(place_of(results))
    parquet.sync_folder(fresh)
    fresh.rename(results / STATE)
    parquet.sync_folder(fresh.parent)


def _settle(checkpoint: Checkpoint, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save(checkpoint, folder / CHECKPOINT)
    parquet.sync_folder(folder)


def _move(old: list[Shard], new: list[Shard], layout: Layout) -> None:
    """New sessions subscribe before the old ones are emptied. What reaches both is dropped as a repeat."""
    results, broker = old[0].results, old[0].fleet.broker
    _list_engines(old)
    for shard in new:
        client = connect(broker, session=shard.session)
        subscribe(client, shard.topics())
        client.disconnect()
    with ThreadPoolExecutor(len(old)) as pool:
        checkpoints = list(pool.map(_drain, old))
    _list_engines(old)
    for shard in new:
        _settle(_share(checkpoints, shard), shard.folder)
    parquet.sync_folder(results / STATE)
    save(layout, results / STATE / "layout")
    parquet.sync_folder(results / STATE)
    for shard in old:
        shutil.rmtree(shard.folder)
        forget_session(broker, shard.session)


def _list_engines(shards: list[Shard]) -> None:
    path = discovered_file(shards[0].results)
    known = {name: {} for shard in shards for name in load(shard.folder / CHECKPOINT, Checkpoint).engines}
    save(load(path, Discovered) | known, path)


def _drain(shard: Shard) -> Checkpoint:
    with Worker(shard) as worker:
        return worker.drain()


def _share(checkpoints: list[Checkpoint], shard: Shard) -> Checkpoint:
    engines = {name: old.engines[name] for old in checkpoints for name in old.engines if shard.owns(name)}
    own = Checkpoint(topics=shard.topics(), engines=engines)
    for checkpoint in checkpoints:
        own.models |= checkpoint.models
        own.actions |= checkpoint.actions
        own.siblings |= checkpoint.siblings
        for destination, letters in checkpoint.outbox.waiting.items() if shard.owns(None) else ():
            own.outbox.waiting.setdefault(destination, []).extend(letters)
    return own
