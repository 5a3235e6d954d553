"""Weak and hard-firing cylinders, from the crank's contributions and from exhaust temperatures."""

from collections.abc import Mapping

import numpy as np

from ...schemas.config.engine import EngineType
from ..crank.half_orders import MOST_NAMED, WEAK
from ..crank.witness import Witness
from .exhaust import OddExhaust
from .findings import Finding, cause, finding
from .gates import apart

SIGNIFICANT = 4  # standard deviations
LEAST_CHANGE, LEAST_UNEVEN = 0.12, 0.2  # of an even share


def changed_cylinder(
    contributions: np.ndarray,
    change: np.ndarray,
    error: np.ndarray,
    engine_type: EngineType,
    exhausts: Mapping[str, OddExhaust],
) -> Finding | None:
    """A cylinder whose contribution has left its baseline. The others make up for it, and so move too."""
    before, change = contributions - change, change - np.median(change)
    sign = -1 if -change.min() > 0.7 * change.max() else 1
    size = (sign * change).max()
    alike = np.flatnonzero(sign * change > 0.9 * size).tolist()
    if not alike or not size > max(LEAST_CHANGE, SIGNIFICANT * error[alike[0]]):
        return None
    if (companions := _companions(engine_type)) is not None:
        was_out = sign * (before[companions] - before)[alike[0]]
        if was_out > max(LEAST_UNEVEN, size / 2):  # a fault from the first day has eased
            return None
        if sign * change[companions[alike[0]]] > size / 2:  # only the wheel's errors move both alike
            return None
    evidence = f"its push on the crank {'fell' if sign < 0 else 'rose'} by {size:.0%} of an even share"
    return _finding([(cylinder, sign) for cylinder in alike], evidence, engine_type, exhausts)


def uneven_cylinder(
    contributions: np.ndarray, witness: Witness, engine_type: EngineType, exhausts: Mapping[str, OddExhaust]
) -> Finding | None:
    """A cylinder that differs from its companion or, where there are none, is far below its share."""
    if (companions := _companions(engine_type)) is None:
        if engine_type.strokes == 2 or not contributions.min() < WEAK or not witness.confirms(1 - WEAK):
            return None
        evidence = f"its push on the crank is {contributions.min():.0%} of an even share"
        return _finding([(int(contributions.argmin()), -1)], evidence, engine_type, exhausts)
    lacks = contributions[companions] - contributions
    lacks *= list(map(witness.confirms, lacks.tolist(), engine_type.firing_deg))
    if not lacks.max() > LEAST_UNEVEN:
        return None
    fits = [(int(weak), -1) for weak in np.flatnonzero(lacks > 0.9 * lacks.max())]
    # The wheel's errors move both alike, so the companion may always be firing hard instead.
    fits.append((int(companions[fits[0][0]]), 1))
    evidence = (
        f"the pushes of two cylinders that fire a turn apart differ by {lacks.max():.0%} of an even share"
    )
    return _finding(fits, evidence, engine_type, exhausts)


def marked_cylinder(
    contributions: np.ndarray, engine_type: EngineType, exhausts: Mapping[str, OddExhaust]
) -> Finding | None:
    """From the half orders of speed, which leave a contribution at 1 unless its cylinder fits."""
    change = contributions - 1
    if not (size := np.abs(change).max()) > LEAST_CHANGE:
        return None
    fits = [
        (int(one), int(np.sign(change[one]))) for one in np.argsort(change) if abs(change[one]) > size / 2
    ]
    evidence = f"the half orders of speed show a push that differs by roughly {size:.0%} of an even share"
    return _finding(fits, evidence, engine_type, exhausts)


def _companions(engine_type: EngineType) -> np.ndarray | None:
    """For each cylinder, the one that fires a turn later on the same teeth of the wheel, if all have one."""
    firing_deg = np.array(engine_type.firing_deg)
    distances = np.abs(apart(firing_deg[:, None] + 360, firing_deg, 720))
    return None if engine_type.strokes == 2 or distances.min(axis=1).max() > 1 else distances.argmin(axis=1)


def _finding(
    fits: list[tuple[int, int]], evidence: str, engine_type: EngineType, exhausts: Mapping[str, OddExhaust]
) -> Finding:
    """`fits` are cylinders with a sign: -1 for a weak one. An exhaust temperature may choose among them."""
    named = [(engine_type.cylinder_names[cylinder], sign) for cylinder, sign in fits]
    agreeing = [
        (name, sign) for name, sign in named if name in exhausts and sign * exhausts[name].excess_c > 0
    ]
    if len(agreeing) == 1:
        named, evidence = agreeing, f"{evidence}, and its {exhausts[agreeing[0][0]]}"
    sentence = evidence[0].upper() + evidence[1:]
    if len(named) > MOST_NAMED:
        message = f"A cylinder is weak or fires hard, and the crank can't tell which: {evidence}"
        return finding(
            "combustion", message, [cause(None, "combustion", sentence, "some_cylinder")], certain=False
        )
    what = ", or ".join(f"cylinder {name} {'is weak' if sign < 0 else 'fires hard'}" for name, sign in named)
    causes = [cause(name, "combustion", sentence, "weak" if sign < 0 else "hard") for name, sign in named]
    return finding(f"cylinder {named[0][0]} combustion", f"C{what[1:]}: {evidence}", causes)
