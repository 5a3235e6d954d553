"""An engine's monitor from format 1, which kept a separate baseline for each speed and load."""

import math
from typing import Any

import msgspec
import numpy as np

from ...operators.alerts.latch import CRITICAL, Latch
from ...operators.alerts.lifecycle import Alert, Alerts, View
from ...operators.alerts.updates import AlertUpdate, Note, Shift, Status
from ...operators.conditions import PAUSE_S, Conditions, RunHistory
from ...operators.crank.misfire_alerts import Misfires
from ...operators.diagnosis.verdict import Verdict
from ...operators.monitor.board import Board
from ...operators.monitor.channel import Channel
from ...operators.monitor.channel_baseline import ChannelBaseline
from ...operators.monitor.comparison import MOST_BLOCKS
from ...operators.monitor.measures.catalog import LEVEL, LEVELS, OF_PATTERN
from ...operators.monitor.monitor import Monitor
from ...operators.monitor.presence.gateway import Gateway
from ...operators.monitor.presence.rhythm import Rhythm
from ...operators.monitor.presence.senders import ChannelSilence
from ...operators.monitor.sampler import Sampler
from ...operators.monitor.status import StatusLog
from ...schemas.packing import unpack_array
from ...schemas.tables.alerts import AlertRow

Old = dict[str, Any]

_SPEED_STEP, _LOAD_STEP, _RATE_STEP, _ABSENT = 0.03, 0.06, 0.1, -1000  # the coordinates of a point
_MOST_REPEATS = 30  # blocks that one point counts for


def monitor_from_1(old: Old) -> Monitor:
    board = Board(old["engine"], _alerts(old["alerts"]))
    monitor = Monitor(board, misfires=_misfires(old["misfires"]))
    monitor.channels = {name: _channel(old["engine"], name, one) for name, one in old["channels"].items()}
    board.channels = {name: _status(one) for name, one in old["conditions"].items()}
    board.crank = _status(old["crank"])
    board.stopped_us = tuple(old["stopped_us"]) if old["stopped_us"] else None
    monitor.merge.notes = [
        Note(one["time_us"], one["channel"], _news(one["news"])) for one in old["merge"]["notes"]
    ]
    if status := old["status"]:
        board.log = StatusLog(_status(status), status["time"])
    if engine := old["presence"]["engine"]:
        monitor.gateway = Gateway(engine[0], _rhythm(engine), ticked_us=old["presence"]["ticked_us"])
        board.offline = monitor.gateway.offline = engine[4]
        monitor.gateway.reported = "offline/silence" in board.alerts.open
        monitor.gateway.wrong_clock = old["presence"]["wrong_clock"]
    if senders := old["presence"]["channels"]:
        monitor.senders.channels = {
            name: ChannelSilence(_rhythm(one), silent=one[4]) for name, (_, one) in senders.items()
        }
    return monitor


def _rhythm(old: list[Any]) -> Rhythm:
    heard_us, burst_us, _, pauses_us, _ = old
    return Rhythm(pauses_us, heard_us - burst_us)


def _status(old: Old) -> Status:
    return Status(old["state"], old["verdict"], old["evidence"])


def _news(old: Old) -> AlertUpdate | Status:
    if old["type"] == "Status":
        return _status(old)
    figures = [Shift(*shift) for shift in old["shifts"]]
    return AlertUpdate(
        old["kind"], old["cause"], min(old["level"], CRITICAL), old["message"], old["since_us"], figures
    )


def _latch(old: list[int]) -> Latch:
    return Latch(min(old[0], CRITICAL), *old[1:])


def _misfires(old: Old) -> Misfires:
    return Misfires(
        old["cycles"], old["usual_rpm"], [tuple(one) for one in old["recent"]], _latch(old["latch"])
    )


def _alerts(old: Old) -> Alerts:
    alerts = Alerts()
    for key, alert in old["open"].items():
        row = msgspec.convert(alert["row"], AlertRow)
        update = AlertUpdate(row.kind, row.cause, min(alert["level"], CRITICAL), row.message, row.since)
        alerts.open[key] = Alert(row, [View(channel, update) for channel in alert["channels"]])
    for key, until_us in old["shelved"].items():
        alerts.shelved[key] = until_us, alerts.open[key].level if key in alerts.open else 1
    return alerts


def _channel(engine: str, name: str, old: Old) -> Channel:
    channel, watch = Channel.new(engine, name), old["watch"]
    track, judge = channel.live, channel.live.judge
    channel.sampler, channel.status = Sampler(*old["sampler"]), _status(old["condition"])
    channel.newest_us = track.meter.end_us = old["end_us"]
    track.meter.burst_us, track.score = old["burst_us"], 0.0 if watch["place"] else None
    (cold, _), _, stood, interval_s = watch["warmth"]
    judge.runs = RunHistory(
        Conditions(old["end_us"], None, None, cold, cold), stood, intervals_s=(interval_s, interval_s)
    )
    judge.runs.pause_s = 0.0 if interval_s < PAUSE_S else interval_s
    judge.runs.running_s = sum(point[3] for point in watch["baselines"]["points"])
    judge.sensor.latches = {cause: _latch(latch) for cause, latch in old["sensor"]["latches"].items()}
    judge.limits.latches = [_latch(latch) for latch in old["broadband"]["latches"]]
    verdict = old["verdict"]
    judge.verdict = Verdict(verdict["model"], verdict["simulated"], verdict["reason"])
    judge.verdict.faults = {part: _latch(latch) for part, latch in verdict["faults"].items()}
    drift, latch = judge.watch.drift, _latch(watch["drift"]["latch"])
    drift.level, drift.since_us, drift.cause = latch.level, latch.since_us, watch["drift"]["cause"]
    drift.told_us, drift.told_db, drift.lowest_db = old["end_us"], watch["drift"]["growth"][1], math.inf
    drift.detector.count, drift.detector.mean = MOST_BLOCKS, 0.2
    places = unpack_array(np.ndarray, watch["baselines"]["places"]).tolist()
    points = sorted(zip(watch["baselines"]["points"], places, strict=True), key=lambda pair: -pair[0][2])
    for point, place in points:
        if not (drift.level and point[0] >= drift.since_us):  # one begun during an alert shows the fault
            _learn_point(channel, point, place, old["end_us"])
    return channel


def _learn_point(channel: Channel, point: list[Any], place: list[float], time_us: int) -> None:
    _, moments, _, _, _, waveform_us, (cold, _), template, (template_cold, _), *_ = point
    counts, means, deviations = unpack_array(np.ndarray, moments)[:, LEVELS].astype(float)
    if not counts[LEVEL]:
        return
    speed, load, rate = place
    rpm = None if speed == _ABSENT else math.exp(speed * _SPEED_STEP)
    at = Conditions(time_us, rpm, None if load == _ABSENT else load * _LOAD_STEP, cold, cold)
    position = channel.position(math.exp(rate * _RATE_STEP))
    baseline: ChannelBaseline = channel.baselines[position]
    levels, pattern = baseline.groups[0], baseline.groups[OF_PATTERN]
    levels.scatter[:] = np.maximum(levels.scatter * bool(levels.count), 1.25 * deviations)
    # Each point's template starts at another angle, so only that of the most used one is kept.
    keeps_template = template is not None and not pattern.count
    for _ in range(min(int(counts[LEVEL]), _MOST_REPEATS)):
        levels.learn(at, np.where(counts, means, np.nan))
        if keeps_template:
            then = msgspec.structs.replace(at, cold_head=template_cold, cold_oil=template_cold)
            pattern.learn(then, unpack_array(np.ndarray, template).astype(float))
    baseline.running_db = baseline.running_db or float(means[LEVEL])
    if waveform_us is not None:
        baseline.waveforms_us += [waveform_us] * (len(levels.anchors) - len(baseline.waveforms_us))
