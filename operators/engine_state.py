"""All that the pipeline knows of one engine, and how its diagnosed windows become rows."""

from collections.abc import Sequence

import msgspec

from ..schemas.config.fleet_file import Engine, Fleet
from ..schemas.packing import State
from ..schemas.signals import ClockStep, Diagnosis, Event, Stopped, Window
from ..schemas.tables import Row
from ..schemas.tables.crank import CycleRow
from ..schemas.tables.signal import WindowRow
from .context_log import ContextLog
from .diagnosis.diagnosers import Diagnosed
from .monitor.monitor import Monitor
from .summary import Summary
from .windowing.windower import Windower


class EngineState(State):
    windower: Windower
    monitor: Monitor
    summary: Summary
    settings: Engine | None = None  # as last written to the results
    context_log: ContextLog = msgspec.field(default_factory=ContextLog)

    def watch(
        self,
        events: Sequence[tuple[Event, Diagnosis | None]],
        cycles: list[CycleRow],
        fleet: Fleet,
        rows: list[Row],
    ) -> list[Diagnosed]:
        """Add the rows of windows, minutes and alerts, and give the windows whose features are to be kept."""
        monitor, summary, results, kept = self.monitor, self.summary, [], []
        settings, keep_all = fleet.type_of(monitor.engine), fleet.storage.keep_all_features
        if cycles:
            monitor.crank_cycles(cycles, rows)
        for event, diagnosis in events:
            if isinstance(event, ClockStep):
                rows += summary.add(results) + summary.set_back(event)
                results = []
                continue
            if isinstance(event, Stopped):
                rows += summary.add(results)
                rows += summary.stopped(event.t_us)
                monitor.stopped(event.t_us, rows)
                results = []
                continue
            assessment = monitor.add(event, diagnosis, settings, rows)
            results.append(row := _row(event, diagnosis, assessment.health))
            rows.append(row)
            if keep_all or assessment.keep_features:
                kept.append((event, diagnosis))
        rows += summary.add(results)
        monitor.settle(rows)
        return kept


def _row(window: Window, diagnosis: Diagnosis | None, health: float | None) -> WindowRow:
    w, d = window, diagnosis
    verdict = (d.label, d.confidence, d.reason, d.model) if d else (None, None, None, None)
    signal = w.duration_s, w.cut, w.rpm, w.load, w.rms, w.quality
    return WindowRow(w.engine, w.channel, w.start_us, *signal, health, *verdict)
