"""What the model makes of a channel's recent cycles, taken together."""

from collections import Counter

import msgspec

from ...schemas.model import UNKNOWN, is_fault, label_parts
from ...schemas.signals import Diagnosis
from .latch import QUIET, WARNING, Latch
from .notes import Claim

FEWEST, RECENT, RECENT_BLOCKS = 24, 64, 4  # windows for a verdict, and the least that are kept
OF_ALL, OF_KNOWN = 0.5, 0.75  # shares that a label needs: of all recent windows, and of those not unknown
GONE = 0.15  # of the known ones


class Verdict(msgspec.Struct):
    model: str | None = None
    simulated: bool = False
    reason: str | None = None  # the latest for an unknown
    labels: list[str] = []
    trusted: bool = True  # whether they came from a sound sensor
    faults: dict[str, Latch] = {}

    def note(self, diagnosis: Diagnosis) -> bool:
        """Keep what a diagnosis says besides its label, and tell whether it comes from another model."""
        self.reason = diagnosis.reason or self.reason
        if diagnosis.model == self.model:
            return False
        self.model, self.simulated, self.labels = diagnosis.model, diagnosis.simulated, []
        return True

    def add(
        self, labels: list[str], start_us: int, trusted: bool
    ) -> tuple[str | None, str | None, list[Claim]]:
        """Take a block's labels. Give the verdict, its evidence, and the faults that came or went."""
        earlier, self.trusted = self.labels if trusted == self.trusted else [], trusted
        self.labels = (earlier + labels)[-max(RECENT, RECENT_BLOCKS * len(labels)) :]
        if len(self.labels) < FEWEST:
            return None, None, []
        votes: Counter[str] = Counter()
        for label, count in Counter(self.labels).items():
            for part in label_parts(label):
                votes[part] += count
        total, unknown = len(self.labels), votes.pop(UNKNOWN, 0)
        known = total - unknown
        agreed = sorted(
            part for part, count in votes.items() if count >= max(OF_ALL * total, OF_KNOWN * known)
        )

        claims = []
        for part in sorted({*filter(is_fault, votes), *self.faults}) if trusted else ():
            latch, gone = (
                self.faults.setdefault(part, Latch()),
                known >= total / 4 and votes[part] <= GONE * known,
            )
            level = WARNING if part in agreed else QUIET
            if latch.update(level, gone, start_us, rise_after=2):
                message = self._says(f"{part} in {votes[part]}", total)
                claims.append(Claim("fault", part, latch.level, message, latch.since_us))
            if not (latch.level or latch.above):
                del self.faults[part]

        counts = [f"{part} in {count}" for part, count in votes.most_common(3) if count >= total / 10]
        if unknown >= total / 10:
            counts.append(f"nothing it knows ({self.reason}) in {unknown}")
        standing = [part for part, latch in self.faults.items() if latch.level]
        sound = [part for part, count in votes.items() if count > OF_ALL * total and not is_fault(part)]
        verdict = "+".join(sorted({*standing, *filter(is_fault, agreed)}) or sound) or UNKNOWN
        return verdict, self._says(", ".join(counts) or "no one condition in most", total), claims

    def _says(self, finding: str, total: int) -> str:
        model = "The model, trained on simulated engines," if self.simulated else "The model"
        return f"{model} finds {finding} of the last {total} cycles"
