"""One sensor: its windows are gathered into blocks, and each block is judged."""

import math

import msgspec

from ...schemas.config.monitoring import WatchSettings
from ...schemas.packing import State
from ...schemas.signals import SECOND, Diagnosis, Quality, Window
from ...schemas.tables import Row
from ...schemas.tables.alerts import MeasureRow
from ..alerts.updates import Note, Status
from ..conditions import Conditions
from ..diagnosis.verdict import Verdict, is_warming
from .blocks import Block, Meter
from .channel_baseline import ChannelBaseline
from .custom import CustomWatch
from .judge import Judge, Judgement
from .margins import blocks_to_confirm
from .sampler import Sampler, waveform
from .trends import Trends

LATE_US = SECOND  # signal this far behind the newest is a backlog
MAX_RATES = 4  # that a channel keeps a baseline for. A further rate shares the nearest one's.
SAME_RATE = 1.1


class Assessment(State):
    """What the monitor makes of a window."""

    health: float | None = None  # 1 as the baseline, 0.5 at its margin; None if it is not judged
    suspect: bool = False  # an alert is open on this channel, or may be coming
    normal: bool = False  # the engine is warm, and the latest block was fit to be learned
    sensor_failing: bool = False  # in the latest block
    conditions: Conditions | None = None  # at the start of its block. None for a backlog.


class Output(msgspec.Struct):
    """What the monitor adds to, as it takes windows."""

    rows: list[Row] = []
    kept: list[tuple[Window, Diagnosis | None]] = []  # the windows whose features are to be stored


class Track(State):
    """Signal in the order of time. A channel has one for its newest signal, and another for a backlog."""

    judge: Judge
    meter: Meter = msgspec.field(default_factory=Meter)
    score: float | None = None  # of the latest block
    normal: bool = False
    assessment: Assessment | None = None  # of the open block's windows, while it is the same for them all

    @classmethod
    def new(cls, engine: str, channel: str, *, late: bool) -> "Track":
        return cls(Judge(Trends(engine, channel), late))

    def assess(self, block: Block, quality: Quality) -> Assessment:
        judge, score, health = self.judge, self.score, None
        if score is not None and quality in ("ok", "clipped"):
            if block.usual_db:  # a new burst must not look healthy on the word of the last one
                score = max(score, (block.level_db - block.usual_db[0]) / block.usual_db[1])
            health = round(256 / (1 + score**2)) / 256  # finer steps would only fill the disk
        suspect = bool(judge.watch.drift.level) or (score or 0) > 1
        normal = self.normal and not suspect and not is_warming(block.conditions)
        at = None if judge.late else block.conditions
        found = Assessment(health, suspect, normal, judge.sensor_failing, at)
        self.assessment = found if quality == "ok" and not block.usual_db else None
        return found


class Channel(State):
    live: Track
    backlog: Track | None = None
    baselines: list[ChannelBaseline] = []
    sampler: Sampler = msgspec.field(default_factory=Sampler)
    status: Status = msgspec.field(default_factory=Status)
    newest_us: int = 0
    blocks: int = 0  # of live signal
    custom: dict[str, CustomWatch] = {}

    @classmethod
    def new(cls, engine: str, name: str) -> "Channel":
        return cls(Track.new(engine, name, late=False))

    def is_late(self, time_us: int) -> bool:
        return time_us < self.newest_us - LATE_US

    def position(self, rate_hz: float) -> int:
        """Which baseline is this rate's. Another sample rate hears other frequencies, so it has its own."""
        apart = [max(one.rate_hz / rate_hz, rate_hz / one.rate_hz) for one in self.baselines]
        if min(apart, default=math.inf) > SAME_RATE and len(apart) < MAX_RATES:
            self.baselines.append(ChannelBaseline(rate_hz))
            return len(apart)
        return apart.index(min(apart))

    def add(
        self,
        window: Window,
        diagnosis: Diagnosis | None,
        settings: WatchSettings,
        speed_is_zero: bool,
        out: Output,
        notes: list[Note],
    ) -> Assessment:
        if self.is_late(window.start_us):
            track = self.backlog = self.backlog or Track.new(window.engine, window.channel, late=True)
        else:
            track, self.newest_us = self.live, window.start_us
        judge, meter = track.judge, track.meter
        if short := meter.pass_gap(window):
            notes += self._judge(track, short, window, settings, out.rows)
        block = meter.block or self._begin(track, window, settings)
        if self.status.state in (None, "stopped") and track is self.live and window.rpm:
            notes += self._tell(Status("learning" if judge.stood_us is None else "starting"), window)
        if diagnosis:
            judge.verdict.add(diagnosis)
        elif self.status.verdict and track is self.live and not judge.verdict.has_alert:  # the model is gone
            judge.verdict = Verdict()
            self.status = msgspec.structs.replace(self.status, verdict=None, evidence=None)
            notes.append(Note(window.start_us, window.channel, self.status))
        judge.speed_is_zero = speed_is_zero
        if meter.add(window, block):
            notes += self._judge(track, block, window, settings, out.rows)
        result = (window.quality == "ok" and track.assessment) or track.assess(block, window.quality)
        if self.sampler.wants_features(window.start_us, result.suspect):
            out.kept.append((window, diagnosis))
        return result

    def stop(self, time_us: int) -> list[Row]:
        track = self.live
        track.meter.block, track.score, track.normal = None, None, False
        self.status = Status("stopped", self.status.verdict, self.status.evidence)
        rows = [] if track.judge.runs.stood else track.judge.trends.flush()
        track.judge.stop(time_us)
        return rows

    def _begin(self, track: Track, window: Window, settings: WatchSettings) -> Block:
        at = track.judge.runs.begin_block(window, settings.alerts.warm_up_minutes)
        position = self.position(window.stated_rate_hz or window.rate_hz)
        baseline = self.baselines[position]
        block = track.meter.begin(window, at, position, baseline.template(at))
        track.assessment = None
        if track.score is not None and window.start_us == track.meter.burst_us:
            block.usual_db = baseline.level_and_margin(at, settings.alerts)
        return block

    def _judge(
        self, track: Track, block: Block, window: Window, settings: WatchSettings, rows: list[Row]
    ) -> list[Note]:
        """`window` is the latest, which stands for the block where a waveform is kept."""
        baseline, time_us = self.baselines[block.baseline], window.start_us
        judgement = track.judge.judge(block, baseline, settings, self.sampler.spacing_us(time_us))
        track.score, track.normal, track.assessment = judgement.score, judgement.normal, None
        if settings.measures and judgement.conditions and not track.judge.late:
            self._add_custom(judgement, judgement.conditions, window, settings)
        rows += judgement.rows
        if len(baseline.waveforms_us) < len(baseline.levels.anchors):
            baseline.waveforms_us.append(time_us)
            rows.append(waveform(window, "baseline"))
        elif judgement.conditions and self.sampler.wants_waveform(time_us):
            rows.append(waveform(window, "sample"))
        for update in judgement.updates:
            if update.level:
                update.waveform = waveform(window, "alert")
                self.sampler.alerted(time_us)
        notes = [Note(time_us, window.channel, update, track.judge.late) for update in judgement.updates]
        if track.judge.late:
            return notes
        self.blocks += 1
        return notes + self._tell(judgement.status, window)

    def _add_custom(
        self, judgement: Judgement, at: Conditions, window: Window, settings: WatchSettings
    ) -> None:
        blocks = blocks_to_confirm(self.live.judge.runs.interval_s)
        is_due = any(type(row) is MeasureRow for row in judgement.rows)
        for name, measure in settings.measures.items():
            watch = self.custom.setdefault(name, CustomWatch())
            row, updates = watch.add(name, measure, window, at, blocks, judgement.normal)
            judgement.updates += updates
            judgement.rows += [row] if is_due and row else []

    def _tell(self, now: Status, window: Window) -> list[Note]:
        last = self.status
        if now.verdict is None:
            now.verdict, now.evidence = last.verdict, last.evidence
        if (now.state, now.verdict, now.reason) == (last.state, last.verdict, last.reason):
            return []
        self.status = now
        return [Note(window.start_us, window.channel, now)]
