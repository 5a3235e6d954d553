"""From the broker's deliveries to the rows of the next commit."""

from ..operators.pipeline import Pipeline
from ..schemas.mapping.decoder import Decoded, Decoder
from ..schemas.mapping.sparkplug import rebirth_request
from ..schemas.signals import SECOND, SensorProblem
from ..schemas.tables import Row
from ..schemas.tables.alerts import ActionRow
from ..schemas.tables.signal import GapRow, RejectRow
from .losses import Losses
from .mqtt.delivery import Delivery
from .mqtt.replies import Replies
from .notify.notifier import Notifier
from .refused_sensors import RefusedSensors
from .rejects import Rejects
from .shard import Shard, engine_of
from .state.checkpoint import Checkpoint
from .state.redelivery import Redeliveries

_REBIRTH_EVERY_US = 60 * SECOND


class Intake:
    def __init__(
        self, shard: Shard, checkpoint: Checkpoint, pipeline: Pipeline, replies: Replies, notifier: Notifier
    ) -> None:
        self._shard, self._pipeline, self._replies, self._notifier = shard, pipeline, replies, notifier
        self._decoder, self._rejects = Decoder(shard.fleet, checkpoint.siblings), Rejects()
        self.redeliveries = Redeliveries(checkpoint.deliveries)
        self.losses = Losses()
        self._refused = RefusedSensors(pipeline.engines)
        self._rebirths_us: dict[str, int] = {}  # when each Sparkplug node was last asked
        self._rows: list[Row] = []
        self.messages = self.bytes = 0  # since the last commit

    def take(self, deliveries: list[Delivery]) -> list[int]:
        """Run a batch through the pipeline, and give each message's age in microseconds."""
        lags_us, live, known, repeats = [], [], self._pipeline.engines, False
        for delivery in deliveries:
            self.bytes += len(delivery.payload)
            is_new, is_mapped = (
                self.redeliveries.is_new(delivery),
                not delivery.topic.startswith("crankwatch/"),
            )
            if not is_new:
                repeats = True
                if is_mapped:
                    continue  # the decoder must not count a fragment twice
            decoded = self._decoder.decode(delivery.topic, delivery.payload, delivery.arrival_us)
            if decoded.refusals:
                self._refuse(decoded, delivery, is_new=is_new)
            for message in decoded.messages:
                if not self._shard.owns(message.engine):
                    continue
                self._replies.note(message.engine, delivery)
                if not delivery.retained:
                    lags_us.append(delivery.arrival_us - message.t_us)
                    if not delivery.packet_id:
                        self.losses.at_qos_0.add(message.engine)
                    if is_new:
                        self._pipeline.push(message, delivery.arrival_us)
                        live.append(message)
                # A mapped payload may be dated by its arrival, and could then not be told from a new one.
                elif is_new and not (is_mapped and message.engine in known):
                    self._pipeline.push(message)
        if repeats:  # new messages wait behind them, so no engine has fallen idle
            self._pipeline.silence.excuse()
        self.keep(rows := self._pipeline.process())
        if deliveries:
            self._tell(self._refused.processed(live, rows, deliveries[-1].arrival_us))
        self.messages += len(deliveries)
        return lags_us

    def apply(self, action: ActionRow) -> None:
        self.keep(self._pipeline.apply(action))
        if action.action == "forget":
            self._refused.forget(action.engine)

    def alert_on_refused(self, now_us: int) -> None:
        self._tell(self._refused.due(now_us))

    def _tell(self, problems: list[SensorProblem]) -> None:
        for problem in problems:
            self._pipeline.push_problem(problem)
        if problems:
            self.keep(self._pipeline.process())

    def _refuse(self, decoded: Decoded, delivery: Delivery, *, is_new: bool) -> None:
        for refusal in decoded.refusals:
            engine = refusal.source.engine if refusal.source else engine_of(delivery.topic, self._shard.fleet)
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
        if row.topic.startswith("crankwatch/") and (engine := engine_of(row.topic, self._shard.fleet)):
            self._replies.note_reject(engine, row)

    def keep(self, rows: list[Row]) -> None:
        for row in rows:
            if type(row) is RejectRow:
                self._reject(row)
            elif type(row) is GapRow:
                self.losses.report(row)
                self._rows.append(row)
            else:
                self._rows.append(row)
        self._notifier.add(rows)

    def rows(self) -> list[Row]:
        """They stay until `committed`, as a commit may fail."""
        self._rows += [*self._rejects.take(), *self._notifier.reports()]
        return self._rows

    def committed(self) -> None:
        self._rows, self.messages, self.bytes = [], 0, 0
