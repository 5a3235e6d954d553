"""The live worker: receive, process, commit, and only then acknowledge."""

import logging
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import msgspec

from ..operators.pipeline import IDLE_S, EngineState, Pipeline
from ..schemas.errors import InputError
from ..schemas.fleet_file import Fleet
from ..schemas.mapping import Decoder
from ..schemas.signals import SECOND
from ..schemas.state import pack, unpack
from ..schemas.tables import Row
from ..schemas.tables.alerts import AlertRow
from ..schemas.tables.signal import RejectRow
from .actions import Actions
from .compaction import Compactor
from .inbox import Inbox
from .journal import Delivery, Journal
from .metrics import Metrics
from .models import ModelFiles
from .mqtt import address_of
from .notify import Notifier
from .redelivery import Redeliveries
from .rejects import Rejects
from .store import Store

log = logging.getLogger(__name__)

COMMIT_S = 2.0
_COMMIT_MESSAGES, _COMMIT_BYTES = 30_000, 256 * 2**20
_PARTING_S, _PARTING_IDLE_S = 1.5, 0.4
_BEHIND_S = 30


class Worker:
    """Runs the pipeline between a broker and a results folder. Use it in a `with` block."""

    def __init__(
        self,
        fleet: Fleet,
        results: Path,
        model: Path | None = None,
        on_commit: Callable[[list[Row]], None] | None = None,
    ) -> None:
        address_of(fleet.broker)
        self.metrics, self._on_commit = Metrics(), on_commit
        self._actions, self._rejects = Actions(results), Rejects()
        self._rows: list[Row] = []
        self._unsaved: list[Delivery] = []  # neither committed nor in the journal
        self._messages = self._bytes = 0  # since the last commit
        self._committed_at = self._ticked_at = self._drained_at = time.monotonic()
        self._behind = False
        with ExitStack() as stack:
            self._store = Store(results)
            stack.callback(self._store.close)
            checkpoint = self._store.checkpoint
            self._decoder = Decoder(fleet, checkpoint.siblings)
            self.pipeline = Pipeline(fleet, engines=self._restore())
            self.pipeline.diagnosers.described = checkpoint.models
            self._models = ModelFiles(self.pipeline, model, results)
            self._journal, self._redeliveries = (
                Journal(self._store.folder),
                Redeliveries(checkpoint.deliveries),
            )
            self._inbox = Inbox(fleet.broker, self._decoder.topics, checkpoint.session)
            self._notifier = Notifier(checkpoint.outbox, fleet.notify, self._inbox.announce)
            stack.callback(self._notifier.close)
            stack.callback(self._inbox.close)
            compactor = Compactor(results, fleet.storage)
            compactor.start()
            stack.callback(compactor.stop)
            self._stack = stack.pop_all()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, stop: threading.Event, on_ready: Callable[[], None] = lambda: None) -> None:
        """Work until `stop` is set, then commit."""
        self.pipeline.warm_up()
        self._take(self._journal.read(self._store.checkpoint.generation))
        self._commit()
        self._inbox.open()
        on_ready()
        while not stop.is_set():
            try:
                self._step()
            except OSError as error:
                self._await_disk(error, stop)
        self._part()

    def _step(self, idle_s: float = IDLE_S) -> None:
        self._receive()
        now = time.monotonic()
        if not self._inbox.connected:
            self.pipeline.forget_silence()
        elif now - self._ticked_at > idle_s / 6:
            listened_s = min(now - self._ticked_at, idle_s / 3)  # time when we were held up is no silence
            self._ticked_at = now
            self._keep(self.pipeline.tick(time.time_ns() // 1000, listened_s, idle_s))
        if (
            now - self._committed_at > COMMIT_S
            or self._messages > _COMMIT_MESSAGES
            or self._bytes > _COMMIT_BYTES
        ):
            self._commit()
        elif self._inbox.blocked:
            self._journal.append(self._store.checkpoint.generation, self._unsaved)
            self._unsaved.clear()
            self._inbox.acknowledge()
        self._report(now)

    def _receive(self) -> None:
        if deliveries := self._inbox.receive():
            self._unsaved += deliveries
            self._take(deliveries)

    def _take(self, deliveries: list[Delivery]) -> None:
        lags_us = []
        for delivery in deliveries:
            self._bytes += len(delivery.payload)
            is_new = self._redeliveries.is_new(delivery)
            try:
                messages = self._decoder.decode(delivery.topic, delivery.payload)
            except InputError as error:
                if is_new:
                    self._keep([RejectRow(delivery.topic, delivery.arrival_us, str(error))])
                continue
            for message in messages:
                self._inbox.note(message.engine, delivery)
                lags_us.append(delivery.arrival_us - message.t_us)
                if is_new:
                    self.pipeline.push(message, delivery.arrival_us)
        self._keep(self.pipeline.process())
        self._messages += len(deliveries)
        self.metrics.messages.inc(len(deliveries))
        if lags_us:
            self.metrics.lag_s.set(statistics.median_low(lags_us) / SECOND)

    def _keep(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if type(row) is RejectRow:
                self._rejects.add(row)
                self.metrics.rejects.inc()
            else:
                self._rows.append(row)
                if type(row) is AlertRow:
                    self._notifier.add([row])

    def _commit(self) -> None:
        began, checkpoint, pipeline = time.monotonic(), self._store.checkpoint, self.pipeline
        for action in self._actions.new():
            if action.id not in checkpoint.actions and action.engine in pipeline.engines:
                checkpoint.actions.add(action.id)
                self._keep(pipeline.apply(action))
        self._rows += self._rejects.take()
        rows = self._rows
        if rows or self._messages or pipeline.changed:
            checkpoint.engines.update((name, pack(pipeline.engines[name])) for name in pipeline.changed)
            checkpoint.deliveries = self._redeliveries.save()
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
        self.metrics.commit_s.observe(self._committed_at - began)
        self._count(rows)

    def _count(self, rows: list[Row]) -> None:
        for table, count in Counter(row.table for row in rows).items():
            self.metrics.rows.labels(table).inc(count)
        self.metrics.engines.set(len(self.pipeline.engines))
        self.metrics.open_alerts.set(
            sum(state.monitor.open_alerts for state in self.pipeline.engines.values())
        )
        if self._on_commit:
            self._on_commit(rows)

    def _report(self, now: float) -> None:
        if self._inbox.drained or not self._inbox.connected:
            self._drained_at = now
        if self._behind != (behind := now - self._drained_at > _BEHIND_S):
            log.warning("messages are queueing at the broker" if behind else "caught up with the broker")
        self._behind, self.metrics.stepped_at = behind, now
        self.metrics.behind_s.set(now - self._drained_at)
        self.metrics.trouble = None if self._inbox.connected else "not connected to the broker"

    def _await_disk(self, error: OSError, stop: threading.Event) -> None:
        """Leave the messages with the broker until a commit succeeds."""
        self._inbox.close()
        self.metrics.trouble = f"can't write the results: {error.strerror or error}"
        log.error("%s; acknowledging nothing until that is mended", self.metrics.trouble)
        while not stop.wait(COMMIT_S):
            self.metrics.stepped_at = time.monotonic()
            try:
                self._commit()
            except OSError:
                continue
            return log.info("writing the results again")

    def _part(self) -> None:
        """Streams that have ended give up their last cycles. The others go on from the checkpoint."""
        deadline = time.monotonic() + _PARTING_S
        while self._inbox.connected and time.monotonic() < deadline:
            self._step(_PARTING_IDLE_S)
            if self._inbox.drained and not self.pipeline.expecting:
                break
        self._commit()

    def _restore(self) -> dict[str, EngineState]:
        try:
            return {
                name: unpack(state, EngineState) for name, state in self._store.checkpoint.engines.items()
            }
        except msgspec.DecodeError as error:
            raise self._store.damaged(error) from None
