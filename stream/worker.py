"""The live worker: receive, process, commit, and only then acknowledge."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from typing import Self

from ..operators.pipeline import IDLE_S, Pipeline
from ..schemas.receipts import checksum
from ..schemas.tables import Row
from ..storage.actions import Actions
from ..storage.commits import Store
from ..storage.locks import PRIVATE
from ..storage.model_files import ModelFiles
from .broker_outage import BrokerOutage
from .intake import Intake
from .metrics import Metrics
from .mqtt.delivery import Delivery
from .mqtt.inbox import Inbox
from .mqtt.rabbitmq import FetchedSiblings
from .notify.notifier import Notifier
from .shard import Shard
from .state.checkpoint import Checkpoint
from .state.journal import Journal
from .state.packed_engines import PackedEngines, restore

log = logging.getLogger(__name__)

COMMIT_S, _RETIRING_COMMIT_S = 2.0, 0.5
_STEADY, _QUIET = 1.75, 0.75  # times COMMIT_S: while no engine is due, and once one has stopped sending
_JOURNALED = 1024  # messages held for the journal. A broker that allows more in flight gets a commit instead.
_STOPPING_S, _STOPPING_IDLE_S = 1.5, 0.4
_OVERLOADED_S = 5


class Worker:
    """Runs one shard's pipeline between the broker and the results folder. Use it in a `with` block."""

    def __init__(self, shard: Shard, on_commit: Callable[[list[Row]], None] | None = None) -> None:
        self._shard, self._on_commit, self.metrics = shard, on_commit, Metrics()
        self._store = store = Store(shard.results, shard.folder, Checkpoint)
        checkpoint = store.checkpoint
        self._pipeline = Pipeline(shard.fleet, engines=restore(checkpoint, store.path))
        checkpoint.engines = PackedEngines(self._pipeline.engines)
        self._pipeline.diagnosers.described = checkpoint.models
        self._models = ModelFiles(self._pipeline, shard.model, shard.results)
        self._journal, self._actions = Journal(store.staging), Actions(shard.results)
        self._inbox = inbox = Inbox(
            shard.fleet.broker,
            shard.session,
            shard.filters(),
            checkpoint.topics,
            shard.topic_test(),
            store.require_ownership,
        )
        if inbox.access.splits_at_dots:
            checkpoint.siblings = FetchedSiblings(checkpoint.siblings, shard.fleet.broker)
        relay_folder = shard.results / PRIVATE / "relay"
        self._notifier = Notifier(
            checkpoint.outbox, shard.fleet, inbox.replies.announce, relay_folder, is_first=shard.index == 0
        )
        self._intake = Intake(shard, checkpoint, self._pipeline, self._inbox.replies, self._notifier)
        self._outage = BrokerOutage(shard.fleet, checkpoint.outbox, self._notifier, is_first=shard.index == 0)
        self._unacknowledged: list[Delivery] = []
        self._committed_at = self._ticked_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._inbox.close()
        self._notifier.close()

    def run(self, stop: threading.Event, on_ready: Callable[[], None] = lambda: None) -> None:
        """Work until `stop` is set, then commit. A retiring shard is ready once its queue is empty."""
        self._pipeline.warm_up()
        self._take(self._journal.read(self._store.checkpoint.generation))
        self._commit()
        self._inbox.open()
        while not (stop.is_set() or self._is_ready()):
            self._step_or_await_disk(stop)
        if not stop.is_set():
            self._commit()
            on_ready()
        while not stop.is_set():
            self._step_or_await_disk(stop)
        # Streams that have ended emit their last cycles. The others go on from the checkpoint.
        deadline = time.monotonic() + _STOPPING_S
        is_handing_over = self._shard.retiring or self._shard.overloaded_file.exists()
        while self._inbox.client and not is_handing_over and time.monotonic() < deadline:
            self._step(stopping=True)
            if self._inbox.drained and not self._pipeline.silence:
                break
        self._commit()

    def _is_ready(self) -> bool:
        inbox = self._inbox
        if self._shard.retiring:
            return inbox.marked
        return inbox.subscribed and (inbox.can_read or not inbox.access.can_write)

    def _step(self, *, stopping: bool = False) -> None:
        idle_s, deliveries = _STOPPING_IDLE_S if stopping else IDLE_S, self._inbox.receive()
        received_at = time.monotonic()
        if client := self._inbox.client:
            self._intake.losses.received(len(deliveries), client.terms.session_present, self.metrics.behind_s)
        if deliveries:
            self._unacknowledged += deliveries[: _JOURNALED + 1 - len(self._unacknowledged)]
            self._take(deliveries)
        now = time.monotonic()
        if not self._inbox.client or self._shard.retiring:  # the engines' messages are elsewhere
            self._pipeline.silence.excuse()
            self._intake.losses.disconnected()
            if not self._inbox.client and self._outage.goes_on(time.time_ns() // 1000):
                self._intake.keep(self._pipeline.lose_broker())
        elif now - self._ticked_at > idle_s / 6:
            listened_s, self._ticked_at = min(now - self._ticked_at, idle_s / 3), now
            if not stopping and self._pipeline.silence.has_begun and not self._inbox.check_link():
                listened_s = 0
            self._intake.keep(self._pipeline.tick(time.time_ns() // 1000, listened_s, idle_s))
            self._intake.alert_on_refused(time.time_ns() // 1000)
            self._outage.end(time.time_ns() // 1000)
        if self._inbox.owes_much or (self._inbox.blocked and len(self._unacknowledged) > _JOURNALED):
            self._commit()
        elif now - self._committed_at > self._commit_s(busy_s=now - received_at):
            may_wait, times = self._intake.unsaved.may_wait()
            self._inbox.want_room(0 if self._shard.retiring else times)
            self._commit(may_wait if self._can_hold() else ())
        elif self._inbox.blocked:
            self._journal.append(self._store.checkpoint.generation, self._unacknowledged)
            self._store.require_ownership()
            self._acknowledge()
        self.metrics.stepped(self._inbox.trouble, drained=self._inbox.drained or not self._inbox.client)

    def _can_hold(self) -> bool:
        return not (self._shard.retiring or self._journal.is_in_use) and self._inbox.can_wait()

    def _commit_s(self, busy_s: float) -> float:
        """The next batch may take `busy_s` too, and rows must not wait for it beyond their time."""
        unsaved = self._intake.unsaved
        if self._shard.retiring:
            return _RETIRING_COMMIT_S
        if unsaved.any_is_quiet:
            return _QUIET * COMMIT_S
        is_steady = unsaved.engines and not unsaved.due and self._can_hold()
        return max(_STEADY * COMMIT_S - busy_s, COMMIT_S) if is_steady else COMMIT_S

    def _acknowledge(self) -> None:
        self._unacknowledged.clear()
        self._inbox.acknowledge()

    def _take(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            delivery.checksum = checksum(delivery.payload)
        self.metrics.received(len(deliveries), self._intake.take(deliveries))

    def _commit(self, may_wait: Collection[str] = ()) -> None:
        """Commit the rows, and the states of all engines but those that `may_wait`."""
        began, checkpoint, pipeline = time.monotonic(), self._store.checkpoint, self._pipeline
        for action in self._actions.new():
            if action.id not in checkpoint.actions and self._shard.owns(action.engine):
                checkpoint.actions.add(action.id)
                if action.engine in pipeline.engines:
                    self._intake.apply(action)
        rows, subscriptions = self._intake.rows(), self._inbox.subscriptions
        changed, held = self._intake.unsaved.engines, set(may_wait) - self._intake.unsaved.due
        if rows or self._intake.messages or changed or checkpoint.topics != subscriptions:
            if self._is_overloaded(changed):
                self._shard.overloaded_file.touch()
            checkpoint.topics = subscriptions
            self._intake.save(checkpoint, held)
            self._store.commit(rows, changed - held, only=bool(held))
            self._intake.committed(held)
        self._store.publish()
        if not (held and self._inbox.owes):
            self._journal.clear()
            self._acknowledge()
        self._inbox.send_receipts(held)
        if self._shard.retiring:
            self._inbox.send_mark(self._shard.mark_topic)
        self._notifier.deliver()
        self._models.refresh()
        self._committed_at = time.monotonic()
        self.metrics.committed(rows, self._committed_at - began, pipeline.engines.values())
        if self._on_commit:
            self._on_commit(rows)

    def _is_overloaded(self, active: set[str]) -> bool:
        """Whether we fall behind, with much of our work being for engines that other shards could take."""
        if self.metrics.behind_s < _OVERLOADED_S or not self._inbox.access.can_write:
            return False
        return sum(not self._shard.hashes_here(name) for name in active) > len(active) / 4

    def _step_or_await_disk(self, stop: threading.Event) -> None:
        try:
            self._step()
        except OSError as error:
            self._await_disk(error, stop)

    def _await_disk(self, error: OSError, stop: threading.Event) -> None:
        """Leave the messages with the broker until a commit succeeds."""
        self._inbox.close()
        self._store.require_ownership()
        self.metrics.trouble = f"can't write the results: {error.strerror or error}"
        log.error("%s; acknowledging nothing until that is fixed", self.metrics.trouble)
        while not stop.wait(COMMIT_S):
            self.metrics.stepped_at = time.monotonic()
            try:
                self._commit()
            except OSError:
                continue
            return log.info("writing the results again")
