"""The speed, load and warmth that an engine ran at, and how well they are known."""

import math

import msgspec

from ..schemas.packing import State
from ..schemas.signals import SECOND, Window

COOLING_S = 1800.0  # time constant of a standing engine
UNSEEN_STOP_S, UNUSUAL = 60.0, 3  # a gap this long, and so many times the last one, may hide a stop
PAUSE_S, STREAM_S = 5.0, 30.0  # a longer gap ends a burst, and a longer burst is a stream
LONGEST_PAUSE_S = 3600.0  # a gap counts as running for at most this long
WARM_C, COLD_C = 85.0, 20.0


class Conditions(State):
    time_us: int
    rpm: float | None
    load: float | None
    # Coldness is 1 at the temperature of the air, and 0 when warm. The head warms sooner than the oil.
    cold_head: float = 0.0
    cold_oil: float = 0.0
    run: int = 0  # counts the starts
    start_seen: bool = False


class RunHistory(State):
    """Follows when an engine ran, how often it is heard, and so how cold it is, unless its coolant tells."""

    latest: Conditions | None = None
    stood: bool = False  # since the latest conditions
    running_s: float = 0.0
    pause_s: float = math.inf  # before the latest burst, or 0 for a stream
    unbroken_s: float = 0.0
    judged_us: int | None = None  # the start of the last whole block
    intervals_s: tuple[float, float] = (math.inf, math.inf)  # between the last three

    @property
    def interval_s(self) -> float:
        """The usual time from one whole block to the next."""
        return min(self.intervals_s)

    def begin_block(self, window: Window, warm_up_minutes: float) -> Conditions:
        last = self.latest or Conditions(window.start_us, None, None, 1.0, 1.0)
        gap_s = abs(window.start_us - last.time_us) / SECOND
        started = self.stood or gap_s > max(UNSEEN_STOP_S, UNUSUAL * self.pause_s)
        if gap_s > PAUSE_S:
            self.pause_s, self.unbroken_s = gap_s, 0.0
        else:
            self.unbroken_s += gap_s
            self.pause_s = 0.0 if self.unbroken_s > STREAM_S else self.pause_s
        self.running_s += 0 if started else min(gap_s, LONGEST_PAUSE_S)
        if window.coolant_c is not None:
            head = oil = min(max((WARM_C - window.coolant_c) / (WARM_C - COLD_C), -0.5), 1.5)
        elif started:
            head, oil = (1 - (1 - c) * math.exp(-gap_s / COOLING_S) for c in (last.cold_head, last.cold_oil))
        else:
            warmed = gap_s / (60 * warm_up_minutes)
            head, oil = last.cold_head * math.exp(-12 * warmed), last.cold_oil * math.exp(-2.4 * warmed)
        run, seen = last.run + started, self.stood if started else last.start_seen
        self.latest, self.stood = (
            Conditions(window.start_us, window.rpm, window.load, head, oil, run, seen),
            False,
        )
        return self.latest

    def end_block(self, start_us: int) -> None:
        if self.judged_us is not None:
            self.intervals_s = self.intervals_s[1], abs(start_us - self.judged_us) / SECOND
        self.judged_us = start_us


def mean_conditions(
    first: Conditions, rpms: list[float | None], loads: list[float | None]
) -> tuple[Conditions, float, float]:
    """A block's conditions, the range of its speed as a share of that, and the range of its load."""
    rpm, rpm_range = _mean_and_range(rpms)
    load, load_range = _mean_and_range(loads)
    return msgspec.structs.replace(first, rpm=rpm, load=load), rpm_range / (rpm or 1), load_range


def _mean_and_range(readings: list[float | None]) -> tuple[float | None, float]:
    known = [reading for reading in readings if reading is not None]
    return (sum(known) / len(known), max(known) - min(known)) if known else (None, 0.0)
