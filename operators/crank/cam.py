"""Which turn of the cycle the crank is in, from cam marks."""

from ...schemas.packing import State

MOST_UNCONFIRMED = 8  # cycles for which the count of teeth carries the phase with no cam mark to confirm it
PLAY = 1 / 100  # of a cycle: how far a mark may wander on a wheel with no gap


class CamPhase(State):
    """Tooth 0 of a cycle is the first tooth at position 0 after the cam mark.

    Where the cam has several marks, it is the one that ends the turn with most of them.
    """

    unconfirmed: int | None = None  # cycles since a mark last agreed; None before the first did
    disputed: int = 0  # the shift that the last cycle's marks asked for

    @property
    def known(self) -> bool:
        return self.unconfirmed is not None and self.unconfirmed < MOST_UNCONFIRMED and not self.disputed

    def check(self, marked: list[int], repeat: int, teeth: int) -> int:
        """Take the numbers of the teeth that followed one cycle's marks. Return by how many to renumber."""
        votes = [-(-number // repeat) * repeat % teeth for number in marked]
        if len(votes) > 1:
            ranked = sorted(((votes.count(vote), vote) for vote in set(votes)), reverse=True)
            votes = [] if len(ranked) > 1 and ranked[0][0] == ranked[1][0] else [ranked[0][1]]
        if not votes:
            self.unconfirmed = None if self.unconfirmed is None else self.unconfirmed + 1
            return 0
        shift = votes[0]
        if self.unconfirmed is not None:
            if min(shift, teeth - shift) <= max(PLAY * teeth, 1 if teeth > 24 else 0):
                shift = 0
            elif not self.disputed:  # one stray mark must not move the phase
                self.disputed = shift
                return 0
        self.unconfirmed = self.disputed = 0
        return shift
