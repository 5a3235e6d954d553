"""From the broker's deliveries to the rows of the next commit."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache, partial
from itertools import chain

from ..operators.pipeline import Pipeline
from ..schemas.mapping.decoder import Decoded, Decoder
from ..schemas.mapping.sparkplug import rebirth_request
from ..schemas.signals import SECOND, Frame, Message, SensorProblem
from ..schemas.tables import Row
from ..schemas.tables.alerts import ActionRow
from ..schemas.tables.signal import FilledGapRow, GapRow, RejectRow
from ..storage.backup import BACKED_UP
from .losses import Losses
from .mqtt.delivery import Delivery
from .mqtt.replies import Replies
from .notify.notifier import Notifier
from .refused_sensors import RefusedSensors
from .rejects import Rejects
from .shard import Shard, engine_of
from .state.checkpoint import Checkpoint
from .state.redelivery import Redeliveries
from .state.rows_ahead import ROUTINE, RowsAhead
from .state.unsaved import Unsaved

_REBIRTH_EVERY_US = 60 * SECOND

Received = tuple[Message, Delivery, bool]  # and whether that delivery is new


class Intake:
    def __init__(
        self, shard: Shard, checkpoint: Checkpoint, pipeline: Pipeline, replies: Replies, notifier: Notifier
    ) -> None:
        self._shard, self._pipeline, self._replies, self._notifier = shard, pipeline, replies, notifier
        self._decoder, self._rejects = Decoder(shard.fleet, checkpoint.siblings), Rejects()
        self._redeliveries, self._ahead = Redeliveries(checkpoint.deliveries), RowsAhead(checkpoint.ahead)
        self._unsaved = Unsaved()
        self._engine_of = lru_cache(2**16)(partial(engine_of, fleet=shard.fleet))
        self.losses = Losses(shard.folder / BACKED_UP)
        self._refused = RefusedSensors(pipeline.engines)
        self._rebirths_us: dict[str, int] = {}  # when each Sparkplug node was last asked
        self._rows: list[Row] = []
        self.messages = 0  # since the last commit

    @property
    def unsaved(self) -> Unsaved:
        """Whatever changes an engine outside `take` would not happen again after a crash."""
        self._unsaved.due.update(
            self._pipeline.changed, self._replies.awaited & self._pipeline.engines.keys()
        )
        self._pipeline.changed.clear()
        return self._unsaved

    def take(self, deliveries: list[Delivery]) -> list[int]:
        """Run a batch through the pipeline, and give each message's age in microseconds."""
        unsaved, lags_us, live = self.unsaved, [], []
        for message, delivery, is_new in _alike_together(self._decode(deliveries)):
            if not delivery.retained:
                lags_us.append(delivery.arrival_us - message.t_us)
                if is_new:
                    self._pipeline.push(message, delivery.arrival_us)
                    live.append(message)
            # A mapped payload may be dated by its arrival, and could then not be told from a new one.
            elif is_new and not (_is_mapped(delivery) and message.engine in self._pipeline.engines):
                self._pipeline.push(message)
        self.keep(rows := self._pipeline.process())
        if deliveries:
            unsaved.received(self._pipeline.changed)
            self._pipeline.changed.clear()
            self._tell(self._refused.processed(live, rows, deliveries[-1].arrival_us))
        self.messages += len(deliveries)
        return lags_us

    def apply(self, action: ActionRow) -> None:
        self.keep(self._pipeline.apply(action))
        if action.action == "forget":
            self._refused.forget(action.engine)

    def alert_on_refused(self, now_us: int) -> None:
        self._tell(self._refused.due(now_us))

    def _decode(self, deliveries: list[Delivery]) -> list[Received]:
        """Our engines' messages."""
        news, decode, own = list(map(self._redeliveries.is_new, deliveries)), self._decoder.decode, []
        if not all(news):  # new messages wait behind the repeats, so no engine has fallen idle
            self._pipeline.silence.excuse()
        found = [
            (decode(delivery.topic, delivery.payload, delivery.arrival_us), delivery, is_new)
            for delivery, is_new in zip(deliveries, news, strict=True)
            if is_new or not _is_mapped(delivery)  # the decoder must not count a fragment twice
        ]
        for decoded, delivery, is_new in found:
            if decoded.refusals:
                self._refuse(decoded, delivery, is_new=is_new)
            elif not (decoded.messages or _is_mapped(delivery)):  # a channel that is not watched
                self._replies.note(self._engine_of(delivery.topic) or "", delivery)
            if delivery.retained or (delivery.packet_id and _is_mapped(delivery)):
                self._unsaved.due |= self._due_after(delivery, decoded)
            for message in decoded.messages:
                if self._shard.owns(message.engine):
                    own.append((message, delivery, is_new))
                    self._replies.note(message.engine, delivery)
                    if not (delivery.packet_id or delivery.retained):
                        self.losses.at_qos_0.add(message.engine)
        return own

    def _due_after(self, delivery: Delivery, decoded: Decoded) -> set[str]:
        """Its engines, unless it can be left to the broker. For that, its topic must name the only one."""
        named = self._engine_of(delivery.topic)
        engines = {named or "", *(message.engine for message in decoded.messages)}
        if decoded.repeatable and not delivery.retained and engines == {named}:
            return set()
        return {engine for engine in engines if engine and self._shard.owns(engine)}

    def _tell(self, problems: list[SensorProblem]) -> None:
        for problem in problems:
            self._pipeline.push_problem(problem)
        if problems:
            self.keep(self._pipeline.process())

    def _refuse(self, decoded: Decoded, delivery: Delivery, *, is_new: bool) -> None:
        for refusal in decoded.refusals:
            engine = refusal.source.engine if refusal.source else self._engine_of(delivery.topic)
            if refusal.source and self._shard.owns(engine):
                self._replies.note(refusal.source.engine, delivery)
            if is_new and self._shard.owns(engine):
                self._reject(RejectRow(delivery.topic, delivery.arrival_us, refusal.reason))
                if refusal.source and not (refusal.partial or delivery.retained):
                    self._refused.refused(refusal.source, refusal.reason, delivery.arrival_us)
        if decoded.missed_birth:
            topic, payload = rebirth_request(delivery.topic, delivery.arrival_us)
            if delivery.arrival_us - self._rebirths_us.get(topic, 0) > _REBIRTH_EVERY_US:
                self._rebirths_us[topic], self._replies.requests[topic] = delivery.arrival_us, payload

    def _reject(self, row: RejectRow) -> None:
        self._rejects.add(row)
        if engine := self._engine_of(row.topic):
            self._unsaved.due.add(engine)
            if row.topic.startswith("crankwatch/"):
                self._replies.note_reject(engine, row)

    def keep(self, rows: list[Row]) -> None:
        for row in rows:
            engine = getattr(row, "engine", "")
            if type(row) in ROUTINE:
                if self._ahead.is_new(engine, row):
                    self._rows.append(row)
                continue
            if engine:
                self._unsaved.due.add(engine)
            if type(row) is RejectRow:
                self._reject(row)
            elif type(row) is GapRow:
                if gap := self._ahead.rest_of(row):
                    self.losses.report(gap)
                    self._rows.append(gap)
            else:
                if type(row) is FilledGapRow:
                    self.losses.report_filled(row)
                self._rows.append(row)
        self._notifier.add(rows)

    def rows(self) -> list[Row]:
        """They stay until `committed`, as a commit may fail."""
        self._rows += [*self._rejects.take(), *self._notifier.reports()]
        return self._rows

    def save(self, checkpoint: Checkpoint, held: Collection[str]) -> None:
        """Note what the next commit leaves to the broker: the messages of the `held` engines."""
        checkpoint.ahead = self._ahead.save(held)
        checkpoint.deliveries = self._redeliveries.save(lambda topic: self._engine_of(topic) in held)

    def committed(self, held: Collection[str]) -> None:
        self._rows, self.messages = [], 0
        self._unsaved.saved_all_but(held)
        self._redeliveries.committed(acknowledged=not held)


def _alike_together(received: list[Received]) -> Iterable[Received]:
    """In rounds of frames and of other messages, which run faster than a mix. Each engine keeps its order."""
    rounds, last_rounds = defaultdict(list), {}
    for item in received:
        number = last_rounds.get(engine := item[0].engine, 0)
        last_rounds[engine] = number = number + (number % 2 == (type(item[0]) is Frame))
        rounds[number].append(item)
    return chain.from_iterable(rounds[number] for number in sorted(rounds))


def _is_mapped(delivery: Delivery) -> bool:
    return not delivery.topic.startswith("crankwatch/")
