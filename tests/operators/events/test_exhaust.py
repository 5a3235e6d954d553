"""Made-up exhaust temperatures, with offsets that change with load and thermocouples that lag."""

import numpy as np
import pytest

from crankwatch.operators.events.exhaust import ExhaustWatch
from crankwatch.schemas.signals import SECOND, Context

READINGS = 1500


def raised(seed, loads, extra_c, every_s=10):
    """`extra_c` is added to cylinder 3."""
    rng, watch, updates = np.random.default_rng(seed), ExhaustWatch(), []
    offsets, by_load, lags_s = rng.uniform(-25, 25, 8), rng.uniform(-30, 30, 8), rng.uniform(10, 60, 8)
    offsets[2] = by_load[2] = 0
    read = np.full(8, 20.0)
    for n, (load, extra) in enumerate(zip(loads, extra_c, strict=True)):
        true = 200 + 320 * load + offsets + by_load * (load - 0.6) + extra * (np.arange(8) == 2)
        read += (true - read) * (1 - np.exp(-every_s / lags_s))
        values = dict(zip("12345678", (read + rng.normal(0, 3, 8)).tolist(), strict=True))
        watch.add(Context("e", n * every_s * SECOND, exhaust_c=values))
        updates += watch.read((n * every_s + 3) * SECOND, alerts=True)
    return [update for update in updates if update.level]


def steps(seed):
    return np.random.default_rng(seed).uniform(0, 1, READINGS // 30).repeat(30)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("every_s", [10, 600])
def test_changes_of_load_raise_nothing(seed, every_s):
    assert not raised(seed, steps(seed), np.zeros(READINGS), every_s)


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_slow_change_is_found_against_the_cylinders_own_past(sign):
    extra_c = sign * np.clip(np.linspace(-50, 75, READINGS), 0, 50)
    [update] = raised(0, steps(0), extra_c)
    assert update.cause == "cylinder 3 exhaust"
    assert f"{'hotter' if sign > 0 else 'colder'} than it was" in update.message


def test_the_same_offset_from_the_first_day_is_normal():
    assert not raised(0, steps(0), np.full(READINGS, 50))
