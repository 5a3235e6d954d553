"""The crank and cam sensors, with the errors of a real wheel."""

import numpy as np

from ...schemas.config.engine import EngineType

TOOTH_ERROR_DEG = 0.03  # machining, fixed for each tooth
RUNOUT_DEG = 0.1  # a wheel that is off centre
PLAY_DEG = 0.004  # the sensor shakes, differently at each pass
TIMER_JITTER_S = 2e-7
CAM_LEAD = 1.5  # tooth positions before position 0, and so within the wheel's gap
CAM_PLAY_DEG = 0.3


class Pickups:
    def __init__(self, engine_type: EngineType, rng: np.random.Generator) -> None:
        wheel, tdc_deg = engine_type.wheel, engine_type.tdc_deg
        assert wheel is not None and tdc_deg is not None
        nominal = np.array(wheel.present) * 360 / wheel.teeth
        runout = RUNOUT_DEG * rng.standard_normal() * np.sin(np.radians(nominal) + rng.uniform(0, 2 * np.pi))
        self._teeth_deg = nominal + runout + TOOTH_ERROR_DEG * rng.standard_normal(len(nominal)) - tdc_deg
        lead = CAM_LEAD if wheel.missing else 0.5  # on a wheel with no gap, the next tooth is position 0
        self._cam_deg = np.array([-tdc_deg - lead * 360 / wheel.teeth])
        self._cycle_deg = engine_type.cycle_deg
        self._rng = rng

    def edges(self, angle_deg: np.ndarray, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """When teeth and cam marks passed, while the crank went through these angles at these times."""
        teeth = self._passes(self._teeth_deg, 360, PLAY_DEG, angle_deg, time_s)
        return teeth, self._passes(self._cam_deg, self._cycle_deg, CAM_PLAY_DEG, angle_deg, time_s)

    def _passes(
        self,
        marks_deg: np.ndarray,
        period_deg: int,
        play_deg: float,
        angle_deg: np.ndarray,
        time_s: np.ndarray,
    ) -> np.ndarray:
        first, last = angle_deg[0], angle_deg[-1]
        laps = np.arange(first // period_deg - 1, last // period_deg + 3)
        marks = (laps[:, None] * period_deg + marks_deg).ravel()
        marks = marks[(marks > first) & (marks <= last)]
        play, jitter = self._rng.standard_normal((2, len(marks)))
        return np.interp(marks + play_deg * play, angle_deg, time_s) + TIMER_JITTER_S * jitter
