"""How a results folder's engines are divided among shards."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from ...common.errors import InputError
from ...common.files import sync_folder
from ...schemas.config.fleet_file import Fleet
from ...storage import parquet
from ...storage.analysis_state import ANALYSIS, analysis_store, live_engines
from ...storage.checkpoints import CheckpointWriter
from ...storage.commits import Store
from ...storage.locks import only_one, running
from ...storage.outgoing import LINK
from ...storage.state_files import STATE, load, save
from ..mqtt.address import address_of
from ..shard import Shard
from ..state.checkpoint import Checkpoint
from .session_guard import refuse_copy, settle_in

_FILE = "layout"
_DISCOVERED = "discovered"  # format 1 listed there the engines that the fleet file did not


class Sharding(msgspec.Struct, frozen=True):
    name: str  # tells this folder's MQTT sessions from another's
    epoch: int
    count: int
    assigned: frozenset[str] | None = None  # None in format 1
    following: "Sharding | None" = None  # the engines are on their way to this one
    unused: tuple[str, ...] = ()  # sessions that the broker is to forget

    def shards(self, fleet: Fleet, results: Path, model: Path | None) -> list[Shard]:
        stem, assigned = f"cw-{self.name}-{self.epoch}-{self.count}", self.assigned or frozenset()
        return [
            Shard(fleet, results, model, f"{stem}-{index}", index, self.count, assigned)
            for index in range(self.count)
        ]


def load_sharding(results: Path) -> Sharding:
    return load(results / STATE / _FILE, Sharding)


def save_sharding(sharding: Sharding, results: Path) -> Sharding:
    sync_folder(results / STATE)
    save(sharding, results / STATE / _FILE)
    sync_folder(results / STATE)
    return sharding


def assignable(fleet: Fleet, results: Path, count: int) -> frozenset[str]:
    """All engines that are listed or have been heard."""
    return frozenset([*fleet.engines, *live_engines(results).engines] if count > 1 else ())


def write_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    CheckpointWriter(folder).save(checkpoint)
    sync_folder(folder)


@contextmanager
def shards_of(
    fleet: Fleet, results: Path, model: Path | None = None, count: int = 1, *, take_over: bool = False
) -> Iterator[list[Shard]]:
    """Lock the folder, and give its shards. A new folder gets `count` of them."""
    address_of(fleet.broker)
    results, model = results.absolute(), model.absolute() if model else None
    parquet.create_tables(results)
    with running(results):
        if not (results / STATE).exists() and (results / LINK).exists():
            raise InputError(f"{results} is head office's folder: `run` needs one of its own")
        if not (results / STATE).exists():
            _create(Sharding(os.urandom(4).hex(), 0, count, assignable(fleet, results, count)), results)
        if (sharding := load_sharding(results)).assigned is None:
            discovered = load(results / STATE / _DISCOVERED, dict[str, msgspec.Raw])
            assigned = assignable(fleet, results, sharding.count).union(discovered)
            sharding = save_sharding(msgspec.structs.replace(sharding, assigned=assigned), results)
        shards = sharding.shards(fleet, results, model)
        refuse_copy(shards[0], take_over=take_over)
        _adopt_analysed(shards)
        yield shards


def _create(sharding: Sharding, results: Path) -> None:
    fresh = (results / STATE).with_suffix(".new")
    shutil.rmtree(fresh, ignore_errors=True)
    for shard in sharding.shards(Fleet(), results, None):
        write_checkpoint(Checkpoint(), fresh / shard.session)
    save(sharding, fresh / _FILE)
    sync_folder(fresh)
    fresh.rename(results / STATE)
    settle_in(results)
    sync_folder(fresh.parent)


def _adopt_analysed(shards: list[Shard]) -> None:
    """Go on from the states that `analyze` has left, unless it is at work now."""
    results = shards[0].results
    if not (results / ANALYSIS).exists():
        return
    with suppress(filelock.Timeout), only_one("analyze", results).acquire(blocking=False):
        analysis = analysis_store(results)
        for shard in shards if analysis.checkpoint.engines else ():
            store = Store(results, shard.folder, Checkpoint)
            newer = analysis.checkpoint.newer_than(own := store.checkpoint.engines)
            store.checkpoint.engines = {**own, **{name: newer[name] for name in filter(shard.owns, newer)}}
            store.checkpoint.actions |= analysis.checkpoint.actions
            store.commit([])
        analysis.checkpoint.engines, analysis.checkpoint.origins = {}, {}
        analysis.commit([])
        analysis.close()
