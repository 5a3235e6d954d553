"""A missing push is as large as the load makes it, so calm at a far lower load shows nothing."""

from ...schemas.packing import State

FRICTION = 0.1  # what a cylinder pushes with at no load, as a share of the rated load
LEAST_PUSH = 0.6  # of that at which the fault showed


class FaultLoad(State):
    """The mean load at which a fault has shown."""

    mean: float = 0.0
    count: int = 0

    def add(self, load: float | None) -> None:
        if load is not None:
            self.count += 1
            self.mean += (load - self.mean) / self.count

    def would_show_at(self, load: float | None) -> bool:
        return load is None or load + FRICTION >= LEAST_PUSH * (self.mean + FRICTION)
