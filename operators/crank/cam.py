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
        votes = []
        for number in marked:
            votes.append(-(-number // repeat) * repeat % teeth)
        shift = votes[0] if len(votes) == 1 else _most_common(votes)
        if shift is None:
            self.unconfirmed = None if self.unconfirmed is None else self.unconfirmed + 1
            return 0
        if shift and self.unconfirmed is not None:
            if min(shift, teeth - shift) <= max(PLAY * teeth, 1 if teeth > 24 else 0):
                shift = 0
            elif not self.disputed:  # one stray mark must not move the phase
                self.disputed = shift
                return 0
        self.unconfirmed = self.disputed = 0
        return shift


def _most_common(votes: list[int]) -> int | None:
    """None where there is no vote, or a tie."""
    ranked = sorted([(votes.count(vote), vote) for vote in set(votes)], reverse=True) if votes else []
    return None if not ranked or (len(ranked) > 1 and ranked[0][0] == ranked[1][0]) else ranked[0][1]
