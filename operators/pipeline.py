"""The chain of operators. Live streams and recordings both run through it."""

import logging
from collections.abc import Mapping, Sequence
from operator import attrgetter

import msgspec
import numpy as np

from ..schemas import limits
from ..schemas.fleet_file import Engine, Fleet
from ..schemas.model import Model
from ..schemas.signals import Diagnosis, Frame, Message, Stopped, Window
from ..schemas.tables import Row
from ..schemas.tables.alerts import ActionRow
from ..schemas.tables.crank import CycleRow
from ..schemas.tables.signal import EngineRow, RejectRow, WindowRow
from ..schemas.topics import engine_topic
from .batches import grouped
from .diagnosers import Diagnosers
from .monitor.monitor import Monitor
from .silence import Silence
from .summary import Summary
from .windowing.cutter import Event
from .windowing.windower import Output, Windower

log = logging.getLogger(__name__)

IDLE_S = 3.0
FAILED = "Crankwatch failed on this engine's signal, and passed over some of it"
_UNLISTED = Engine()
_engine = attrgetter("engine")

Diagnosed = tuple[Window, Diagnosis | None]


class EngineState(msgspec.Struct):
    """All that the pipeline knows of one engine."""

    windower: Windower
    monitor: Monitor
    summary: Summary
    settings: Engine | None = None  # as last written to the results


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
        self._out = Output()
        self._fresh: dict[str, tuple[int, int | None]] = {}  # time and arrival of each one's last message
        self._latest_us = 0
        self._failed: set[str] = set()

    def push(self, message: Message, arrival_us: int | None = None) -> None:
        """Take a message. Live ones come with their time of arrival."""
        name, self._latest_us = message.engine, arrival_us or message.t_us
        if name not in self.engines and len(self.engines) >= limits.MAX_ENGINES:
            return self._out.reject(message, f"over the limit of {limits.MAX_ENGINES:,} engines", arrival_us)
        windower = self.state_of(name).windower
        try:
            windower.push(message, self.fleet.type_of(name), self._out, arrival_us)
        except Exception as error:
            return self._fail(name, error, self._out.rows)
        self._fresh[name] = message.t_us, arrival_us
        self.silence.heard((name, None))
        if isinstance(message, Frame) and message.channel in windower.channels:
            self.silence.heard((name, message.channel))

    def process(self) -> list[Row]:
        """The rows that the messages so far have settled."""
        out, self._out = self._out, Output()
        self._cut(out)
        windows = [event for event in out.events if isinstance(event, Window)]
        diagnoses = iter(self.diagnosers.diagnose(windows, out.rows))
        events = [
            (event, next(diagnoses)) if isinstance(event, Window) else (event, None) for event in out.events
        ]
        own_events, own_cycles = grouped(events, lambda pair: pair[0].engine), grouped(out.cycles, _engine)
        kept: list[Diagnosed] = []
        for name in own_events | own_cycles:
            try:
                self._watch(self.engines[name], own_events[name], own_cycles[name], kept, out.rows)
            except Exception as error:
                self._fail(name, error, out.rows)
        self.diagnosers.add_features(kept, out.rows)
        return out.rows + out.cycles

    def tick(self, now_us: int, listened_s: float, idle_s: float = IDLE_S) -> list[Row]:
        """Note that we have listened for a while, and give up on what silent streams still owe."""
        idle = self.silence.listened(listened_s, idle_s)
        for name, channel in idle:
            self._flush(name, channel)
        rows = self.process()
        for name in (name for name, channel in idle if channel is None):
            self.engines[name].summary.flush(rows)
        for name, state in self.engines.items():
            count = len(rows)
            state.monitor.tick(now_us, rows)
            if len(rows) > count:
                self.changed.add(name)
        return rows

    def apply(self, action: ActionRow) -> list[Row]:
        rows: list[Row] = []
        self.engines[action.engine].monitor.apply(action, rows)
        self.changed.add(action.engine)
        return rows

    def finish(self) -> list[Row]:
        """The last rows, when no more messages will ever come."""
        for name in self.engines:
            self._flush(name, None)
        rows = self.process()
        for state in self.engines.values():
            state.monitor.flush(rows)
            state.summary.flush(rows)
        return rows

    def warm_up(self) -> None:
        """Compile or load the kernels now, and not while messages wait."""
        noise = np.random.default_rng(0).standard_normal(4096, np.float32)
        rehearsal = Pipeline(Fleet())
        rehearsal.diagnosers = self.diagnosers.understudy()
        rehearsal.push(Frame("", "", 0, 25_600.0, noise, rpm=1600.0))
        rehearsal.finish()

    def state_of(self, name: str) -> EngineState:
        if (state := self.engines.get(name)) is None:
            state = self.engines[name] = EngineState(Windower(name), Monitor(name), Summary(name))
        return state

    def _cut(self, out: Output) -> None:
        for name, (t_us, arrival_us) in self._fresh.items():
            state, settings = self.engines[name], self.fleet.engines.get(name, _UNLISTED)
            if state.settings != settings:
                state.settings = settings
                out.rows.append(EngineRow(name, arrival_us or t_us, settings.type, settings.site))
            try:
                if arrival_us:
                    state.monitor.heard(t_us, arrival_us, out.rows)
                state.windower.cut(self.fleet.type_of(name), out)
            except Exception as error:
                self._fail(name, error, out.rows)
        self.changed.update(self._fresh)
        self._fresh.clear()

    def _flush(self, name: str, channel: str | None) -> None:
        windower, engine_type = self.engines[name].windower, self.fleet.type_of(name)
        try:
            if channel is None:
                windower.flush(engine_type, self._out)
            elif channel in windower.channels:
                windower.flush_channel(channel, engine_type, self._out)
        except Exception as error:
            self._fail(name, error, self._out.rows)
        self.changed.add(name)

    def _watch(
        self,
        state: EngineState,
        events: Sequence[tuple[Event, Diagnosis | None]],
        cycles: list[CycleRow],
        kept: list[Diagnosed],
        rows: list[Row],
    ) -> None:
        monitor, summary, results = state.monitor, state.summary, []
        settings, keep_all = self.fleet.type_of(monitor.engine), self.fleet.storage.keep_all_features
        if cycles:
            monitor.crank_cycles(cycles, rows)
        for event, diagnosis in events:
            if isinstance(event, Stopped):
                summary.add(results, rows)
                summary.stopped(event.t_us, rows)
                monitor.stopped(event.t_us, rows)
                results = []
                continue
            assessment = monitor.add(event, diagnosis, settings, rows)
            results.append(row := _row(event, diagnosis, assessment.health))
            rows.append(row)
            if keep_all or assessment.keep_features:
                kept.append((event, diagnosis))
        summary.add(results, rows)
        monitor.settle(rows)

    def _fail(self, name: str, error: Exception, rows: list[Row]) -> None:
        """A fault of ours must not stop the fleet: the broker would send the message again at each start."""
        if name not in self._failed:
            log.error("%s: engine %r. Please report this", FAILED, name, exc_info=error)
        self._failed.add(name)
        self.engines[name].windower = Windower(name)
        rows.append(RejectRow(engine_topic(name, "#"), self._latest_us, f"{FAILED} ({type(error).__name__})"))


def _row(window: Window, diagnosis: Diagnosis | None, health: float | None) -> WindowRow:
    w, d = window, diagnosis
    verdict = (d.label, d.confidence, d.reason, d.model) if d else (None, None, None, None)
    signal = w.duration_s, w.cut, w.rpm, w.load, w.rms, w.quality
    return WindowRow(w.engine, w.channel, w.start_us, *signal, health, *verdict)
