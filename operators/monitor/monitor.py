"""Hands one engine's windows, cycles and messages to their judges, and their notes to its board."""

import math

import msgspec

from ...schemas.config.engine import EngineType
from ...schemas.config.monitoring import WatchSettings
from ...schemas.packing import State
from ...schemas.signals import SECOND, ClockStep, Diagnosis, Message, SensorProblem, Stopped, Window
from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow
from ..alerts.latch import QUIET, WARNING
from ..alerts.updates import AlertUpdate, Note, Status
from ..crank.misfire_alerts import Misfires
from ..crank.tracker import Loaded
from .board import Board
from .channel import LATE_US, Assessment, Channel, Output
from .channel_baseline import ChannelBaseline
from .merge import Merge
from .presence.crank_only import UNHEARD, CrankOnly
from .presence.gateway import Gateway
from .presence.senders import Senders, SettingsOf
from .sensor import MESSAGES

UNHEARD_US = 10 * SECOND  # of running with no vibration, after which an engine no longer counts as stopped
QUEUED_US = 30 * 86_400 * SECOND  # signal from longer before a reset is a replay, and was not waiting for us
_RELEARNED = {*MESSAGES, "silent", "teeth", "measure"}  # the causes of sensor alerts that a reset clears


class Monitor(State):
    board: Board
    channels: dict[str, Channel] = {}
    misfires: Misfires = msgspec.field(default_factory=Misfires)
    late_misfires: Misfires = msgspec.field(default_factory=Misfires)  # of a backlog
    cycle_us: int = 0  # the start of the newest cycle
    merge: Merge = msgspec.field(default_factory=Merge)
    senders: Senders = msgspec.field(default_factory=Senders)
    gateway: Gateway | None = None  # None for recordings
    resets_us: dict[str, int] = {}  # by channel, or "" for all
    crank_only: CrankOnly | None = None  # None unless it is declared to have no vibration, and sends none

    def add(
        self,
        window: Window,
        diagnosis: Diagnosis | None,
        settings: WatchSettings,
        speed_is_zero: bool,
        out: Output,
    ) -> Assessment:
        """Take a channel's next window. Alerts and states follow at the next `settle`."""
        if self.resets_us and self._precedes_reset(window.channel, window.start_us):
            return Assessment()
        channel = self.channels.get(window.channel) or self._new_channel(window.channel)
        blocks = channel.blocks
        assessment = channel.add(window, diagnosis, settings, speed_is_zero, out, self.merge.notes)
        if assessment.conditions:
            self.merge.advance(window.channel, (window.start_us + channel.live.meter.end_us) // 2)
        if channel.blocks > blocks and self.board.alerts.has_late:
            out.rows += self.settle() + self.board.alerts.note_live_block(window.start_us)
            out.rows += self.board.report(window.start_us)
        return assessment

    def tell(self, notes: list[Note]) -> None:
        """Take another operator's notes, before the next `settle`."""
        self.merge.notes += notes

    def add_cycles(self, cycles: list[Loaded], engine_type: EngineType) -> list[Row]:
        """Take cycles before the windows that were cut from them."""
        rows = self.settle()
        for cycle, load, witness in cycles:
            if self.resets_us and self._precedes_reset("", cycle.start):
                continue
            late = cycle.start < self.cycle_us - LATE_US
            misfires = self.late_misfires if late else self.misfires
            for news in misfires.add(cycle, engine_type, load, witness):
                self.merge.notes.append(Note(cycle.start, None, news, late))
            if not late:
                self.cycle_us = cycle.start
                self.merge.advance(None, cycle.end)
                if self.crank_only:
                    self.crank_only.add(cycle)
        return rows

    def shaking_window(self, event: Stopped | ClockStep) -> Window | None:
        """The signal that came while the speed was zero, if it is that of a running engine."""
        if not (isinstance(event, Stopped) and (window := event.window) and window.rms):
            return None
        channel = self.channels.get(window.channel)
        baseline = (
            channel.baselines[channel.position(window.rate_hz)]
            if channel
            else ChannelBaseline(window.rate_hz)
        )
        return window if baseline.runs_at(20 * math.log10(window.rms)) else None

    def stop(self, event: Stopped) -> list[Row]:
        time_us, name = event.t_us, event.window and event.window.channel
        own = {key: channel for key, channel in self.channels.items() if name in (None, key)}
        if any(channel.is_late(time_us) for channel in (own or self.channels).values()):
            for channel in own.values():
                if channel.backlog:
                    channel.backlog.judge.stop(time_us)
            return []
        if self.crank_only and time_us < self.crank_only.reached_us - LATE_US:
            return []
        rows = self.settle(time_us)
        if self.crank_only:
            self.crank_only.stop(time_us)
        self.board.stop(time_us)
        for key, channel in own.items():
            rows += channel.stop(time_us)
            self.board.channels[key] = channel.status
        return rows + self.board.report(time_us)

    def step_clock(self, step: ClockStep) -> list[Row]:
        rows = self.flush()
        if step.channel is None:
            self.cycle_us, self.crank_only = 0, self.crank_only and CrankOnly()
        elif channel := self.channels.get(step.channel):
            channel.newest_us = 0
        self.senders.reached_us, self.resets_us = step.t_us, {}
        self.board.log.set_back(step.t_us)
        return rows

    def note_problem(self, problem: SensorProblem) -> list[Row]:
        level = WARNING if problem.message else QUIET
        update = AlertUpdate("sensor", problem.cause, level, problem.message or "", problem.t_us)
        return self.board.act([Note(problem.t_us, problem.channel, update)])

    def hear(self, message: Message, arrival_us: int | None, settings_of: SettingsOf) -> list[Row]:
        """Take each message as it comes."""
        notes = self.senders.hear(message, arrival_us, settings_of)
        rows, board = self.board.act(notes) if notes else [], self.board
        if not self.channels:
            rows += self._hear_without_vibration(message.t_us, settings_of(None))
        if board.stopped_us or board.unheard:
            was_unheard, board.unheard = (
                board.unheard,
                bool(board.stopped_us) and self.senders.all_missed_us > UNHEARD_US,
            )
            rows += board.report(message.t_us) if board.unheard > was_unheard else []
        return rows

    def hear_gateway(self, time_us: int, arrival_us: int) -> list[Row]:
        """Take the time and the arrival of a batch's last live message."""
        board, self.gateway = self.board, self.gateway or Gateway(arrival_us)
        updates = self.gateway.hear(
            time_us, arrival_us, board.stopped_us and board.stopped_us[1] - board.stopped_us[0]
        )
        return board.note_gateway(False, updates, arrival_us, time_us) if updates or board.offline else []

    def tick(self, now_us: int, settings_of: SettingsOf) -> list[Row]:
        board, gateway = self.board, self.gateway
        rows = board.alerts.unshelve(now_us) if board.alerts.shelved else []
        if gateway is None:
            return rows
        if board.no_broker:
            board.no_broker = False
            rows += board.report(self._latest_us())
        rows += board.act(self.senders.check(now_us, settings_of))
        meters = [channel.live.meter for channel in self.channels.values()]
        signal_us = max((meter.end_us - meter.burst_us for meter in meters), default=0)
        minutes = settings_of(None).alerts.max_silence_minutes
        updates = gateway.tick(now_us, signal_us, bool(board.stopped_us), minutes)
        if updates or gateway.offline != board.offline:
            rows += self.flush() + board.note_gateway(gateway.offline, updates, now_us, self._latest_us())
        return rows

    def lose_broker(self) -> list[Row]:
        if self.gateway is None or self.board.no_broker:
            return []
        self.board.no_broker = True
        return self.board.report(self._latest_us())

    def apply(self, action: ActionRow) -> list[Row]:
        if action.action in ("acknowledge", "shelve"):
            return self.board.alerts.apply(action)
        return self._reset(action.label, action.time) if action.action == "reset" else []

    def settle(self, until_us: float = -math.inf) -> list[Row]:
        """Act on what all channels have got past."""
        if self.crank_only:
            self.merge.notes += self.crank_only.release(math.inf if until_us == -math.inf else until_us)
        return self.board.act(self.merge.release(until_us)) if self.merge.notes else []

    def flush(self) -> list[Row]:
        """Stop waiting for the other channels, as when a recording has ended."""
        trends = [row for channel in self.channels.values() for row in channel.live.judge.trends.flush()]
        return self.settle(math.inf) + trends

    def _hear_without_vibration(self, time_us: int, settings: WatchSettings) -> list[Row]:
        """An engine that runs gets a state, though no channel gives it one."""
        board, senders = self.board, self.senders
        if senders.has_heard_vibration or settings.alerts.has_vibration:
            self.crank_only = board.crank_state = None
            is_due = not senders.has_heard_vibration and senders.all_missed_us > UNHEARD_US
            is_told = board.log.last and board.log.last.state != "healthy"
            return board.report(time_us) if is_due and not is_told else []
        if self.crank_only:
            return []
        self.crank_only, board.crank_state = CrankOnly(), UNHEARD
        return board.report(time_us) if senders.running else []

    def _new_channel(self, name: str) -> Channel:
        self.crank_only = self.board.crank_state = None
        channel = self.channels[name] = Channel.new(self.board.engine, name)
        if self.board.stopped_us:
            channel.stop(self.board.stopped_us[1])
        return channel

    def _precedes_reset(self, channel: str, time_us: int) -> bool:
        return 0 < max(self.resets_us.get(channel, 0), self.resets_us.get("", 0)) - time_us < QUEUED_US

    def _reset(self, channel: str | None, time_us: int) -> list[Row]:
        rows, latest_us = (
            self.flush() + self.board.alerts.reset(channel, time_us, _RELEARNED),
            self._latest_us(),
        )
        if channel is None:
            self.channels, self.board.channels, self.senders = {}, {}, Senders()
            self.misfires, self.late_misfires, self.board.crank = Misfires(), Misfires(), Status()
            self.crank_only, self.board.crank_state = None, self.board.crank_state and UNHEARD
        else:
            for by_channel in self.channels, self.board.channels, self.senders.channels:
                by_channel.pop(channel, None)
        if self.gateway:  # signal from before the repair may still be on its way
            self.resets_us[channel or ""] = time_us
        return rows + self.board.report(latest_us)

    def _latest_us(self) -> int:
        ends = [channel.live.meter.end_us for channel in self.channels.values()]
        return max(
            [*ends, *(self.board.stopped_us or ()), self.board.log.time_us, self.senders.reached_us or 0]
        )
