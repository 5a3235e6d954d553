"""How often the range of hours in a warning holds, on made-up courses of wear.

    python -m benchmarks.forecasts

Each run is noise whose level follows the course, with a wander and a scatter of its own. It is sent in bursts
10 minutes apart. SCALE and SEED work as in benchmarks.alerts.
"""

import numpy as np
from scipy.signal import lfilter

from benchmarks.alerts import SCALE, SEED, ranges, row
from crankwatch.schemas.signals import SECOND, Frame
from tests.support.real_faults import START_US

RUNS, HEALTHY_BURSTS = 12, 150
# The rise of the level at each age. An age of 1 is about when the level has doubled.
COURSES = {
    "straight": lambda age, rng: age,
    "exponential": lambda age, rng: 2**age - 1,
    "power of 2 to 4": lambda age, rng: age ** rng.uniform(2, 4),
    "crack": lambda age, rng: 0.25 * age / np.maximum(1.25 - age, 0.01),  # Paris' law: it runs away
    "knee": lambda age, rng: 0.7 * age + rng.uniform(2, 10) * (age - rng.uniform(0.5, 1.3)).clip(0),
    "steps": lambda age, rng: np.cumsum(rng.gamma(8 * age[1], 1 / 8, len(age))),
    "slowing": lambda age, rng: age ** rng.uniform(0.5, 0.8),
    "levels off": lambda age, rng: rng.uniform(0.6, 1.5) * (1 - np.exp(-2 * age)),
}


def frames_of(course, seed):
    rng = np.random.default_rng(seed)
    age = np.arange(0, 3, 1 / rng.uniform(150, 600))
    level = 1 + np.concatenate([np.zeros(HEALTHY_BURSTS), course(age, rng)])
    level = level[: np.searchsorted(level, 3.5) + 20].clip(max=10)
    kept = np.exp(-1 / rng.uniform(5, 100))
    wander = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(len(level)))
    level *= np.exp(
        rng.uniform(0.01, 0.05) * wander + rng.uniform(0.01, 0.06) * rng.standard_normal(len(level))
    )
    noise = (level[:, None] * rng.standard_normal((len(level), 2560))).astype(np.float32)
    return [Frame("e", "x", START_US + n * 600 * SECOND, 25_600, x, rpm=2000) for n, x in enumerate(noise)]


if __name__ == "__main__":
    row(
        "Course", "Warnings", "With a range", "Held", "Critical sooner", "Later or never", "High end over low"
    )
    for number, (name, course) in enumerate(COURSES.items()):
        seeds = SEED + 1000 * number + np.arange(max(round(RUNS * SCALE), 1))
        row(name, *ranges(frames_of(course, seed) for seed in seeds))
