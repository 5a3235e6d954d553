"""The chain of operators. Live streams and recordings both run through it."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import TypeVar

import numpy as np

from ..common.batches import grouped
from ..schemas import limits
from ..schemas.config.fleet_file import Engine, Fleet
from ..schemas.model import Model
from ..schemas.signals import Context, Diagnosis, Event, Frame, Message, Window
from ..schemas.tables import Row
from ..schemas.tables.alerts import ActionRow
from ..schemas.tables.signal import EngineRow, RejectRow
from ..schemas.topics import engine_topic
from .diagnosis.diagnosers import Diagnosed, Diagnosers
from .engine_state import EngineState
from .monitor.monitor import Monitor
from .summary import Summary
from .windowing.silence import Silence
from .windowing.windowed import Windowed, reject
from .windowing.windower import Windower

log = logging.getLogger(__name__)

IDLE_S = 3.0
FAILED = "Crankwatch failed on this engine's signal, and passed over some of it"
_UNLISTED = Engine()
_engine = attrgetter("engine")

T = TypeVar("T")
R = TypeVar("R")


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
        self._out = Windowed()
        self._fresh: dict[str, tuple[int, int | None]] = {}  # time and arrival of each one's last message
        self._latest_us = 0
        self._failed: set[str] = set()

    def push(self, message: Message, arrival_us: int | None = None) -> None:
        """Take a message. Live ones come with their time of arrival."""
        name, self._latest_us = message.engine, arrival_us or message.t_us
        if name not in self.engines and len(self.engines) >= limits.MAX_ENGINES:
            reason = f"over the limit of {limits.MAX_ENGINES:,} engines"
            return self._out.rows.append(reject(message, reason, arrival_us))
        windower = self.state_of(name).windower
        try:
            self._out += windower.push(message, self.fleet.type_of(name), arrival_us)
        except Exception as error:
            return self._fail(name, error, self._out.rows)
        if isinstance(message, Context):
            self._out.rows += self.engines[name].context_log.add(message)
        self._fresh[name] = message.t_us, arrival_us
        self.silence.heard((name, None))
        if isinstance(message, Frame) and message.channel in windower.channels:
            self.silence.heard((name, message.channel))

    def push_window(self, window: Window) -> None:
        """Take a window that was cut earlier."""
        self.state_of(window.engine)
        self._out.events.append(window)
        self._fresh[window.engine] = window.start_us, None

    def process(self) -> list[Row]:
        """The rows that the messages so far have settled."""
        out, self._out = self._out, Windowed()
        self._cut(out)
        diagnosed = self._for_all(self.diagnosers.diagnose, out.events, _engine, out.rows)
        events, cycles = grouped(diagnosed, _engine_of_pair), grouped(out.cycles, _engine)
        kept: list[Diagnosed] = []
        for name in events | cycles:
            try:
                kept += self.engines[name].watch(events[name], cycles[name], self.fleet, out.rows)
            except Exception as error:
                self._fail(name, error, out.rows)
        features = self._for_all(self.diagnosers.feature_rows, kept, _engine_of_pair, out.rows)
        return [*out.rows, *features, *out.cycles]

    def tick(self, now_us: int, listened_s: float, idle_s: float = IDLE_S) -> list[Row]:
        """Note that we have listened for a while, and give up on what silent streams still owe."""
        idle = self.silence.listened(listened_s, idle_s)
        for name, channel in idle:
            self._flush(name, channel)
        rows = self.process()
        for name in (name for name, channel in idle if channel is None):
            rows += self.engines[name].summary.flush()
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
            rows += state.summary.flush()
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

    def _cut(self, out: Windowed) -> None:
        for name, (t_us, arrival_us) in self._fresh.items():
            state, settings = self.engines[name], self.fleet.engines.get(name, _UNLISTED)
            if state.settings != settings:
                state.settings = settings
                out.rows.append(EngineRow(name, arrival_us or t_us, settings.type, settings.site))
            try:
                if arrival_us:
                    state.monitor.heard(t_us, arrival_us, out.rows)
                out += state.windower.cut(self.fleet.type_of(name))
            except Exception as error:
                self._fail(name, error, out.rows)
        self.changed.update(self._fresh)
        self._fresh.clear()

    def _flush(self, name: str, channel: str | None) -> None:
        windower, engine_type = self.engines[name].windower, self.fleet.type_of(name)
        try:
            if channel is None:
                self._out += windower.flush(engine_type)
            elif channel in windower.channels:
                self._out += windower.flush_channel(channel, engine_type)
        except Exception as error:
            self._fail(name, error, self._out.rows)
        self.changed.add(name)

    def _for_all(
        self,
        step: Callable[[list[T], list[Row]], list[R]],
        items: list[T],
        engine_of: Callable[[T], str],
        rows: list[Row],
    ) -> list[R]:
        """Take a step for all engines at once or, if that fails, for each by itself."""
        with suppress(Exception):
            return step(items, rows)
        results: list[R] = []
        for name, own in grouped(items, engine_of).items():
            try:
                results += step(own, rows)
            except Exception as error:
                self._fail(name, error, rows)
        return results

    def _fail(self, name: str, error: Exception, rows: list[Row]) -> None:
        """A fault of ours must not stop the fleet: the broker would send the message again at each start."""
        if name not in self._failed:
            log.error("%s: engine %r. Please report this", FAILED, name, exc_info=error)
        self._failed.add(name)
        self.engines[name].windower = Windower(name)
        rows.append(RejectRow(engine_topic(name, "#"), self._latest_us, f"{FAILED} ({type(error).__name__})"))


def _engine_of_pair(pair: tuple[Event, Diagnosis | None]) -> str:
    return pair[0].engine
