"""Notices a sensor or controller whose messages are all refused, which would otherwise only look silent."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec

from ..operators.engine_state import EngineState
from ..schemas import limits
from ..schemas.signals import SECOND, Message, SensorProblem
from ..schemas.tables import Row
from ..schemas.tables.signal import RejectRow
from ..schemas.topics import Source, parse_topic, source_of

_LEAST_REFUSALS = 3
_LEAST_WAIT_US, _MOST_WAIT_US = 5 * SECOND, 3600 * SECOND  # for a usable message, from the first refusal
_CAUSES: dict[Any, str] = {"accel": "refused", "crank": "refused crank", "context": "refused context"}
_SUBJECTS = {"accel": "vibration message", "crank": "speed message", "context": "message of the controller"}


class _Refusals(msgspec.Struct):
    """Those of one source since its last usable message."""

    count: int = 0
    since_us: int = 0
    reason: str = ""
    is_raised: bool = False
    wait_us: int = 0


class RefusedSensors:
    """It is not saved, and starts from the alerts that are open."""

    def __init__(self, engines: Mapping[str, EngineState]) -> None:
        self._engines = engines
        self._refusals = {
            Source(engine, kind, view.channel): _Refusals(_LEAST_REFUSALS, alert.row.since, is_raised=True)
            for engine, state in engines.items()
            for alert in state.monitor.board.alerts.open.values()
            for kind, cause in _CAUSES.items()
            if (alert.row.kind, alert.row.cause) == ("sensor", cause)
            for view in alert.views
        }

    def refused(self, source: Source, reason: str, now_us: int) -> None:
        if source not in self._refusals and len(self._refusals) >= limits.MAX_ENGINES:
            oldest = next((other for other, old in self._refusals.items() if not old.is_raised), None)
            if oldest is None:
                return
            del self._refusals[oldest]
        refusals = self._refusals.setdefault(source, _Refusals())
        if not refusals.count:
            refusals.since_us = now_us
        refusals.count, refusals.reason = refusals.count + 1, reason

    def forget(self, engine: str) -> None:
        self._refusals = {source: own for source, own in self._refusals.items() if source.engine != engine}

    def processed(self, messages: list[Message], rows: list[Row], now_us: int) -> list[SensorProblem]:
        """Take a batch's decoded messages and their rows, and give the alerts to clear."""
        rejected = Counter[Source]()
        for row in rows:
            # The pipeline rejects a frame whole. Of other messages, it may drop a single reading.
            if type(row) is RejectRow and "/accel/" in row.topic and not row.topic.endswith("#"):
                rejected[source := parse_topic(row.topic)] += 1
                if source.engine in self._engines:  # else there was no room for it
                    self.refused(source, row.reason, now_us)
        if not self._refusals:
            return []
        used = Counter(map(source_of, messages)) - rejected
        # A refused payload may not have shown its channel.
        sources = dict.fromkeys([*used, *(Source(source.engine, source.kind) for source in used)])
        problems = []
        for source in sources:
            if (last := self._refusals.get(source)) and last.count:
                # A sensor may send other messages between its bursts. That must not raise an alert each time.
                self._refusals[source] = _Refusals(
                    wait_us=min(max(last.wait_us, 2 * (now_us - last.since_us)), _MOST_WAIT_US)
                )
                problems += [_problem(source, now_us, None)] * last.is_raised
        return problems

    def due(self, now_us: int) -> list[SensorProblem]:
        """The alerts to raise."""
        problems = []
        for source, refusals in self._refusals.items():
            is_due = refusals.count >= _LEAST_REFUSALS and now_us - refusals.since_us >= max(
                refusals.wait_us, _LEAST_WAIT_US
            )
            if is_due and not refusals.is_raised:
                refusals.is_raised = True
                message = f"Every {_SUBJECTS[source.kind]} is refused: {refusals.reason[:300]}"
                problems.append(_problem(source, now_us, message))
        return problems


def _problem(source: Source, now_us: int, message: str | None) -> SensorProblem:
    return SensorProblem(source.engine, source.channel, now_us, _CAUSES[source.kind], message)
