"""Notices a sensor or controller whose messages are all refused, which would otherwise only look silent."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from ..schemas import limits
from ..schemas.signals import SECOND, SensorProblem
from ..schemas.topics import Source

_LEAST_REFUSALS, _LEAST_US = 3, 5 * SECOND  # with no usable message among them, or since
_CAUSES = {"accel": "refused", "crank": "refused crank", "context": "refused context"}
_SUBJECTS = {"accel": "vibration message", "crank": "speed message", "context": "message of the controller"}


class _Streak(msgspec.Struct):
    since_us: int
    count: int = 0
    reason: str = ""
    is_raised: bool = False


class RefusedSensors:
    """It is not saved. After a restart, each source's first usable message clears any alert that is open."""

    def __init__(self) -> None:
        self._streaks: dict[Source, _Streak] = {}
        self._cleared: dict[str, set[Source]] = {}  # by engine

    def note(
        self, usable: Counter[Source], refused: Iterable[tuple[Source, str]], now_us: int
    ) -> list[SensorProblem]:
        """Take a batch's count of usable messages, and why others were refused. Give the alerts to clear."""
        for source, reason in refused:
            if source not in self._streaks and len(self._streaks) >= limits.MAX_ENGINES:
                del self._streaks[next(iter(self._streaks))]
            streak = self._streaks.setdefault(source, _Streak(now_us))
            streak.count, streak.reason = streak.count + 1, reason
            self._cleared.pop(source.engine, None)
        problems = []
        for source, count in usable.items():
            if count > 0 and source not in (cleared := self._cleared.setdefault(source.engine, set())):
                cleared.add(source)
                # A refused payload may not have shown its channel.
                for one in dict.fromkeys([source, msgspec.structs.replace(source, channel=None)]):
                    self._streaks.pop(one, None)
                    problems.append(SensorProblem(one.engine, one.channel, now_us, _CAUSES[one.kind], None))
        return problems

    def due(self, now_us: int) -> list[SensorProblem]:
        """The alerts to raise."""
        problems = []
        for source, streak in self._streaks.items():
            if (
                not streak.is_raised
                and streak.count >= _LEAST_REFUSALS
                and now_us - streak.since_us >= _LEAST_US
            ):
                streak.is_raised = True
                message = f"Every {_SUBJECTS[source.kind]} is refused: {streak.reason[:300]}"
                problems.append(
                    SensorProblem(source.engine, source.channel, now_us, _CAUSES[source.kind], message)
                )
        return problems
