"""From the broker's deliveries to the rows of the next commit."""

from ..operators.pipeline import Pipeline
from ..schemas.mapping.decoder import Decoder
from ..schemas.tables import Row
from ..schemas.tables.signal import RejectRow
from .mqtt.delivery import Delivery
from .mqtt.replies import Replies
from .notify.notifier import Notifier
from .rejects import Rejects
from .shard import Shard, engine_of
from .state.checkpoint import Checkpoint
from .state.redelivery import Redeliveries


class Intake:
    def __init__(
        self, shard: Shard, checkpoint: Checkpoint, pipeline: Pipeline, replies: Replies, notifier: Notifier
    ) -> None:
        self._shard, self._pipeline, self._replies, self._notifier = shard, pipeline, replies, notifier
        self._decoder, self._rejects = Decoder(shard.fleet, checkpoint.siblings), Rejects()
        self.redeliveries = Redeliveries(checkpoint.deliveries)
        self._rows: list[Row] = []
        self.messages = self.bytes = 0  # since the last commit

    def take(self, deliveries: list[Delivery]) -> list[int]:
        """Run a batch through the pipeline, and give each message's age in microseconds."""
        lags_us, shard = [], self._shard
        for delivery in deliveries:
            self.bytes += len(delivery.payload)
            is_new = self.redeliveries.is_new(delivery)
            if not (is_new or delivery.topic.startswith("crankwatch/")):
                continue  # the decoder must not count a fragment twice
            decoded = self._decoder.decode(delivery.topic, delivery.payload, delivery.arrival_us)
            for refusal in decoded.refusals if is_new else ():
                if shard.owns(
                    refusal.source.engine if refusal.source else engine_of(delivery.topic, shard.fleet)
                ):
                    self._rejects.add(RejectRow(delivery.topic, delivery.arrival_us, refusal.reason))
            for message in decoded.messages:
                if shard.owns(message.engine):
                    self._replies.note(message.engine, delivery)
                    lags_us.append(delivery.arrival_us - message.t_us)
                    if is_new:
                        self._pipeline.push(message, delivery.arrival_us)
        self.keep(self._pipeline.process())
        self.messages += len(deliveries)
        return lags_us

    def keep(self, rows: list[Row]) -> None:
        for row in rows:
            if type(row) is RejectRow:
                self._rejects.add(row)
            else:
                self._rows.append(row)
        self._notifier.add(rows)

    def rows(self) -> list[Row]:
        """They stay until `committed`, as a commit may fail."""
        self._rows += [*self._rejects.take(), *self._notifier.reports()]
        return self._rows

    def committed(self) -> None:
        self._rows, self.messages, self.bytes = [], 0, 0
