"""What the model makes of a channel's recent cycles, taken together.

A model errs steadily on an engine that differs a little from those it learned from, so a majority is enough
for a verdict but not for an alert. That needs an overwhelming vote, or a sign that the engine has changed.
"""

from collections import Counter

from ...schemas.model import UNKNOWN, is_fault, label_parts
from ...schemas.packing import State
from ...schemas.signals import Diagnosis
from ..alerts.latch import QUIET, WARNING, Latch
from ..alerts.updates import AlertUpdate
from ..conditions import Conditions

FEWEST, RECENT, RECENT_BLOCKS = 24, 64, 4  # windows for a verdict, and about how many are kept
MAJORITY, OF_KNOWN = 0.5, 0.75  # shares of all recent windows, and of those that aren't unknown
OVERWHELMING, SURE = 0.8, 0.75  # a share of all, and their mean confidence
RARE = 0.15
COLDER, WARMING = 0.05, 0.3  # of coldness
NEAR_SPEED, NEAR_LOAD = 0.045, 0.09

LabelCounts = dict[str, tuple[int, float]]  # by label: windows, and the sum of their confidences


def is_warming(now: Conditions) -> bool:
    """To a model, an engine that is known to be cold looks faulty: it fires late and it rattles."""
    return now.start_seen and now.cold_head > WARMING


class Votes:
    """Recent windows by the parts of their labels."""

    def __init__(self, blocks: list[LabelCounts]) -> None:
        self.counts: Counter[str] = Counter()
        self.confidences: dict[str, float] = {}
        self.total = 0
        for block in blocks:
            for label, (count, confidence) in block.items():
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


class FoundHealthy(State):
    """When the model first found the engine healthy at its present speed and load."""

    conditions: Conditions
    suspected: list[str]  # the faults that it named even then

    def applies(self, now: Conditions) -> bool:
        then = self.conditions
        return (
            now.cold_head <= then.cold_head + COLDER
            and abs((now.rpm or 0) - (then.rpm or 0)) <= NEAR_SPEED * (then.rpm or 0)
            and abs((now.load or 0) - (then.load or 0)) <= NEAR_LOAD
        )


class Verdict(State):
    model: str | None = None
    simulated: bool = False
    reason: str | None = None  # the latest for an unknown
    block: LabelCounts = {}  # of the current block
    blocks: list[LabelCounts] = []  # recent ones
    trusted: bool = True  # whether they came from a working sensor
    healthy: FoundHealthy | None = None
    faults: dict[str, Latch] = {}
    alerting: bool = True  # false for a model that may be calling healthy engines by a name we don't know

    @property
    def has_alert(self) -> bool:
        return any(latch.level for latch in self.faults.values())

    def add(self, diagnosis: Diagnosis) -> None:
        self.reason = diagnosis.reason or self.reason
        if diagnosis.model != self.model:
            self.model, self.simulated, self.alerting = (
                diagnosis.model,
                diagnosis.simulated,
                diagnosis.alerting,
            )
            self.block, self.blocks, self.healthy = {}, [], None
        count, confidence = self.block.get(diagnosis.label, (0, 0.0))
        self.block[diagnosis.label] = count + 1, confidence + (diagnosis.confidence or 0.0)

    def close_block(self, trusted: bool) -> Votes | None:
        """The recent votes, if there are enough."""
        if not self.block:
            return None
        self.blocks = [*(self.blocks if trusted == self.trusted else ()), self.block]
        self.block, self.trusted = {}, trusted
        votes = Votes(self.blocks)
        spare = votes.total - RECENT
        while len(self.blocks) >= RECENT_BLOCKS and spare > 0:
            spare -= sum(count for count, _ in self.blocks.pop(0).values())
        return votes if votes.total >= FEWEST else None

    def updates(self, votes: Votes, now: Conditions, drifted: bool) -> list[AlertUpdate]:
        """The faults that came or went, given whether the engine has left its baseline."""
        if self.healthy and not self.healthy.applies(now):
            self.healthy, self.blocks = None, []  # the earlier votes were cast in other conditions
            return []
        warming = is_warming(now)
        named = [part for part in votes.counts if is_fault(part)]
        if not self.healthy and any(part not in named for part in votes.majority):
            self.healthy = FoundHealthy(now, [p for p in named if votes.counts[p] > RARE * votes.total])
        updates = []
        for part in sorted({*named, *self.faults}):
            latch, count = self.faults.setdefault(part, Latch()), votes.counts[part]
            new = self.healthy and part not in self.healthy.suspected and count >= OF_KNOWN * votes.known
            shown = part in votes.majority and (new or drifted or (votes.overwhelm(part) and not warming))
            gone = votes.known >= votes.total / 4 and count <= RARE * votes.known
            if latch.update(WARNING if shown and self.alerting else QUIET, gone, now.time_us, rise_after=2):
                message = self._says(f"{part} in {count}", votes)
                updates.append(AlertUpdate("fault", part, latch.level, message, latch.since_us))
            if not (latch.level or latch.above):
                del self.faults[part]
        return updates

    def view(self, votes: Votes) -> tuple[str, str]:
        """The verdict and its evidence. A fault stands for as long as its alert does."""
        counts = [f"{part} in {n}" for part, n in votes.counts.most_common(3) if n >= votes.total / 10]
        if votes.unknown >= votes.total / 10:
            counts.append(f"nothing it knows ({self.reason}) in {votes.unknown}")
        faults = {
            *(part for part, latch in self.faults.items() if latch.level),
            *filter(is_fault, votes.majority),
        }
        verdict = "+".join(sorted(faults) or votes.majority) or UNKNOWN
        evidence = self._says(", ".join(counts) or "no one condition in most", votes)
        return (
            verdict,
            evidence if self.alerting else f"{evidence}. It has no healthy label, so it raises no alert",
        )

    def _says(self, finding: str, votes: Votes) -> str:
        model = "The model, trained on simulated engines," if self.simulated else "The model"
        return f"{model} finds {finding} of the last {votes.total} cycles"
