"""What the model makes of a channel's recent cycles, taken together.

A model errs steadily on an engine that differs a little from those it learned from, so a majority is enough
for a verdict but not for an alert. That needs an overwhelming vote, or a sign that the engine has changed.
"""

from collections import Counter

import msgspec

from ...schemas.model import UNKNOWN, is_fault, label_parts
from ...schemas.signals import Diagnosis
from ..alerts.latch import QUIET, WARNING, Latch
from ..alerts.updates import AlertUpdate, Condition
from .block import Place, Tally, is_near

FEWEST, RECENT, RECENT_BLOCKS = 24, 64, 4  # windows for a verdict, and about how many are kept
MAJORITY, OF_KNOWN = 0.5, 0.75  # shares of all recent windows, and of those that aren't unknown
OVERWHELMING, SURE = 0.8, 0.75  # a share of all, and their mean confidence
RARE = 0.15
COLDER = 0.05


class Votes:
    """Recent windows by the parts of their labels."""

    def __init__(self, tallies: list[Tally]) -> None:
        self.counts: Counter[str] = Counter()
        self.confidences: dict[str, float] = {}
        self.total = 0
        for tally in tallies:
            for label, (count, confidence) in tally.items():
                self.total += count
                for part in label_parts(label) if "+" in label else (label,):
                    self.counts[part] += count
                    self.confidences[part] = self.confidences.get(part, 0) + confidence
        self.unknown = self.counts.pop(UNKNOWN, 0)
        self.known = self.total - self.unknown
        self.majority = [part for part, count in self.counts.items() if count > MAJORITY * self.total]

    def overwhelm(self, part: str) -> bool:
        count = self.counts[part]
        return count >= OVERWHELMING * self.total and self.confidences[part] >= SURE * count


class Sound(msgspec.Struct, array_like=True):
    """When the model first found the engine sound at its present speed and load."""

    place: Place
    coldness: float
    suspected: list[str]  # the faults that it named even then


class Verdict(msgspec.Struct):
    model: str | None = None
    simulated: bool = False
    reason: str | None = None  # the latest for an unknown
    tallies: list[Tally] = []  # of recent blocks
    trusted: bool = True  # whether they came from a sound sensor
    sound: Sound | None = None
    faults: dict[str, Latch] = {}

    def note(self, diagnosis: Diagnosis) -> bool:
        """Keep what a diagnosis says besides its label, and tell whether it comes from another model."""
        self.reason = diagnosis.reason or self.reason
        if diagnosis.model == self.model:
            return False
        self.model, self.simulated, self.tallies, self.sound = diagnosis.model, diagnosis.simulated, [], None
        return True

    def add(self, tally: Tally, trusted: bool) -> Votes | None:
        """Take a block's labels, and give the recent votes if there are enough."""
        self.tallies, self.trusted = [*(self.tallies if trusted == self.trusted else ()), tally], trusted
        votes = Votes(self.tallies)
        spare = votes.total - RECENT
        while len(self.tallies) >= RECENT_BLOCKS and spare > 0:
            spare -= sum(count for count, _ in self.tallies.pop(0).values())
        return votes if votes.total >= FEWEST else None

    def claims(
        self, votes: Votes, place: Place, coldness: float, warming: bool, drifted: bool, start_us: int
    ) -> list[AlertUpdate]:
        """The faults that came or went, given whether the engine is warming up, or has left its baseline."""
        if self.sound and (coldness > self.sound.coldness + COLDER or not is_near(place, self.sound.place)):
            self.sound, self.tallies = None, []  # the earlier votes were cast on another state
            return []
        named = [part for part in votes.counts if is_fault(part)]
        if not self.sound and any(part not in named for part in votes.majority):
            self.sound = Sound(place, coldness, [p for p in named if votes.counts[p] > RARE * votes.total])
        claims = []
        for part in sorted({*named, *self.faults}):
            latch, count = self.faults.setdefault(part, Latch()), votes.counts[part]
            new = self.sound and part not in self.sound.suspected and count >= OF_KNOWN * votes.known
            shown = part in votes.majority and (new or drifted or (votes.overwhelm(part) and not warming))
            gone = votes.known >= votes.total / 4 and count <= RARE * votes.known
            if latch.update(WARNING if shown else QUIET, gone, start_us, rise_after=2):
                claims.append(
                    AlertUpdate(
                        "fault", part, latch.level, self._says(f"{part} in {count}", votes), latch.since_us
                    )
                )
            if not (latch.level or latch.above):
                del self.faults[part]
        return claims

    def view(self, votes: Votes) -> Condition:
        """The verdict and its evidence. A fault stands for as long as its alert does."""
        counts = [f"{part} in {n}" for part, n in votes.counts.most_common(3) if n >= votes.total / 10]
        if votes.unknown >= votes.total / 10:
            counts.append(f"nothing it knows ({self.reason}) in {votes.unknown}")
        faults = {
            *(part for part, latch in self.faults.items() if latch.level),
            *filter(is_fault, votes.majority),
        }
        verdict = "+".join(sorted(faults) or votes.majority) or UNKNOWN
        return Condition(None, verdict, self._says(", ".join(counts) or "no one condition in most", votes))

    def _says(self, finding: str, votes: Votes) -> str:
        model = "The model, trained on simulated engines," if self.simulated else "The model"
        return f"{model} finds {finding} of the last {votes.total} cycles"
