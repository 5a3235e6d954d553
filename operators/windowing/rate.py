"""Measures a sensor's true sample rate from its stamps, and notices one that is far from the stated rate."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ...schemas import limits
from ...schemas.packing import State
from ...schemas.signals import SECOND, Frame, SensorProblem
from .run import COUNTED_JITTER_US, MAX_RATE_ERROR

FrameStamp = tuple[int, int | None, int]  # a frame's time, counter and number of samples

_KEPT = 32
_MIN_STEPS = 4
_DOUBT = 0.02


def measure_rate(stamps: Sequence[FrameStamp], stated_hz: float, doubt: float) -> float | None:
    """The slope of samples over time, or None if its relative error may be over `doubt`."""
    frames = sorted(set(stamps), key=lambda frame: (frame[0], frame[1] or 0))
    if len(frames) <= _MIN_STEPS:
        return None
    steps_s = np.diff([t_us for t_us, _, _ in frames]) / SECOND
    counts = np.array([count for _, _, count in frames[:-1]])
    if _are_counted(frames):
        unbroken = np.diff([index or 0 for _, index, _ in frames]) == counts
        unbroken &= steps_s < counts / stated_hz * 2 + 1  # a counter may pause between bursts
    elif _are_whole_seconds(frames) and len(frames) < len(stamps):
        return None  # frames that share a stamp look like repeats
    else:
        usual_s = counts * np.median(steps_s / counts)
        unbroken = abs(steps_s - usual_s) <= np.maximum(usual_s / 2, _are_whole_seconds(frames))
    if unbroken.sum() < max(_MIN_STEPS, len(counts) / 2) or not steps_s[unbroken].any():
        return None
    (slope, _), spread = np.polyfit(counts[unbroken].cumsum(), steps_s[unbroken].cumsum(), 1, cov=True)
    # Jitter cancels out along unbroken frames, but adds up at each break.
    at_breaks = np.std((steps_s / counts)[unbroken]) * np.sqrt((~unbroken).sum()) / unbroken.sum()
    return float(1 / slope) if 2 * np.hypot(np.sqrt(spread[0, 0]), at_breaks) < doubt * slope else None


def _are_counted(frames: list[FrameStamp]) -> bool:
    """Whether they have a counter of samples, and not one of frames."""
    indexes = [index for _, index, _ in frames if index is not None]
    return len(indexes) == len(frames) and (np.median(np.diff(indexes)) != 1 or frames[0][2] == 1)


def _are_whole_seconds(frames: list[FrameStamp]) -> bool:
    return not any((t_us - frames[0][0]) % SECOND for t_us, _, _ in frames)


class RateCheck(State):
    """One channel's latest frames. Errors up to `MAX_RATE_ERROR` are left to its runs, which follow them."""

    stated_hz: float = 0
    stamps: list[FrameStamp] = []
    true_hz: float | None = None  # used in place of the stated rate
    alerted: bool = False
    unchecked: int = 0  # frames since the last `check`

    def note(self, frame: Frame) -> None:
        if frame.rate_hz != self.stated_hz:
            self.stated_hz, self.stamps, self.true_hz = frame.rate_hz, [], None
        if len(self.stamps) >= 2 * _KEPT:
            del self.stamps[:_KEPT]
        self.unchecked += 1
        self.stamps.append((frame.t_us, frame.index, len(frame.samples)))

    @property
    def is_due(self) -> bool:
        """Whether so many frames are new that it is worth measuring again."""
        return self.unchecked >= len(self.stamps) / 2

    def corrected(self, frame: Frame) -> Frame:
        if self.true_hz and frame.rate_hz == self.stated_hz:
            return msgspec.structs.replace(frame, rate_hz=self.true_hz)
        return frame

    def check(self, frame: Frame) -> list[SensorProblem]:
        """Measure the rate, and return any change of the alert."""
        stamps, self.unchecked = self.stamps[-_KEPT:], 0
        true_hz = measure_rate(stamps, self.stated_hz, _DOUBT)
        if true_hz is None or not limits.MIN_RATE_HZ <= true_hz <= limits.MAX_RATE_HZ:
            return []
        true_hz, ratio = float(f"{true_hz:.3g}"), true_hz / self.stated_hz
        if _are_whole_seconds(stamps) and abs(ratio - 1) * (stamps[-1][0] - stamps[0][0]) < SECOND:
            ratio = 1  # the rounding of the stamps explains it
        # Too many samples prove a wrong rate. Too few may also mean a pause after each frame.
        pause_us = stamps[-1][2] * SECOND * (1 / true_hz - 1 / self.stated_hz)
        is_proven = abs(ratio - 1) > MAX_RATE_ERROR and (
            ratio > 1 or (_are_counted(stamps) and pause_us < COUNTED_JITTER_US)
        )
        if not is_proven:
            self.true_hz = None
        elif not self.true_hz or abs(true_hz / self.true_hz - 1) > 2 * _DOUBT:
            self.true_hz = true_hz
        is_wrong = is_proven or abs(2 * ratio - 1) < _DOUBT
        if is_wrong == self.alerted:
            return []
        self.alerted = is_wrong
        message = f"The sensor states {self.stated_hz:,.10g} Hz, but its timestamps show {true_hz:,.0f} Hz"
        if is_proven:
            message += ", which is used in its place. Correct its `rate`"
        else:
            message += ". Correct its `rate` or, if it pauses after each frame, let `index` count the pause"
        return [SensorProblem(frame.engine, frame.channel, frame.t_us, "rate", message if is_wrong else None)]
