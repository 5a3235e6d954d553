"""The chain of operators. Live streams and recordings both run through it."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from ..schemas import limits
from ..schemas.fleet_file import Engine, Fleet
from ..schemas.model import Model
from ..schemas.signals import Diagnosis, Frame, Message, Stopped, Window
from ..schemas.tables import Row
from ..schemas.tables.alerts import ActionRow
from ..schemas.tables.signal import EngineRow, WindowRow
from .batches import grouped
from .diagnosers import Diagnosers
from .monitor.monitor import Monitor, assess
from .summary import Summary
from .windowing.cutter import Event
from .windowing.windower import Output, Windower

IDLE_S = 3.0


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
        self.fleet = fleet
        self.diagnosers = Diagnosers(fleet, model)
        self.engines = dict(engines or {})
        self.changed: set[str] = set()  # the engines that a checkpoint must save again
        self._monitors = {name: state.monitor for name, state in self.engines.items()}
        self._out = Output()
        self._fresh: dict[str, tuple[int, int | None]] = {}  # time and arrival of each one's last message
        self._silence_s: dict[str, dict[str | None, float]] = {  # by channel, and under None for the engine
            name: dict.fromkeys([*state.windower.channels, None], 0.0) for name, state in self.engines.items()
        }

    def warm_up(self) -> None:
        """Compile or load the kernels now, and not while messages wait."""
        noise = np.random.default_rng(0).standard_normal(4096, np.float32)
        rehearsal = Pipeline(Fleet())
        rehearsal.diagnosers = self.diagnosers.understudy()
        rehearsal.push(Frame("", "", 0, 25_600.0, noise, rpm=1600.0))
        rehearsal.finish()

    def push(self, message: Message, arrival_us: int | None = None) -> None:
        """Take a message. Live ones come with their time of arrival."""
        name = message.engine
        if name not in self.engines:
            if len(self.engines) >= limits.MAX_ENGINES:
                return self._out.reject(
                    message, f"over the limit of {limits.MAX_ENGINES:,} engines", arrival_us
                )
            self.engines[name] = EngineState(Windower(name), Monitor(name), Summary(name))
            self._monitors[name] = self.engines[name].monitor
        windower = self.engines[name].windower
        windower.push(message, self.fleet.type_of(name), self._out, arrival_us)
        self._fresh[name] = message.t_us, arrival_us
        silence_s = self._silence_s.setdefault(name, {})
        silence_s[None] = 0.0
        if isinstance(message, Frame) and message.channel in windower.channels:
            silence_s[message.channel] = 0.0

    def process(self) -> list[Row]:
        """The rows that the messages so far have settled."""
        out, self._out = self._out, Output()
        self._cut(out)
        windows = [event for event in out.events if isinstance(event, Window)]
        diagnoses = self.diagnosers.diagnose(windows, out.rows)
        for name, cycles in grouped(out.cycles, lambda cycle: cycle.engine).items():
            self._monitors[name].crank_cycles(cycles, out.rows)
        self._watch(out.events, diagnoses, out.rows)
        return out.rows + out.cycles

    def tick(self, now_us: int, listened_s: float, idle_s: float = IDLE_S) -> list[Row]:
        """Note that we have listened for a while, and give up on what silent streams still owe."""
        idle = []
        for name, silence_s in list(self._silence_s.items()):
            for channel in list(silence_s):
                silence_s[channel] += listened_s
                if silence_s[channel] >= idle_s:
                    del silence_s[channel]
                    self._flush(name, channel)
            if not silence_s:
                idle.append(name)
                del self._silence_s[name]
        rows = self.process()
        for name in idle:
            self.engines[name].summary.flush(rows)
        for name, monitor in self._monitors.items():
            count = len(rows)
            monitor.tick(now_us, rows)
            if len(rows) > count:
                self.changed.add(name)
        return rows

    @property
    def expecting(self) -> bool:
        """Whether any stream has yet to fall idle."""
        return bool(self._silence_s)

    def forget_silence(self) -> None:
        """The silence was the broker's, and not the engines'."""
        self._silence_s = {name: dict.fromkeys(streams, 0.0) for name, streams in self._silence_s.items()}

    def apply(self, action: ActionRow) -> list[Row]:
        rows: list[Row] = []
        self._monitors[action.engine].apply(action, rows)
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

    def _flush(self, name: str, channel: str | None) -> None:
        windower, engine_type = self.engines[name].windower, self.fleet.type_of(name)
        if channel is None:
            windower.flush(engine_type, self._out)
        else:
            windower.flush_channel(channel, engine_type, self._out)
        self.changed.add(name)

    def _cut(self, out: Output) -> None:
        for name, (t_us, arrival_us) in self._fresh.items():
            state, settings = self.engines[name], self.fleet.engines.get(name, _UNLISTED)
            if state.settings != settings:
                state.settings = settings
                out.rows.append(EngineRow(name, arrival_us or t_us, settings.type, settings.site))
            if arrival_us:
                state.monitor.heard(t_us, arrival_us, out.rows)
            state.windower.cut(self.fleet.type_of(name), out)
        self.changed.update(self._fresh)
        self._fresh.clear()

    def _watch(self, events: Sequence[Event], diagnoses: Iterable[Diagnosis | None], rows: list[Row]) -> None:
        """Assess windows in batches as large as the standstills between them allow."""
        batch: list[tuple[Window, Diagnosis | None]] = []
        waiting: set[str] = set()
        diagnoses = iter(diagnoses)
        for event in events:
            if isinstance(event, Stopped):
                if event.engine in waiting:
                    self._assess(batch, rows)
                    batch, waiting = [], set()
                self.engines[event.engine].monitor.stopped(event.t_us, rows)
                self.engines[event.engine].summary.stopped(event.t_us, rows)
            else:
                batch.append((event, next(diagnoses)))
                waiting.add(event.engine)
        if batch:
            self._assess(batch, rows)

    def _assess(self, batch: list[tuple[Window, Diagnosis | None]], rows: list[Row]) -> None:
        windows, diagnoses = zip(*batch, strict=True)
        assessments = assess(self._monitors, windows, diagnoses, self.fleet, rows)
        results = [
            _row(*pair, assessment.health) for pair, assessment in zip(batch, assessments, strict=True)
        ]
        rows += results
        for name, own in grouped(results, lambda row: row.engine).items():
            self.engines[name].summary.add(own, rows)
        keep_all = self.fleet.storage.keep_all_features
        kept = [
            pair
            for pair, assessment in zip(batch, assessments, strict=True)
            if keep_all or assessment.keep_features
        ]
        self.diagnosers.add_features(kept, rows)


_UNLISTED = Engine()


def _row(window: Window, diagnosis: Diagnosis | None, health: float | None) -> WindowRow:
    w, d = window, diagnosis
    verdict = (d.label, d.confidence, d.reason, d.model) if d else (None, None, None, None)
    return WindowRow(
        w.engine,
        w.channel,
        w.start_us,
        w.duration_s,
        w.cut,
        w.rpm,
        w.load,
        w.rms,
        w.quality,
        health,
        *verdict,
    )
