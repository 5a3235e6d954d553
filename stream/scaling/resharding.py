"""Divides the engines among a new set of shards, with no message lost.

New sessions subscribe, the old ones unsubscribe, and the old workers commit what was queued for them. Then
their checkpoints are divided. Each step is noted first, so that the next start finishes a change that was
cut short. A message that reaches both an old and a new session is dropped as a repeat.
"""

import logging
import shutil
import threading
from collections.abc import Callable
from contextlib import closing

from msgspec.structs import replace

from ...storage.checkpoints import load_checkpoint
from ...storage.locks import publishing
from ...storage.state_files import STATE
from ..mqtt.access import probe
from ..mqtt.client import Refused
from ..mqtt.connection import forget_session
from ..mqtt.inbox import Inbox
from ..shard import Shard
from ..state.checkpoint import Checkpoint
from .sharding import Sharding, assignable, load_sharding, save_sharding, write_checkpoint

log = logging.getLogger(__name__)

Drain = Callable[[list[Shard]], None]  # runs retiring shards until they have emptied their queues, or we stop


def reshard(shards: list[Shard], count: int, drain: Drain, stop: threading.Event) -> list[Shard]:
    """The `count` shards to run now. If `stop` is set meanwhile, they may be the old ones."""
    fleet, results, model = shards[0].fleet, shards[0].results, shards[0].model
    while not stop.is_set():
        sharding = _without_unused(load_sharding(results), shards[0])
        shards = sharding.shards(fleet, results, model)
        if sharding.following:
            _finish(shards, sharding.following, drain, stop)
        elif sharding.count != count or shards[0].overloaded_file.exists():
            following = Sharding(sharding.name, sharding.epoch + 1, count, assignable(fleet, results, count))
            _begin(sharding, following, following.shards(fleet, results, model), stop)
        else:
            break
    return shards


def _begin(sharding: Sharding, following: Sharding, new: list[Shard], stop: threading.Event) -> None:
    if not probe(new[0].fleet.broker).can_read:  # which needs both
        raise Refused(
            "to change the number of workers, the broker's ACL must let us read and write crankwatch/#"
        )
    log.info("dividing the engines among %d workers, from %d", following.count, sharding.count)
    undecided = save_sharding(replace(sharding, unused=tuple(shard.session for shard in new)), new[0].results)
    try:
        for shard in new:
            write_checkpoint(Checkpoint(topics=_subscribe(shard, [], stop)), shard.folder)
    except Refused:
        _without_unused(undecided, new[0])
        raise
    if not stop.is_set():
        save_sharding(replace(sharding, following=following), new[0].results)


def _finish(old: list[Shard], following: Sharding, drain: Drain, stop: threading.Event) -> None:
    retiring, results = [replace(shard, retiring=True) for shard in old], old[0].results
    for shard in retiring:  # their workers would do it too, but seconds later
        _subscribe(shard, _checkpoint(shard).topics, stop)
    drain(retiring)
    if stop.is_set():
        return
    checkpoints = list(map(_checkpoint, old))
    with publishing(results):  # no backup sees the engines half way
        for shard in following.shards(old[0].fleet, results, None):
            write_checkpoint(_share(checkpoints, shard), shard.folder)
        save_sharding(replace(following, unused=tuple(shard.session for shard in old)), results)


def _without_unused(sharding: Sharding, shard: Shard) -> Sharding:
    for session in sharding.unused:
        forget_session(shard.fleet.broker, session)
        with publishing(shard.results):
            shutil.rmtree(shard.results / STATE / session, ignore_errors=True)
    return save_sharding(replace(sharding, unused=()), shard.results) if sharding.unused else sharding


def _subscribe(shard: Shard, previous: list[str], stop: threading.Event) -> list[str]:
    """Acknowledges nothing. Gives the session's filters."""
    with closing(Inbox(shard.fleet.broker, shard.session, shard.filters(), previous)) as inbox:
        inbox.open()
        while not (inbox.subscribed or stop.is_set()):
            inbox.receive()
        return inbox.subscriptions


def _checkpoint(shard: Shard) -> Checkpoint:
    return load_checkpoint(shard.folder, Checkpoint)


def _share(checkpoints: list[Checkpoint], shard: Shard) -> Checkpoint:
    engines = {name: old.engines[name] for old in checkpoints for name in old.engines if shard.owns(name)}
    own = Checkpoint(topics=_checkpoint(shard).topics, engines=engines)
    for checkpoint in checkpoints:
        own.models |= checkpoint.models
        own.actions |= checkpoint.actions
        own.siblings |= checkpoint.siblings
        own.ahead |= {name: spans for name, spans in checkpoint.ahead.items() if shard.owns(name)}
        own.outbox.critical |= checkpoint.outbox.critical
        own.outbox.outage_us = own.outbox.outage_us or checkpoint.outbox.outage_us
        for destination, waiting in checkpoint.outbox.waiting.items() if shard.index == 0 else ():
            own.outbox.waiting.setdefault(destination, []).extend(waiting)
    return own
