"""Whether a window comes from conditions that a model was trained in."""

import math
from collections.abc import Sequence

import numpy as np

from ...common.error_text import listing
from ...schemas.model import Model, OperatingPoint
from ...schemas.signals import Window

SPEED_MARGIN = 0.06  # as a fraction, of a window's duration too
LOAD_MARGIN = 0.15
SEVERAL_ENGINES = 3  # from this many, distance limits are measured on held-out engines
LEAST_RATE = 0.95  # of the model's: all of its bands still fit below half of this

NEW_SPEED = "the model was not trained at this speed"
NEW_LOAD = "the model was not trained at this load and speed"

Steps = tuple[int, int | None, int | None]

_STEP = 0.01
_WIDEST = math.exp(SPEED_MARGIN + _STEP / 2)


def operating_point(window: Window) -> OperatingPoint:
    return point_at(steps_of(window))


def steps_of(window: Window) -> Steps:
    """Its duration and speed in steps of 1%, and its load in steps of 0.02, so that an engine has few."""
    rpm, load = window.rpm, window.load
    return (
        round(math.log(len(window.samples) / window.rate_hz) / _STEP),
        round(math.log(rpm) / _STEP) if rpm else None,
        None if load is None else round(load * 50),
    )


def point_at(steps: Steps) -> OperatingPoint:
    duration, speed, load = steps
    rpm = None if speed is None else math.exp(speed * _STEP)
    return OperatingPoint(math.exp(duration * _STEP), rpm, None if load is None else load / 50)


def outside(point: OperatingPoint, trained: Sequence[OperatingPoint]) -> str | None:
    """Why no trained point is close to this one. A speed or load that either side lacks is not compared."""
    if point.rpm is None and all(known.rpm for known in trained):
        return "no speed is known, and the model was trained on working cycles"
    near = [known for known in trained if _close(point.rpm, known.rpm)]
    if not near:
        return NEW_SPEED
    trained_s = near[0].duration_s
    near = [known for known in near if _close(point.duration_s, known.duration_s)]
    if not near:
        return f"the model was trained on windows of another length, such as {trained_s:.2g} s"
    return None if any(is_near(point, known) for known in near) else NEW_LOAD


def missing_rivals(point: OperatingPoint, model: Model) -> list[str | None]:
    """For each class, a reason to doubt it here: a class that could pass for it was not recorded here."""
    coverage, classes = model.coverage, np.array(model.classes)
    if coverage.present is None or coverage.confusable is None:
        return [None] * len(classes)
    missing = ~coverage.present[[is_near(point, known) for known in coverage.points]].any(axis=0)
    return [
        f"the model has no recording of {listing(classes[rivals].tolist())} at this speed and load"
        if rivals.any()
        else None
        for rivals in coverage.confusable & missing
    ]


def is_near(a: OperatingPoint, b: OperatingPoint) -> bool:
    same_load = a.load is None or b.load is None or abs(a.load - b.load) <= LOAD_MARGIN
    return same_load and _close(a.rpm, b.rpm) and _close(a.duration_s, b.duration_s)


def _close(a: float | None, b: float | None) -> bool:
    return a is None or b is None or 1 / _WIDEST <= a / b <= _WIDEST
