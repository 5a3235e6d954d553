"""Notices a sensor or controller whose messages are all refused, which would otherwise only look silent."""

import msgspec

from ..schemas import limits
from ..schemas.signals import SECOND, SensorProblem
from ..schemas.topics import Source

_LEAST_REFUSALS = 3
_LEAST_WAIT_US, _MOST_WAIT_US = 5 * SECOND, 3600 * SECOND  # for a usable message, from the first refusal
_CAUSES = {"accel": "refused", "crank": "refused crank", "context": "refused context"}
_SUBJECTS = {"accel": "vibration message", "crank": "speed message", "context": "message of the controller"}


class _Refusals(msgspec.Struct):
    """Those of one source since its last usable message."""

    count: int = 0
    since_us: int = 0
    reason: str = ""
    is_raised: bool = False
    wait_us: int = _LEAST_WAIT_US


class RefusedSensors:
    """It is not saved. After a restart, each source's first usable message clears any alert that is open."""

    def __init__(self) -> None:
        self._refusals: dict[Source, _Refusals] = {}
        self._cleared: dict[str, set[Source]] = {}  # by engine

    def refused(self, source: Source, reason: str, now_us: int) -> None:
        if source not in self._refusals and len(self._refusals) >= limits.MAX_ENGINES:
            del self._refusals[next(iter(self._refusals))]
        refusals = self._refusals.setdefault(source, _Refusals())
        if not refusals.count:
            refusals.since_us = now_us
        refusals.count, refusals.reason = refusals.count + 1, reason
        self._cleared.pop(source.engine, None)

    def used(self, source: Source, now_us: int) -> list[SensorProblem]:
        """The alerts that a usable message clears."""
        if source in (cleared := self._cleared.setdefault(source.engine, set())):
            return []
        cleared.add(source)
        sources = dict.fromkeys([source, Source(source.engine, source.kind)])  # a refusal may name no channel
        for one in sources:
            if (last := self._refusals.get(one)) and last.count:
                # A sensor may send other messages between its bursts. That must not raise an alert each time.
                wait_us = min(max(last.wait_us, 2 * (now_us - last.since_us)), _MOST_WAIT_US)
                self._refusals[one] = _Refusals(wait_us=wait_us)
        return [_problem(one, now_us, None) for one in sources]

    def due(self, now_us: int) -> list[SensorProblem]:
        """The alerts to raise."""
        problems = []
        for source, refusals in self._refusals.items():
            is_due = refusals.count >= _LEAST_REFUSALS and now_us - refusals.since_us >= refusals.wait_us
            if is_due and not refusals.is_raised:
                refusals.is_raised = True
                message = f"Every {_SUBJECTS[source.kind]} is refused: {refusals.reason[:300]}"
                problems.append(_problem(source, now_us, message))
        return problems


def _problem(source: Source, now_us: int, message: str | None) -> SensorProblem:
    return SensorProblem(source.engine, source.channel, now_us, _CAUSES[source.kind], message)
