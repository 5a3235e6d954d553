"""Judges each block of one channel: first the sensor, then the engine. Only then is the block learned."""

import math

import msgspec
import numpy as np

from ...schemas.config.monitoring import AlertSettings, WatchSettings
from ...schemas.packing import State
from ...schemas.signals import SECOND, Array
from ...schemas.tables import Row
from ..alerts.updates import AlertUpdate, Status
from ..conditions import Conditions, RunHistory, mean_conditions
from ..diagnosis.verdict import Verdict
from . import wording
from .baseline import BY_SPEED
from .blocks import Block
from .channel_baseline import ChannelBaseline
from .comparison import Comparison, is_outlier
from .deviation import Deviation, deviation
from .limits import LimitCheck
from .margins import SUDDEN, blocks_to_confirm
from .measures.catalog import DETAIL, LEVEL
from .sensor import Sensor, badly_mounted
from .trends import Trends
from .watch import Watch

UNSTEADY = 0.15  # the doubt from changing speed and load above which a block is not learned
LAGGING = 0.3  # the score of a sudden change from which a stream's every block is learned
BLIND = 1.5  # the doubt with which a level of three times normal would pass


class Judgement(msgspec.Struct):
    status: Status
    updates: list[AlertUpdate] = []
    rows: list[Row] = []
    score: float | None = None  # in margins, if the block was compared with a baseline
    normal: bool = False  # it was fit to be learned
    conditions: Conditions | None = None  # if the engine ran and the sensor worked


class Judge(State):
    trends: Trends
    late: bool = False  # this one judges a backlog, which teaches nothing
    runs: RunHistory = msgspec.field(default_factory=RunHistory)
    sensor: Sensor = msgspec.field(default_factory=Sensor)
    watch: Watch = msgspec.field(default_factory=Watch)
    limits: LimitCheck = msgspec.field(default_factory=LimitCheck)
    verdict: Verdict = msgspec.field(default_factory=Verdict)
    stood_us: int | None = None  # when the engine was last seen standing
    speed_is_zero: bool = False  # though the engine shakes
    sensor_failing: bool = False  # in the latest block

    def stop(self, time_us: int) -> None:
        self.stood_us, self.runs.stood, self.verdict.block = time_us, True, {}

    def judge(
        self, block: Block, baseline: ChannelBaseline, settings: WatchSettings, spacing_us: float
    ) -> Judgement:
        """`spacing_us` is the time between rows of `measures`."""
        at, speed_range, load_range = mean_conditions(block.conditions, block.rpms, block.loads)
        self.runs.end_block(at.time_us)
        values, blocks = block.values(), blocks_to_confirm(self.runs.interval_s)
        if not_running := self._not_running(at, values, baseline, settings.alerts.start_s):
            return Judgement(not_running)

        at, lost, doubt = baseline.complete(baseline.admit_load(at, alerting=bool(self.watch.drift.level)))
        lost = "speed" if self.speed_is_zero else lost
        if lost == "speed":
            values[DETAIL.start :] = np.nan  # the finer measures move with speed
        unsteady = math.hypot(BY_SPEED * speed_range, load_range) / 2
        found = deviation(baseline.groups, at, values, blocks, math.hypot(doubt, unsteady))
        trouble = self.sensor.inspect(block) or badly_mounted(found.changes - found.drift)
        updates = self.sensor.update([cause for cause in (trouble, lost) if cause], blocks, at.time_us)
        self.sensor_failing = trouble not in (None, "clipped")
        votes = self.verdict.close_block(trusted=not trouble)
        if self.sensor_failing or math.isnan(values[LEVEL]):
            return Judgement(Status("learning", reason="The sensor's signal can't be used"), updates)

        now, news, drift_updates = self.watch.add(
            found, block.measured, at.time_us, self.runs, settings, clipped=bool(trouble)
        )
        surging = self.watch.surges.surging
        in_question = baseline.question(at, found, settings.alerts)
        result, drifted = _outcome(found, now, surging, in_question), bool(self.watch.drift.level)
        result.updates, result.conditions = updates + drift_updates, at
        result.rows = self.trends.add_measures(at, found, now, block.end_us, spacing_us)
        if block.squares.count:
            result.rows += self.trends.add_broadband(block)
            result.updates += self.limits.update(block.squares.rms(), settings.limits, blocks, at.time_us)
        if votes and unsteady < UNSTEADY:
            result.updates += [] if trouble else self.verdict.updates(votes, at, drifted)
            result.status.verdict, result.status.evidence = self.verdict.view(votes)
        for update in result.updates:
            update.shifts = list(wording.shifts(found, now).values())
            update.baseline_us = baseline.waveform_us(at)

        is_fit = not (trouble or lost or drifted or unsteady >= UNSTEADY or self.late)
        if is_fit:
            baseline.allow_for_neighbours(block.spectrum)
        if in_question and not self.late:
            baseline.questioned_rpm = at.rpm
        if news == "settled" and not self.late:
            baseline.learn(at, values, jump=True)
        elif is_fit and not (surging or in_question or now.score >= 1):
            result.normal = _learn(baseline, at, found, now, settings.alerts, self.watch.is_undecided(blocks))
        return result

    def _not_running(
        self, at: Conditions, values: Array, baseline: ChannelBaseline, start_s: float
    ) -> Status | None:
        if self.speed_is_zero:
            return None
        # With no speed signal, only the vibration tells a standing engine from a running one.
        if at.rpm is None and math.isfinite(values[LEVEL]) and baseline.is_standing(values):
            self.stop(at.time_us)
            return Status("stopped", reason="No speed arrives, and the sensor feels no running engine")
        if at.rpm is None and baseline.may_idle_at(values[LEVEL]):
            return Status(
                "learning", reason="No speed arrives, and the level is so low that the engine may be idling"
            )
        if self.stood_us is not None and abs(at.time_us - self.stood_us) < start_s * SECOND:
            self.verdict.block = {}
            return Status("starting")
        return None


def _learn(
    baseline: ChannelBaseline,
    at: Conditions,
    block: Deviation,
    now: Comparison,
    settings: AlertSettings,
    undecided: bool,
) -> bool:
    """Take a block whose median is normal, and say whether it is normal by itself too."""
    normal = not (undecided or is_outlier(block, settings))
    if max(now.sudden.tolist()) > LAGGING or not baseline.has_just_learned(at, block):
        baseline.learn_scatter(block)
        if normal:
            baseline.learn(at, block.values)
    return normal


def _outcome(block: Deviation, now: Comparison, surging: bool, in_question: str | None) -> Judgement:
    if not block.judged[LEVEL]:
        return Judgement(Status("learning", reason="There is not yet enough signal for a baseline"))
    if in_question:
        return Judgement(Status("learning", reason=in_question))
    if block.doubts[0, SUDDEN] > BLIND:
        return Judgement(Status("learning", reason="The baseline does not cover this speed and load"))
    if surging:
        unusual = Status(
            "learning", reason="The latest vibration is far too high, and it is not yet known if that lasts"
        )
        return Judgement(unusual, score=max(now.score, 1.5))
    return Judgement(Status("healthy"), score=now.score)
