"""Stands in for a load that is not sent, and says how far that can be trusted.

Levels must allow for any load. The finer measures need not, as the low frequencies, which the push of the
cylinders makes, show when the load has changed.
"""

import math

import msgspec
import numba
import numpy as np

from ...schemas.signals import Array
from ..conditions import Conditions
from .margins import SLOW, SUDDEN, UNKNOWN_LOAD
from .measures.catalog import BANDS, EVENNESS, FIRING, GROUPS, LEVEL, OF_DETAIL, OF_EVENNESS, OF_PATTERN
from .measures.evenness import JUDGED, OWN_LEVEL, WHOLE

BY_FIRING = OF_PATTERN, OF_EVENNESS  # the groups for which the level of the firing stands in for the load
FULL_LOAD_DB = 5.0  # a change of the firing that may mean the full range of load

FIRING_BANDS = slice(BANDS.start + 2, BANDS.start + 4)  # 63 and 125 Hz
PUSH_BANDS = slice(BANDS.start + 2, BANDS.start + 6)  # up to 500 Hz, which is below a valve's ringing
USUAL_SCATTERS = 1.5  # of such a band, within which the engine has often run
# Changes that may each mean any step in load. That of a harmonic is beside its own size.
FULL_STEP_LEVEL_DB, FULL_STEP_FIRING_DB, FULL_STEP_PUSH_DB, FULL_STEP_HARMONIC = 4.0, 6.0, 3.0, 3 * WHOLE
CYLINDER_DB = 1.0  # of the overall level, which one cylinder may account for

# The doubts that are left where nothing shows a step. A small one can make an impact of combustion jump.
HIDDEN_LOAD, HIDDEN_JUMP = 0.12, 0.15
HIDDEN_STEPS = np.array([0.2, 0.5])  # with no firing to go by, as shares of any load: for detail, for pattern

_FINE = slice(OF_DETAIL, OF_PATTERN + 1)
_JUDGED, _OWN_LEVEL = JUDGED, OWN_LEVEL


def by_group(at: Conditions, values: Array) -> list[Conditions]:
    """The conditions for each of GROUPS."""
    if at.load is not None or not math.isfinite(firing_db := float(values[FIRING])):
        return [at] * len(GROUPS)
    guessed = msgspec.structs.replace(at, load=firing_db / FULL_LOAD_DB)
    return [guessed if group in BY_FIRING else at for group in range(len(GROUPS))]


def load_doubts(values: Array, errors: Array, drift: Array, scatter: Array) -> Array:
    """By group, for SLOW and SUDDEN."""
    doubts = np.full((len(GROUPS), 2), UNKNOWN_LOAD)
    if math.isfinite(errors[FIRING]):
        step = _beyond_usual(errors[PUSH_BANDS], scatter[PUSH_BANDS]) / FULL_STEP_PUSH_DB
        doubts[_FINE, SUDDEN] = min(math.hypot(HIDDEN_JUMP, step), UNKNOWN_LOAD)
    else:
        step = abs(errors[LEVEL]) / FULL_STEP_LEVEL_DB
        step += abs(errors[FIRING_BANDS].mean()) / FULL_STEP_FIRING_DB
        doubts[_FINE, SUDDEN] *= np.fmin(1, HIDDEN_STEPS + step)  # it is NaN at first
    # A hidden step is soon learned as drift, which must not then count as a slow change.
    for kind, changes in (SLOW, errors[EVENNESS] + drift[EVENNESS]), (SUDDEN, errors[EVENNESS]):
        doubts[OF_EVENNESS, kind] = math.hypot(HIDDEN_LOAD, _hidden_step(values[EVENNESS], changes))
    return doubts


@numba.njit(cache=True)
def _beyond_usual(errors: Array, scatter: Array) -> float:
    """The furthest that any of these is outside its usual swing."""
    return np.fmax(np.abs(errors) - USUAL_SCATTERS * scatter, 0).max()


@numba.njit(cache=True)
def _hidden_step(evenness: Array, errors: Array) -> float:
    """A step in load that the firing doesn't show, as inertia hides it, but the level or a harmonic does."""
    step = (abs(errors[_OWN_LEVEL]) - CYLINDER_DB) / FULL_STEP_LEVEL_DB
    if math.isnan(step):
        return 0.0
    for index in range(2 * _JUDGED, _OWN_LEVEL):
        size = max(evenness[index], evenness[index] - errors[index])
        step = max(step, abs(errors[index]) / math.hypot(FULL_STEP_HARMONIC, size))
    return step
