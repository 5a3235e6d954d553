"""Keeps a site that was restored from a backup from counting time that head office has already."""

from ...operators.windowing.windowed import Windowed
from ...schemas.limits import MAX_TIME_S
from ...schemas.signals import SECOND
from ...storage.commits import Store
from ...storage.outgoing import LINK
from ...storage.state_files import STATE
from ..shard import Shard
from ..state.checkpoint import Checkpoint
from ..state.packed_engines import PackedEngines, restore

_HAS_FORWARDED = f"{STATE}/has-forwarded"  # a backup keeps this file, but not the state of the link


def end_streams_if_restored(shards: list[Shard]) -> None:
    """Call it before the link's folder is made.

    The site went on after the backup, so head office has its open minutes and the time that followed.
    """
    results = shards[0].results
    if (results / _HAS_FORWARDED).exists() and not (results / LINK).exists():
        for shard in shards:
            _end_streams(shard)
    (results / LINK).mkdir(exist_ok=True)
    (results / _HAS_FORWARDED).touch()


def _end_streams(shard: Shard) -> None:
    store = Store(shard.results, shard.folder, Checkpoint)
    engines = restore(store.checkpoint, store.path)
    for name, state in engines.items():  # the rows that this gives are dropped
        state.windower.flush(shard.fleet.type_of(name), Windowed())
        state.summary.stopped(round(MAX_TIME_S * SECOND))
    store.checkpoint.engines = PackedEngines(engines)
    store.commit([])
