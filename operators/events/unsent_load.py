"""Tells a valve from a change of load, on an engine that sends no load.

Load can move one impact just as a valve's clearance does. But it also changes the lowest engine orders,
which the push of the cylinders makes, or the impacts of the other cylinders. A valve does neither.
"""

from typing import NamedTuple

import numpy as np

from ...schemas.signals import Samples
from .changes import Changes

HARMONICS, STRONGEST = 24, 6  # of the cycle. Several count, as inertia may rule the very strongest.
SAME_LOAD_DB = 0.5  # beyond the chance of one look
MOST_MOVED, MOVED_DEG, MOVED_DB = 2, 1.0, 2.0  # a cylinder has two valves
MOST_WANDER_DEG = 0.7


class Orders(NamedTuple):
    level_db: np.ndarray
    error_db: np.ndarray


def order_powers(cycle: Samples) -> np.ndarray:
    return np.abs(np.fft.rfft(cycle, norm="forward")[1 : HARMONICS + 1]) ** 2


def orders_of(powers: list[np.ndarray]) -> Orders:
    mean = np.mean(powers, axis=0) + 1e-30
    return Orders(10 * np.log10(mean), 10 * np.log10(1 + np.std(powers, axis=0) / mean / len(powers) ** 0.5))


def is_same_load(orders: Orders, usual_db: np.ndarray, changes: Changes) -> bool:
    beyond_db = np.abs(orders.level_db - usual_db) - 3 * orders.error_db
    angle_deg = changes.angle_deg - np.median(changes.angle_deg)
    moved = (np.abs(angle_deg) > MOVED_DEG) | (np.abs(changes.strength_db) > MOVED_DB)
    few_moved = np.sum(moved & changes.usable("impact", "combustion")) <= MOST_MOVED
    return bool(few_moved and beyond_db[np.argsort(usual_db)[-STRONGEST:]].max() < SAME_LOAD_DB)


def without_wanderers(changes: Changes, drift_deg: np.ndarray) -> Changes:
    """An impact that has moved before may follow the load, so where it was at first says nothing."""
    return changes.without(np.abs(drift_deg) > MOST_WANDER_DEG)
