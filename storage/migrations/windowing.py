"""An engine's windower from format 1. Waiting signal, speed and what has already arrived are kept."""

from typing import Any

import numpy as np

from ...operators.windowing.dating import Dating, channel_stream, stream_of
from ...operators.windowing.engine_readings import EngineReadings
from ...operators.windowing.frame_speeds import FrameSpeeds
from ...operators.windowing.readings import REORDER_US
from ...operators.windowing.repeats import Repeats
from ...operators.windowing.run import Mark, Run, Waiting
from ...operators.windowing.spans import Span
from ...operators.windowing.strays import Arrived, Strays
from ...operators.windowing.teeth import Teeth, ToothCycle, ToothRun
from ...operators.windowing.timeline import Timeline
from ...operators.windowing.windower import Windower
from ...schemas.config.engine import EngineType
from ...schemas.packing import unpack_array
from ...schemas.signals import SECOND, Crank, Frame
from .crank import tracker_from_1

Old = dict[str, Any]


def windower_from_1(old: Old) -> Windower:
    speed, dating = old["speed"], Dating()
    channels = {name: _timeline(channel) for name, channel in old["channels"].items()}
    for name, channel in old["channels"].items():
        if held := channel["strays"]["held"]:
            dating.strays[channel_stream(name)] = Strays(channel["strays"]["last_us"], _held(_frame(held)))
    if held := old["strays"]["held"]:
        crank = _crank(held)
        dating.strays[stream_of(crank)] = Strays(old["strays"]["last_us"], _held(crank))
    conditions = _conditions(old["engine"], speed)
    conditions.crank_rpm.overdue = old["speed_overdue"]
    return Windower(old["engine"], channels, conditions, _teeth(speed), dating, old["stopped_us"] or 0)


def _held(message: Frame | Crank) -> Arrived:
    """Format 1 kept no time of arrival."""
    return message, message.t_us


def _frame(old: Old) -> Frame:
    about = old["engine"], old["channel"], old["t_us"], old["rate_hz"]
    return Frame(*about, unpack_array(np.ndarray, old["samples"]), old["index"], old["rpm"], old["window_s"])


def _crank(old: Old) -> Crank:
    teeth_s, cam_s = (old[name] and unpack_array(np.ndarray, old[name]) for name in ("teeth_s", "cam_s"))
    return Crank(old["engine"], old["t_us"], old["rpm"], old["load"], teeth_s, cam_s)


def _timeline(channel: Old) -> Timeline:
    old = channel["timeline"]
    received_us = round(old["received_s"] * SECOND)
    waiting = [Waiting(_frame(frame), round(s * SECOND) - REORDER_US) for frame, s in old["waiting"]]
    latest_us = max([old["horizon_us"], *(entry.frame.t_us for entry in waiting)])
    return Timeline(
        runs=[_run(run, received_us) for run in old["runs"]],
        waiting=sorted(waiting, key=lambda entry: entry.received_us),
        past=[Span(*span) for span in old["past"]],
        received_us=received_us,
        newest_us=old["horizon_us"],
        idle=channel["idle"],
        repeats=Repeats(old["fingerprints"], latest_us=latest_us),
    )


def _run(old: Old, received_us: int) -> Run:
    stated_hz, (least_us, most_us) = old["stated_hz"], old["steps_us"]
    return Run(
        stated_hz,
        old["window_s"],
        Span(*old["span"]),
        [Mark(*mark) for mark in old["marks"]],
        old["after_us"],
        speeds=FrameSpeeds(
            [round(position * SECOND / stated_hz) for position, _ in old["speeds"]],
            [rpm for _, rpm in old["speeds"]],
        ),
        chunks=[unpack_array(np.ndarray, chunk) for chunk in old["chunks"]],
        offset=old["offset"],
        length=old["length"],
        cursor=old["cursor"],
        frames=old["frames"],
        whole_seconds=old["whole_seconds"],
        steps_us=(least_us, most_us),
        received_us=received_us,
    )


def _conditions(engine: str, speed: Old) -> EngineReadings:
    conditions = EngineReadings()
    for crank in [
        *(Crank(engine, *reading) for reading in speed["readings"]),
        *map(_crank, speed["waiting"]),
    ]:
        conditions.add(crank, EngineType())
    conditions.stops_us, conditions.is_stopped = speed["stops_us"], speed["stopped"]
    return conditions


def _teeth(speed: Old) -> Teeth:
    teeth = Teeth(cycles=[ToothCycle(*cycle, received_us=0) for cycle in speed["cycles"]])
    teeth.waiting = [(crank, 0) for crank in map(_crank, speed["waiting"]) if crank.teeth_s is not None]
    for crank, _ in teeth.waiting:
        teeth.repeats.is_known(crank, 0)
    if speed["toothed"] or teeth.cycles:
        span, (first_us, second_us) = Span(*speed["span"]), speed["intervals_us"]
        teeth.runs = [ToothRun(span, tracker_from_1(speed["tracker"]), (first_us, second_us))]
        teeth.past = [Span(*span) for span in speed["past"]]
        span.end_us += 1  # format 1 kept no fingerprints, so repeats are known by their time alone
        teeth.repeats.resent_us = span.end_us
    return teeth
