"""Counts single blocks whose level is critical. A median hides a fault that comes and goes."""

from ...schemas.packing import State

FADING = 0.99  # of the count, with each block
REPEATED, OVER = 2.2, 1.5  # a third surge within about 30 blocks of the last two, and no more than one lately


class Surges(State):
    count: float = 0.0
    surging: bool = False  # in the latest block

    def add(self, surging: bool) -> None:
        self.count = FADING * self.count + (surging and not self.surging)
        self.surging = surging

    @property
    def repeat(self) -> bool:
        return self.surging and self.count >= REPEATED

    @property
    def are_over(self) -> bool:
        return self.count < OVER
