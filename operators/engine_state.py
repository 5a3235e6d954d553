"""All that the pipeline knows of one engine, and the steps that it takes for that engine alone."""

from functools import cache, partial
from typing import Self

import msgspec

from ..schemas.config.fleet_file import Engine, Fleet
from ..schemas.packing import State
from ..schemas.signals import ClockStep, Context, Diagnosis, Frame, Message, Piece, SensorProblem, Window
from ..schemas.tables import Row
from ..schemas.tables.alerts import ActionRow
from ..schemas.tables.crank import CycleRow
from ..schemas.tables.signal import EngineRow, SimulatedRow, WindowRow
from .context_log import ContextLog
from .crank.tracker import Loaded
from .diagnosis.diagnosers import Diagnosers, References
from .events.watch import CylinderWatch
from .monitor.board import Board
from .monitor.channel import Output
from .monitor.monitor import Monitor
from .records import Recorder
from .summary import Summary
from .windowing.windowed import Windowed
from .windowing.windower import Windower


class EngineSettings:
    """What the fleet file says of one engine."""

    def __init__(self, fleet: Fleet, name: str) -> None:
        listed = fleet.engines.get(name, Engine())
        self.type, self.listing = fleet.type_of(name), (listed.type, listed.site)
        self.watch = cache(partial(fleet.watch_settings, name))  # by channel
        self.keep_all_features = fleet.storage.keep_all_features


class Watched(Output):
    assessed: list[tuple[Piece, Diagnosis | None, float | None]] = []  # each with its health
    cycles: list[CycleRow] = []


class EngineState(State):
    windower: Windower
    monitor: Monitor
    summary: Summary
    listing: tuple[str | None, str | None] | None = None  # its type and site, as last written to the results
    context_log: ContextLog = msgspec.field(default_factory=ContextLog)
    cylinders: CylinderWatch = msgspec.field(default_factory=CylinderWatch)
    recorders: dict[str, Recorder] = {}  # by channel
    references: References = {}
    simulated: bool = False  # as written to the results

    @classmethod
    def new(cls, name: str) -> Self:
        return cls(Windower(name), Monitor(Board(name)), Summary(name))

    def hear(self, message: Message, arrival_us: int | None, settings: EngineSettings) -> list[Row]:
        """Take a message whose date the windower has accepted."""
        rows = self.monitor.hear(message, arrival_us, settings.watch)
        if type(message) is Context:
            rows += self.context_log.add(message)
            self.cylinders.exhaust.add(message)
        elif type(message) is Frame and message.simulated and not self.simulated:
            self.simulated = True
            rows.append(SimulatedRow(message.engine, message.t_us))
        return rows

    def cut(self, t_us: int, arrival_us: int | None, settings: EngineSettings, out: Windowed) -> None:
        """Cut what a batch has brought. The times are those of its last message."""
        self.windower.cut(settings.type, out)
        if self.listing != settings.listing:
            self.listing = settings.listing
            out.rows.append(EngineRow(self.windower.engine, arrival_us or t_us, *self.listing))
        if arrival_us:
            out.rows += self.monitor.hear_gateway(t_us, arrival_us)

    def watch(
        self,
        pieces: list[tuple[Piece, Diagnosis | None]],
        cycles: list[Loaded],
        problems: list[SensorProblem],
        settings: EngineSettings,
        diagnosers: Diagnosers | None = None,
    ) -> Watched:
        """The rows of measures, events and alerts, and what is to be recorded."""
        monitor, out = self.monitor, Watched(cycles=[row for row, _, _ in cycles])
        for problem in problems:
            out.rows += monitor.note_problem(problem)
        if cycles:
            out.rows += monitor.add_cycles(cycles, settings.type)
            monitor.tell(self.cylinders.add_cycles(cycles, settings.type))
        for following, (piece, diagnosis) in enumerate(pieces, 1):
            window = piece if type(piece) is Window else monitor.shaking_window(piece)
            if window is None:
                out.rows += self._interrupt(piece)
                out.assessed.append((piece, None, None))
                continue
            result = monitor.add(window, diagnosis, settings.watch(window.channel), window is not piece, out)
            out.assessed.append((window, diagnosis, result.health))
            if not (at := result.conditions):
                continue
            if not result.sensor_failing and (
                found := self.cylinders.add_window(window, at, settings.type, result.suspect)
            ):
                out.rows += found[0]
                monitor.tell(found[1])
            healthy = result.normal and diagnosis
            if healthy and diagnosers and diagnosers.learn(self.references, window, healthy):
                # The rest of the batch must see the new reference, as it would have in a later batch.
                pieces[following:] = diagnosers.revise(pieces[following:], self.references)
        if settings.keep_all_features:
            out.kept = [(piece, diagnosis) for piece, diagnosis, _ in out.assessed if type(piece) is Window]
        out.rows += monitor.settle()
        return out

    def record(self, watched: Watched) -> list[Row]:
        """The rows of windows, minutes and records."""
        rows: list[Row] = []
        for piece, diagnosis, health in watched.assessed:
            if type(piece) is Window:
                rows.append(row := _row(piece, diagnosis, health))
                rows += self.summary.add((row,))
                if (recorder := self.recorders.get(piece.channel)) is None:
                    recorder = self.recorders[piece.channel] = Recorder()
                if record := recorder.add(piece, health):
                    rows.append(record)
            elif isinstance(piece, ClockStep):
                rows += self.summary.set_back(piece)
            else:
                rows += self.summary.stopped(piece.t_us)
        return rows + self.summary.add_cycles(watched.cycles)

    def apply(self, action: ActionRow) -> list[Row]:
        if action.action == "reset" and action.label:
            self.cylinders.channels.pop(action.label, None)
            self.recorders.pop(action.label, None)
            self.references.pop(action.label, None)
        elif action.action == "reset":
            self.cylinders, self.recorders, self.references = CylinderWatch(), {}, {}
            for run in self.windower.teeth.runs:
                run.tracker.reset()
        return self.monitor.apply(action)

    def finish(self) -> list[Row]:
        return [*self.monitor.flush(), *self.summary.flush()]

    def _interrupt(self, piece: Piece) -> list[Row]:
        if isinstance(piece, ClockStep):
            if piece.channel is None:
                self.cylinders.balance.set_back()
            return self.monitor.step_clock(piece)
        assert not isinstance(piece, Window)
        return self.monitor.stop(piece)


def _row(window: Window, diagnosis: Diagnosis | None, health: float | None) -> WindowRow:
    w, d = window, diagnosis
    verdict = (d.label, d.confidence, d.reason, d.model) if d else (None, None, None, None)
    signal = w.duration_s, w.cut, w.rpm, w.load, w.rms, w.quality
    return WindowRow(w.engine, w.channel, w.start_us, *signal, health, *verdict)
