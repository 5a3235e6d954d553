"""The chain of operators. Live streams and recordings both run through it.

Each step takes the whole batch before the next begins. Python runs a short loop much faster than a long one
with the same work, as the processor then predicts its branches.
"""

from collections.abc import Mapping
from functools import cache, partial
from itertools import chain
from operator import attrgetter

import numpy as np

from ..common.batches import grouped
from ..schemas import limits
from ..schemas.config.fleet_file import Fleet
from ..schemas.json_numbers import read_numbers
from ..schemas.model import Model
from ..schemas.signals import Crank, Diagnosis, Frame, Message, Piece, SensorProblem, Window
from ..schemas.tables import Row
from ..schemas.tables.alerts import ActionRow
from ..schemas.tables.history import AppliedRow
from ..schemas.tables.signal import RejectRow
from ..schemas.topics import engine_topic
from .crank.tracker import Counted, Loaded
from .diagnosis.diagnosers import Diagnosers
from .engine_state import EngineSettings, EngineState, Watched
from .failures import Failures
from .windowing.silence import Silence
from .windowing.windowed import Windowed, reject
from .windowing.windower import Windower

IDLE_S = 3.0
_NO_ROOM = "over the limit of {:,} engines: list it, or `crankwatch forget` others"
_engine = attrgetter("engine")


class Pipeline:
    """`push` messages, then `process` them in a batch. The rows don't depend on the batches' sizes."""

    def __init__(
        self, fleet: Fleet, model: Model | None = None, engines: Mapping[str, EngineState] | None = None
    ) -> None:
        self.fleet, self.diagnosers = fleet, Diagnosers(fleet, model)
        self.engines = dict(engines or {})
        self.changed: set[str] = set()  # the engines that a checkpoint must save again
        self.silence = Silence(
            (name, channel)
            for name, state in self.engines.items()
            for channel in [*state.windower.channels, None]
        )
        self._settings = cache(partial(EngineSettings, fleet))
        self._failures = Failures()
        self._pushed = Windowed()
        self._unheard: list[tuple[Message, int | None]] = []  # each with its arrival
        self._fresh: dict[str, tuple[int, int | None]] = {}  # time and arrival of each one's last message
        self._latest_us = 0

    def process(self) -> list[Row]:
        """The rows that the messages so far have settled."""
        heard = self._hear()
        cut = self._cut_into_cycles()
        cycles = self._find_misfires(cut.cycles)
        diagnosed = self._decompose_and_classify(cut.pieces)
        watched = self._watch_for_drift(diagnosed, cycles, cut.problems)
        recorded = self._record(watched)
        features = self._features_of(watched)
        models = self.diagnosers.new_models()
        return [
            *heard,
            *cut.rows,
            *(row for row, _, _ in cycles),
            *recorded,
            *features,
            *models,
            *self._recover(),
        ]

    def push(self, message: Message, arrival_us: int | None = None) -> None:
        """Take a message. Live ones come with their time of arrival."""
        name, self._latest_us = message.engine, arrival_us or message.t_us
        if (state := self.engines.get(name)) is None:
            if not self._has_room_for(name):
                return self._pushed.rows.append(
                    reject(message, _NO_ROOM.format(limits.MAX_ENGINES), arrival_us)
                )
            state = self.state_of(name)
        windower = state.windower
        try:
            dated = windower.push(message, self._settings(name).type, arrival_us, self._pushed)
        except Exception as error:
            return self._failures.add(name, error)
        for each in dated:
            self._unheard.append((each, arrival_us))
        self._fresh[name] = message.t_us, arrival_us
        self.silence.heard(
            name, message.channel if type(message) is Frame and message.channel in windower.channels else None
        )

    def push_window(self, window: Window) -> None:
        """Take a window that was cut earlier."""
        self.state_of(window.engine)
        self._pushed.pieces.append(window)
        self._fresh[window.engine] = window.start_us, None

    def push_problem(self, problem: SensorProblem) -> None:
        """Take a problem that was found outside the pipeline."""
        if problem.engine in self.engines or (problem.message and self._has_room_for(problem.engine)):
            self.state_of(problem.engine)
            self._pushed.problems.append(problem)
            self._fresh.setdefault(problem.engine, (problem.t_us, None))

    def tick(self, now_us: int, listened_s: float, idle_s: float = IDLE_S) -> list[Row]:
        """Note that we have listened for a while, and stop waiting for streams that have fallen silent."""
        idle = [stream for stream in self.silence.listened(listened_s, idle_s) if stream[0] in self.engines]
        for name, channel in idle:
            self._flush(name, channel)
        rows = self.process()
        rows += [
            row for name, channel in idle if channel is None for row in self.engines[name].summary.flush()
        ]
        for name, state in self.engines.items():
            if ticked := state.monitor.tick(now_us, self._settings(name).watch):
                rows += ticked
                self.changed.add(name)
        return rows

    def lose_broker(self) -> list[Row]:
        """No engine is watched until the next `tick`."""
        told = {name: rows for name, state in self.engines.items() if (rows := state.monitor.lose_broker())}
        self.changed.update(told)
        return [row for rows in told.values() for row in rows]

    def apply(self, action: ActionRow) -> list[Row]:
        self.changed.add(action.engine)
        rows = (
            self._forget(action) if action.action == "forget" else self.engines[action.engine].apply(action)
        )
        return [*rows, AppliedRow(action.id, action.time)]

    def finish(self) -> list[Row]:
        """The last rows, when no more messages will come."""
        for name in self.engines:
            self._flush(name, None)
        return self.process() + [row for state in self.engines.values() for row in state.finish()]

    def warm_up(self) -> None:
        """Compile or load the kernels now, and not while messages wait."""
        rehearsal, rng = Pipeline(Fleet()), np.random.default_rng(0)
        rehearsal.diagnosers = self.diagnosers.warm_up_copy()
        rehearsal.push(Frame("", "x", 0, 25_600.0, rng.standard_normal(110_000, np.float32), rpm=1600.0))
        if any(one.wheel or one.tdc_deg is not None for one in self.fleet.types.values()):
            teeth_s = np.flatnonzero(np.arange(6000) % 60 < 58) / 1600  # a 60-2 wheel
            rehearsal.push(Crank("", 0, 1600.0, teeth_s=teeth_s + rng.normal(0, 1e-7, len(teeth_s)) + 1e-3))
        rehearsal.finish()
        read_numbers(b"[0]")

    def state_of(self, name: str) -> EngineState:
        if (state := self.engines.get(name)) is None:
            state = self.engines[name] = EngineState.new(name)
        return state

    def _has_room_for(self, name: str) -> bool:
        return name in self.fleet.engines or len(self.engines) < limits.MAX_ENGINES

    def _forget(self, action: ActionRow) -> list[Row]:
        rows = self.process() if action.engine in self._fresh else []
        state = self.engines.pop(action.engine)
        return (
            rows
            + state.finish()
            + state.monitor.board.alerts.clear_all(action.time, "The engine was forgotten")
        )

    def _hear(self) -> list[Row]:
        unheard, self._unheard, rows = self._unheard, [], []
        for message, arrival_us in unheard:
            try:
                rows += self.engines[message.engine].hear(message, arrival_us, self._settings(message.engine))
            except Exception as error:
                self._failures.add(message.engine, error)
        return rows

    def _cut_into_cycles(self) -> Windowed:
        cut, fresh, self._pushed, self._fresh = self._pushed, self._fresh, Windowed(), {}
        self.changed.update(fresh)
        for name, (t_us, arrival_us) in fresh.items():
            try:
                self.engines[name].cut(t_us, arrival_us, self._settings(name), cut)
            except Exception as error:
                self._failures.add(name, error)
        return cut

    def _find_misfires(self, cycles: list[Counted]) -> list[Loaded]:
        rows = []
        for counted in cycles:
            try:
                rows.append(counted.judged())
            except Exception as error:
                self._failures.add(counted.engine, error)
        return rows

    def _decompose_and_classify(self, pieces: list[Piece]) -> list[tuple[Piece, Diagnosis | None]]:
        step = partial(self.diagnosers.diagnose, references_of=lambda name: self.engines[name].references)
        return self._failures.for_all(step, pieces, _engine)

    def _watch_for_drift(
        self,
        diagnosed: list[tuple[Piece, Diagnosis | None]],
        rows: list[Loaded],
        found: list[SensorProblem],
    ) -> dict[str, Watched]:
        pieces, cycles = grouped(diagnosed, _engine_of_first), grouped(rows, _engine_of_first)
        problems = grouped(found, _engine)

        def watch(name: str) -> tuple[str, Watched]:
            own = pieces[name], cycles[name], problems[name]
            return name, self.engines[name].watch(*own, self._settings(name), self.diagnosers)

        return dict(self._failures.for_each(watch, list(pieces | cycles | problems)))

    def _record(self, watched: dict[str, Watched]) -> list[Row]:
        recorded = self._failures.for_each(
            lambda name: self.engines[name].record(watched[name]), list(watched)
        )
        return list(chain(*recorded, *(part.rows for part in watched.values())))

    def _features_of(self, watched: dict[str, Watched]) -> list[Row]:
        kept = [pair for part in watched.values() for pair in part.kept]
        return self._failures.for_all(self.diagnosers.feature_rows, kept, _engine_of_first)

    def _recover(self) -> list[Row]:
        """An engine on which a step failed drops the signal that it holds."""
        failures = self._failures.take()
        for name, _ in failures:
            self.engines[name].windower = Windower(name)
        return [RejectRow(engine_topic(name, "#"), self._latest_us, reason) for name, reason in failures]

    def _flush(self, name: str, channel: str | None) -> None:
        windower, engine_type = self.engines[name].windower, self.fleet.type_of(name)
        try:
            if channel is None:
                windower.flush(engine_type, self._pushed)
            elif channel in windower.channels:
                windower.flush_channel(channel, engine_type, self._pushed)
        except Exception as error:
            self._failures.add(name, error)
        self.changed.add(name)


def _engine_of_first(parts: tuple[Piece, object] | Loaded) -> str:
    return parts[0].engine
