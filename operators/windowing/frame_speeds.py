"""The speeds that a run's own frames carry. Times count from the run's first sample."""

from bisect import bisect_right
from typing import final

from ...schemas.packing import State
from ...schemas.signals import SECOND
from .outliers import WIDTH, find_outliers, is_in_doubt, is_jump

_HOLD_US = 60 * SECOND


@final
class FrameSpeeds(State):
    times_us: list[int] = []
    values: list[float] = []
    has_jumped: bool = False  # within the last few frames
    overdue: bool = False  # windows don't wait for the next frame to confirm a jump

    def add(self, t_us: int, rpm: float) -> int:
        """Store a speed, and return how many it shows to be outliers."""
        times_us, values, self.overdue = self.times_us, self.values, False
        times_us.append(t_us)
        values.append(rpm)
        self.has_jumped = is_jump(min(last := values[-WIDTH - 1 :]), max(last))
        if not self.has_jumped or not (found := find_outliers(times_us, values, len(values) - 1)):
            return 0
        if found.start == 0:  # the first frames have no earlier speed to hold
            times_us[found.stop] = times_us[0]
        del times_us[found], values[found]
        return found.stop - found.start

    def at(self, t_us: int) -> float | None:
        at = bisect_right(self.times_us, t_us)
        return self.values[at - 1] if at and t_us - self.times_us[at - 1] < _HOLD_US else None

    def is_settled(self, t_us: int) -> bool:
        """Whether no next frame can show the speed at this time to be an outlier."""
        if self.overdue or not self.has_jumped:
            return True
        return not is_in_doubt(self.times_us, self.values, bisect_right(self.times_us, t_us) - 1)

    def forget(self, t_us: int) -> None:
        if (passed := bisect_right(self.times_us, t_us) - WIDTH - 1) > 0:
            del self.times_us[:passed], self.values[:passed]
