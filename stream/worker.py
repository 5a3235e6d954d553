"""The live worker: receive, process, commit, and only then acknowledge."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

import msgspec

from ..operators.pipeline import IDLE_S, EngineState, Pipeline
from ..schemas.errors import InputError
from ..schemas.mapping import Decoder
from ..schemas.state import unpack
from ..schemas.tables import Row
from ..schemas.tables.alerts import AlertRow
from ..schemas.tables.signal import RejectRow
from .actions import Actions
from .checkpoint import Checkpoint, damaged
from .inbox import Inbox
from .journal import Delivery, Journal
from .metrics import Metrics
from .models import ModelFiles
from .notify import Notifier
from .packed import PackedEngines
from .redelivery import Redeliveries
from .rejects import Rejects
from .shard import Shard, discovered_file, engine_of
from .stamp import Stamp
from .store import Store

log = logging.getLogger(__name__)

COMMIT_S = 2.0
_COMMIT_MESSAGES, _COMMIT_BYTES = 30_000, 256 * 2**20
_JOURNALED = 1024  # messages held for the journal. A broker that allows more in flight gets a commit instead.
_PARTING_S, _PARTING_IDLE_S = 1.5, 0.4


class Worker:
    """Runs one shard's pipeline between the broker and the results folder. Use it in a `with` block."""

    def __init__(self, shard: Shard, on_commit: Callable[[list[Row]], None] | None = None) -> None:
        self._shard, self._on_commit, self.metrics = shard, on_commit, Metrics()
        self._store = store = Store(shard.results, shard.folder)
        self._decoder = Decoder(shard.fleet, store.checkpoint.siblings)
        self._pipeline = Pipeline(shard.fleet, engines=_restore(store.checkpoint, store.path))
        store.checkpoint.engines = PackedEngines(self._pipeline)
        self._pipeline.diagnosers.described = store.checkpoint.models
        self._models = ModelFiles(self._pipeline, shard.model, shard.results)
        self._journal, self._redeliveries = Journal(store.staging), Redeliveries(store.checkpoint.deliveries)
        self._actions, self._rejects = Actions(shard.results), Rejects()
        self._discoveries = Stamp(discovered_file(shard.results))
        self._inbox = Inbox(
            shard.fleet.broker, shard.session, store.checkpoint.topics, store.require_ownership
        )
        self._notifier = Notifier(store.checkpoint.outbox, shard.fleet.notify, self._inbox.announce)
        self._rows: list[Row] = []
        self._unsaved: list[Delivery] = []  # neither committed nor in the journal
        self._messages = self._bytes = 0  # since the last commit
        self._committed_at = self._ticked_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._inbox.close()
        self._notifier.close()

    def run(self, stop: threading.Event, on_ready: Callable[[], None] = lambda: None) -> None:
        """Work until `stop` is set, then commit."""
        self._start()
        while not self._inbox.subscribed and not stop.is_set():
            self._step()
        on_ready()
        while not stop.is_set():
            try:
                self._step()
            except OSError as error:
                self._await_disk(error, stop)
        # Streams that have ended give up their last cycles. The others go on from the checkpoint.
        deadline = time.monotonic() + _PARTING_S
        while self._inbox.connected and time.monotonic() < deadline:
            self._step(_PARTING_IDLE_S)
            if self._inbox.drained and not self._pipeline.silence:
                break
        self._commit()

    def drain(self) -> Checkpoint:
        """Commit all that the broker holds for this shard now."""
        self._start()
        while not self._inbox.caught_up():
            self._step()
        self._commit()
        return self._store.checkpoint

    def _start(self) -> None:
        self._pipeline.warm_up()
        self._take(self._journal.read(self._store.checkpoint.generation))
        self._commit()
        self._follow_engines()
        self._inbox.open()

    def _step(self, idle_s: float = IDLE_S) -> None:
        if deliveries := self._inbox.receive():
            self._unsaved += deliveries[: _JOURNALED + 1 - len(self._unsaved)]
            self._take(deliveries)
        now = time.monotonic()
        if not self._inbox.connected:
            self._pipeline.silence.excuse()
        elif now - self._ticked_at > idle_s / 6:
            listened_s, self._ticked_at = min(now - self._ticked_at, idle_s / 3), now
            self._keep(self._pipeline.tick(time.time_ns() // 1000, listened_s, idle_s))
        if (
            now - self._committed_at > COMMIT_S
            or self._messages > _COMMIT_MESSAGES
            or self._bytes > _COMMIT_BYTES
            or (self._inbox.blocked and len(self._unsaved) > _JOURNALED)
        ):
            self._commit()
        elif self._inbox.blocked:
            self._journal.append(self._store.checkpoint.generation, self._unsaved)
            self._store.require_ownership()
            self._unsaved.clear()
            self._inbox.acknowledge()
        if self._shard.count > 1 and self._discoveries.changed():
            self._follow_engines()
        self.metrics.stepped(connected=self._inbox.subscribed, drained=self._inbox.drained)

    def _take(self, deliveries: list[Delivery]) -> None:
        lags_us, shard = [], self._shard
        for delivery in deliveries:
            self._bytes += len(delivery.payload)
            is_new = self._redeliveries.is_new(delivery)
            try:
                messages = self._decoder.decode(delivery.topic, delivery.payload)
            except InputError as error:
                if is_new and shard.owns(engine_of(delivery.topic, shard.fleet)):
                    self._keep([RejectRow(delivery.topic, delivery.arrival_us, str(error))])
                continue
            for message in messages:
                if shard.owns(message.engine):
                    self._inbox.note(message.engine, delivery)
                    lags_us.append(delivery.arrival_us - message.t_us)
                    if is_new:
                        self._pipeline.push(message, delivery.arrival_us)
        self._keep(self._pipeline.process())
        self._messages += len(deliveries)
        self.metrics.received(len(deliveries), lags_us)

    def _keep(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if type(row) is RejectRow:
                self._rejects.add(row)
            else:
                self._rows.append(row)
                if type(row) is AlertRow:
                    self._notifier.add([row])

    def _commit(self) -> None:
        began, checkpoint, pipeline = time.monotonic(), self._store.checkpoint, self._pipeline
        for action in self._actions.new():
            if action.id not in checkpoint.actions and action.engine in pipeline.engines:
                checkpoint.actions.add(action.id)
                self._keep(pipeline.apply(action))
        rows = self._rows
        rows += self._rejects.take()
        if rows or self._messages or pipeline.changed:
            checkpoint.deliveries, checkpoint.topics = self._redeliveries.save(), self._inbox.topics
            self._store.commit(rows)
            self._rows, self._unsaved, self._messages, self._bytes = [], [], 0, 0
            pipeline.changed.clear()
        self._store.publish()
        self._journal.clear()
        self._inbox.send_receipts()
        self._inbox.acknowledge()
        self._notifier.deliver()
        self._models.refresh()
        self._committed_at = time.monotonic()
        self.metrics.committed(rows, self._committed_at - began, pipeline.engines.values())
        if self._on_commit:
            self._on_commit(rows)

    def _follow_engines(self) -> None:
        for engine, channels in self._shard.discovered().items():
            if engine not in self._pipeline.engines and channels:
                self._pipeline.state_of(engine).windower.missed(channels)
        self._inbox.follow(self._shard.topics())

    def _await_disk(self, error: OSError, stop: threading.Event) -> None:
        """Leave the messages with the broker until a commit succeeds."""
        self._inbox.close()
        self._store.require_ownership()
        self.metrics.trouble = f"can't write the results: {error.strerror or error}"
        log.error("%s; acknowledging nothing until that is mended", self.metrics.trouble)
        while not stop.wait(COMMIT_S):
            self.metrics.stepped_at = time.monotonic()
            try:
                self._commit()
            except OSError:
                continue
            return log.info("writing the results again")


def _restore(checkpoint: Checkpoint, path: Path) -> dict[str, EngineState]:
    try:
        return {name: unpack(state, EngineState) for name, state in checkpoint.engines.items()}
    except msgspec.DecodeError as error:
        raise damaged(path, error) from None
