"""Made-up streams of messages for the windower, in which every sample can be traced."""

import numpy as np
from msgspec.structs import replace

from crankwatch.operators.windowing.windowed import Windowed
from crankwatch.operators.windowing.windower import Windower
from crankwatch.schemas.config.engine import EngineType
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.signals import SECOND, Crank, Frame, Window

T0 = 1_800_000_000 * SECOND
RATE = 2560
FOUR_STROKE = EngineType()


def frames(seconds, *, start_s=0, rpm=None, counted=True, rate=RATE, true_rate=None, size=256, channel="x"):
    """Each sample's value is its own number, so a window shows exactly which samples it holds."""
    true_rate = true_rate or rate
    first = round(start_s * true_rate)
    return [
        Frame(
            "e",
            channel,
            T0 + round(at * SECOND / true_rate),
            rate,
            np.arange(at, at + size, dtype="f4"),
            at if counted else None,
            rpm,
        )
        for at in range(first, first + round(seconds * true_rate), size)
    ]


def cranks(seconds, rpm, start_s=0):
    times = start_s + np.arange(round(seconds * 10) + 1) / 10
    return [Crank("e", T0 + round(t * SECOND), float(rpm(t) if callable(rpm) else rpm), 0.5) for t in times]


def merged(vibration, speed, lag_s=0):
    return sorted(vibration + speed, key=lambda m: m.t_us + (not isinstance(m, Frame)) * lag_s * SECOND)


def live(messages, clock_s=0):
    """Each message arrives at its true time, and is stamped by a clock that is `clock_s` ahead."""
    return [(replace(m, t_us=m.t_us + round(clock_s * SECOND)), m.t_us + SECOND // 5) for m in messages]


def run(messages, engine_type=FOUR_STROKE, *, every=1, flush=True, saved=False):
    """A message may come as a pair with its time of arrival. Otherwise it arrives at T0."""
    windower, out = Windower("e"), Windowed()
    for count, message in enumerate(messages, 1):
        message, arrival_us = message if isinstance(message, tuple) else (message, T0)
        windower.push(message, engine_type, arrival_us, out)
        if count % every == 0:
            windower.cut(engine_type, out)
            if saved:
                cycle_rows(out)
                windower = unpack(pack(windower), Windower)
    if flush:
        windower.flush(engine_type, out)
    return out, windower


def cycle_rows(out):
    return [counted.judged()[0] for counted in out.cycles]


def windows(messages, *arguments, **options):
    return [event for event in run(messages, *arguments, **options)[0].pieces if isinstance(event, Window)]


def keys(found):
    return [(w.channel, w.start_us, w.rpm, w.load, w.cut, w.samples[0], len(w.samples)) for w in found]


def unbroken(found):
    return bool(found) and all((np.diff(window.samples) == 1).all() for window in found)


def rows(out, table):
    return [row for row in out.rows if row.table == table]
