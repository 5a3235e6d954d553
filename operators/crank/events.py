"""Where in the cycle vibration has changed, as a cylinder and an event."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from ...schemas.config.engine import EngineType
from .angles import bin_angles

SMOOTH_DEG = 4  # energies are smoothed over about this angle
SIGNIFICANT = 5  # standard deviations of the difference over the whole cycle
LEAST_DB = 1.0
LEFT = 0.4  # of the wander of angle, after aligning
JITTER_DEG = 0.2  # of an impact, in a mean of cycles
ALIKE = 0.2  # of a change: this much at the same point of other cylinders' cycles makes it the engine's
CLEAR = 0.55  # of a change: this much where its cylinder has no event makes the cause uncertain
RINGING_DEG = 45
BOUNCE_DEG, NEARLY = 50, 0.8
# Where a change may begin, around top dead centre or around the valve's stated angle.
COMBUSTION_DEG = (-24, 26)
VALVE_DEG = (-16, 8)


class CylinderEvent(NamedTuple):
    cylinder: int
    name: str
    cylinder_name: str

    def __str__(self) -> str:
        return f"cylinder {self.cylinder_name}, {self.name}"


class Change(NamedTuple):
    angle_deg: float  # where it begins, after cylinder 1's firing top dead centre
    mode: int  # the row in which it is clearest
    decibels: float  # in that row
    events: tuple[CylinderEvent, ...]  # all that could have caused it; none if no one cylinder explains it

    def __str__(self) -> str:
        """Such as "cylinder 1, exhaust valve closing"."""
        return (
            " or ".join(map(str, self.events)) or f"{self.angle_deg:.0f}° from cylinder 1's top dead centre"
        )


def events_of(engine_type: EngineType) -> list[tuple[CylinderEvent, float, float]]:
    """Each event with the angles between which a change in it begins.

    A valve's opening is left out: whatever changes it also changes its closing, which is far louder.
    """
    if engine_type.strokes == 4 and not engine_type.valves:
        return []  # any cylinder's valve might close at any angle
    kinds: list[tuple[str, float, float]] = [("combustion", *COMBUSTION_DEG)]
    if valves := engine_type.valves:
        for name, angle in (("intake", valves.intake_closes_deg), ("exhaust", valves.exhaust_closes_deg)):
            kinds.append((f"{name} valve closing", angle + VALVE_DEG[0], angle + VALVE_DEG[1]))
    return [
        (CylinderEvent(number, name, engine_type.cylinder_names[number - 1]), tdc + first, tdc + last)
        for number, tdc in enumerate(engine_type.firing_deg, 1)
        for name, first, last in kinds
    ]


def locate_change(energy: np.ndarray, baseline: np.ndarray, engine_type: EngineType) -> Change | None:
    """The clearest change at one angle, or None if nothing stands out from the rest of the cycle.

    Both are energies by mode and angle, as `energy_by_angle` gives them, from one sensor at one speed and
    load. Any number of rows and of even bins will do. A change of the overall level is ignored.
    """
    cycle_deg, bins = engine_type.cycle_deg, energy.shape[-1]
    now, before = (_decibels(np.atleast_2d(rows), bins / cycle_deg) for rows in (energy, baseline))
    now, wander = _aligned(now, before)
    decibels = now - before
    decibels -= np.median(decibels, axis=1, keepdims=True)
    noise = 1.48 * np.median(np.abs(decibels), axis=1, keepdims=True) + 1e-9
    # Some of the wander is always left, and shows on the steep front of every impact.
    off = LEFT * wander + JITTER_DEG * bins / cycle_deg
    scores = decibels / np.hypot(noise, off * np.gradient(before + now, axis=1) / 2)
    size = np.sqrt(np.mean(scores**2, axis=0))
    peak = int(size.argmax())
    mode = int(np.abs(scores[:, peak]).argmax())
    if not (size[peak] >= SIGNIFICANT and abs(decibels[mode, peak]) >= LEAST_DB):
        return None
    angles = bin_angles(bins, cycle_deg)
    # A valve bounces, and its second impact may show as clearly as the first, which is the one to name.
    earlier = (peak - np.arange(round(BOUNCE_DEG * bins / cycle_deg))) % bins
    first = int(earlier[size[earlier] >= NEARLY * size[peak]][-1])
    # The structure rings on after an impact, so it is the start of the change that tells its cause.
    raised = size[first - np.arange(bins // 8)] > max(size[peak] / 2, 3)
    begins_deg = float(angles[first - max(int(raised.argmin()) - 1, 0)])
    events = _explain(size, angles, begins_deg, engine_type)
    return Change(begins_deg, mode, float(decibels[mode, peak]), events)


def _explain(
    size: np.ndarray, angles: np.ndarray, begins_deg: float, engine_type: EngineType
) -> tuple[CylinderEvent, ...]:
    cycle_deg, largest = engine_type.cycle_deg, size.max()
    others_deg = angles[size.argmax()] + np.array(engine_type.firing_deg[1:])
    alike_bins = (angles - others_deg[:, None] + 10) % cycle_deg <= 20
    named = []
    for event, first, last in events_of(engine_type):
        if (begins_deg - first) % cycle_deg <= last - first:
            own = [
                (angles - start) % cycle_deg <= end - start for start, end in _own_spans(engine_type, event)
            ]
            elsewhere = np.where(np.any(own, axis=0), 0, size)
            alike = sum(elsewhere[bins].max() > max(ALIKE * largest, 2.5) for bins in alike_bins)
            if elsewhere.max() < CLEAR * largest and alike < (2 if len(alike_bins) > 3 else 1):
                named.append(event)
    return tuple(named)


def _own_spans(engine_type: EngineType, event: CylinderEvent) -> list[tuple[float, float]]:
    """Where else the fault behind an event shows, ringing included."""
    tdc, valves = engine_type.firing_deg[event.cylinder - 1], engine_type.valves
    starts = [0.0, 30.0, valves.exhaust_opens_deg if valves else 95]
    if valves and event.name != "combustion":
        starts = astuple(valves)
    return [(tdc + start - 25, tdc + start + RINGING_DEG) for start in starts]


def _decibels(rows: np.ndarray, bins_per_deg: float) -> np.ndarray:
    """Smoothed around the cycle, and with a floor under silence."""
    width = max(SMOOTH_DEG * bins_per_deg, 1)
    shifts = np.arange(-int(width), int(width) + 1)
    smooth = np.average([np.roll(rows, shift, axis=1) for shift in shifts], 0, 1 - np.abs(shifts) / width)
    return 10 * np.log10(smooth + np.median(smooth, axis=1, keepdims=True) / 2 + 1e-30)


def _aligned(now: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, float]:
    """Undo the slow wander of angle against time that uneven firing causes, which moves every event.

    Also gives its size, in bins.
    """
    bins = np.arange(now.shape[1])
    phases = 2 * np.pi * np.outer(bins, range(1, 4)) / len(bins)
    waves = np.column_stack([np.ones(len(bins)), np.cos(phases), np.sin(phases)])
    shift, moved = np.zeros(len(bins)), now
    for _ in range(8):
        error = before - moved
        error -= np.median(error, axis=1, keepdims=True)
        # Each impact has about one vote, so that the one that did move is outvoted however loud it is.
        slope, typical = np.gradient(before + moved, axis=1) / 2, np.median(np.abs(error)) + 1e-9
        weight = 1 / np.hypot(np.hypot(error, typical), 0.3 * slope)
        terms = ((slope * weight)[..., None] * waves).reshape(-1, waves.shape[1])
        shift += waves @ np.linalg.lstsq(terms, (error * weight).ravel())[0]
        moved = np.array([np.interp(bins + shift, bins, row, period=len(bins)) for row in now])
    return moved, float(shift.std())
