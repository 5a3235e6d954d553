"""A drift alert in plain words: what changed, how fast, and what may be the cause."""

import math
from collections.abc import Iterable

import numpy as np

from ...schemas.config.monitoring import Limit
from ..alerts.advice import ADVICE
from ..alerts.latch import CRITICAL
from ..alerts.updates import Cause, Shift
from .comparison import Comparison
from .deviation import Deviation
from .drift import CALM, Drift
from .measures.catalog import (
    BANDS,
    LEVEL,
    NAMED,
    NAMES,
    ORDERS,
    SHAPE,
    SINGLE,
    STRENGTH,
    TIMING,
    UNEVEN,
    UNITS,
    VELOCITY,
    in_units,
)
from .outlook import History

HALF_ORDER, FIRST_ORDER, SECOND_ORDER = range(ORDERS.start, ORDERS.stop)


def shifts(block: Deviation, now: Comparison) -> dict[int, Shift]:
    """Each measure that was judged, by position: what is normal, and what is typical of the last blocks."""
    normal = np.zeros(NAMED)
    normal[SINGLE] = block.normal[SINGLE]
    values = normal + now.change
    for some in BANDS, ORDERS:  # their changes leave out what is faint
        values[some] = np.fmax(block.values[some], np.where(now.scores[some] >= 1, values[some], np.nan))
    pairs = zip(in_units(normal).tolist(), in_units(values).tolist(), strict=True)
    return {i: Shift(NAMES[i], UNITS[i], *pair) for i, pair in enumerate(pairs) if block.judged[i]}


def describe(drift: Drift, now: Comparison, figures: dict[int, Shift], *, worse: bool) -> str:
    """Name the overall level if that moved, and the two measures that moved most, of which one band."""
    scores = now.scores
    band = BANDS.start + int(scores[BANDS].argmax())
    ranked = sorted([band, *range(BANDS.stop, NAMED)], key=lambda index: -scores[index])
    named = [LEVEL] * bool(max(scores[LEVEL], now.fall) >= CALM) + [i for i in ranked[:2] if scores[i] >= 1]
    phrases = [
        _phrase(figures[index]) for index in dict.fromkeys([*named, drift.measure]) if index in figures
    ]
    how = "has changed suddenly" if drift.sudden else "has changed slowly"
    return f"Vibration {'is getting worse' if worse else how}: {'; '.join(phrases)}"


def _phrase(shift: Shift) -> str:
    if shift.measure == NAMES[TIMING]:
        return "an impact has moved or grown at one angle of the cycle"  # its dB tell more of how steep it is
    if shift.unit == "dB":
        return f"the {shift.measure} changed by {shift.value:.1f} dB"
    if shift.unit == "%":
        return f"the {shift.measure} changed by {shift.value:.0f}%, as when one is weak"
    ratio = shift.value / shift.baseline
    verb = "rose" if ratio > 1 else "fell"
    amount = f"to {ratio:.1f} times its baseline" if ratio >= 2 else f"by {abs(ratio - 1):.0%}"
    span = "" if shift.unit == "kurtosis" else f" ({shift.baseline:.3g} to {shift.value:.3g} {shift.unit})"
    return f"the {shift.measure} {verb} {amount}{span}"


def outlook(
    drift: Drift, now: Comparison, figures: dict[int, Shift], history: History, limit: Limit | None
) -> str:
    """Sentences on the rate of growth and, where that is steady, on how soon it matters."""
    measure = drift.measure
    if not (growth := history.growth(measure)):
        return ""
    doubling_db = 10 * math.log10(2) * (1 if UNITS[measure] == "kurtosis" else 2)
    hours = _round(doubling_db / growth.db_an_hour)
    text = f". At its present rate the {NAMES[measure]} doubles in {hours} running hours"
    if 0 < now.critical[measure] < 1 and drift.level < CRITICAL:
        text += _forecast(
            "turn critical", growth.hours_to(now.change[measure] * (1 / now.critical[measure] - 1))
        )
    if limit and VELOCITY in figures and (growth := history.growth(VELOCITY)):
        velocity = figures[VELOCITY].value
        if bound := next(
            (bound for bound in (limit.warning, limit.critical) if bound and bound > velocity), None
        ):
            text += _forecast(
                f"reach the limit of {bound:g} mm/s", growth.hours_to(20 * math.log10(bound / velocity))
            )
    return text


def _forecast(what: str, hours: tuple[float, float] | None) -> str:
    return f". Expect it to {what} in {_round(hours[0])} to {_round(hours[1])} running hours" if hours else ""


def _round(number: float) -> str:
    return np.format_float_positional(number, precision=2, fractional=False, trim="-")


def causes(now: Comparison, figures: dict[int, Shift]) -> list[Cause]:
    """What the engine orders point to, or else the impacts."""
    return _from_orders(now, figures) or _from_impacts(now, figures)


def _risen(measures: Iterable[int], now: Comparison, figures: dict[int, Shift]) -> tuple[list[int], str]:
    """Those of the measures that are past their margins, and that in words."""
    risen = [one for one in measures if now.scores[one] >= 1 and one in figures]
    text = "; ".join(_phrase(figures[one]) for one in risen)
    return risen, text[:1].upper() + text[1:]


def _from_impacts(now: Comparison, figures: dict[int, Shift]) -> list[Cause]:
    risen, evidence = _risen((TIMING, STRENGTH), now, figures)
    parts = {"valve": "some_valve", "combustion": "some_cylinder"} if risen else {}
    return [Cause(None, part, False, evidence, ADVICE[advice]) for part, advice in parts.items()]


def _from_orders(now: Comparison, figures: dict[int, Shift]) -> list[Cause]:
    """A weak cylinder raises them all, and only it raises the half order."""
    risen, evidence = _risen((*range(ORDERS.start, SHAPE), UNEVEN), now, figures)
    if not risen:
        return []
    if HALF_ORDER in risen or UNEVEN in risen:
        parts = ["combustion"]
    elif risen == [FIRST_ORDER]:
        # In a two-stroke there is no half order, and a weak cylinder shows here.
        parts = ["unbalance"] if HALF_ORDER in figures else ["unbalance", "combustion"]
    else:
        parts = ["misalignment", "unbalance" if FIRST_ORDER in risen else "combustion"]
    # Where the whole signal rose with it, the other orders may only be too faint to count.
    certain = parts == ["unbalance"] and bool(now.change[FIRST_ORDER] > 2 * now.change[LEVEL])
    return [Cause(None, part, certain, evidence, ADVICE[part]) for part in parts]
