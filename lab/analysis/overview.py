"""A few lines on what a run over recordings found."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ...common.batches import grouped
from ...common.error_text import listing
from ...schemas.tables import Row
from ...schemas.tables.alerts import AlertRow, StatusRow
from ...schemas.tables.crank import CycleRow
from ...schemas.tables.signal import ModelRow, RejectRow, WindowRow
from ..recordings.parts import Source

_MOST_LINES = 30
_LEARNING = (
    "A baseline takes more steady, usable signal: list further recordings of the same engine in a manifest, "
    "with `engine` and `start`"
)
_QUALITIES = {
    "clipped": "the signal reached the end of its range",
    "flat": "the signal does not move",
    "invalid": "they hold missing or over-range samples, and were not analysed",
}


def alert_line(alert: AlertRow) -> str:
    return f"{alert.severity.upper()} {alert.engine} ({alert.kind}, {alert.event}): {alert.message}"


class Overview:
    def __init__(self) -> None:
        self._labels: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
        self._fixed: set[tuple[str, str]] = set()
        self._reasons: Counter[str] = Counter()
        self._qualities: Counter[str] = Counter()
        self._judged: dict[str, bool] = {}  # for misfires, of the engines with tooth times
        self._compared: set[str] = set()  # the engines that were compared with a baseline
        self._why_not: dict[str, str] = {}
        self._notes: dict[str, None] = {}

    def add(self, rows: list[Row]) -> None:
        for row in rows:
            if type(row) is WindowRow:
                self._labels[row.engine, row.channel][row.label] += 1
                self._qualities[row.quality] += 1
                if row.cut == "fixed":
                    self._fixed.add((row.engine, row.channel))
                if row.health is not None:
                    self._compared.add(row.engine)
                if row.reason:
                    self._reasons[row.reason] += 1
            elif type(row) is StatusRow and row.state == "stopped" and row.evidence:
                self._why_not[row.engine] = row.evidence
            elif type(row) is CycleRow:
                self._judged[row.engine] = self._judged.get(row.engine) or row.contributions is not None
            elif isinstance(row, AlertRow):
                self._notes[alert_line(row)] = None
            elif isinstance(row, RejectRow):
                self._notes[f"Rejected on {row.topic}: {row.reason}"] = None
            elif isinstance(row, ModelRow) and row.simulated:
                self._notes[f"Model {row.model} was trained on simulated engines."] = None

    def merge(self, other: "Overview") -> None:
        """Take in the overview of other engines."""
        self._labels |= other._labels
        self._fixed |= other._fixed
        self._notes |= other._notes
        self._reasons += other._reasons
        self._qualities += other._qualities
        self._judged |= other._judged
        self._compared |= other._compared
        self._why_not |= other._why_not

    def lines(self, recordings: Iterable[Source]) -> Iterator[str]:
        timelines = dict.fromkeys((recording.engine, recording.channel) for recording in recordings)
        for lines in ([self._describe(*timeline) for timeline in timelines], list(self._notes)):
            yield from lines[:_MOST_LINES]
            if len(lines) > _MOST_LINES:
                yield f"... and {len(lines) - _MOST_LINES:,} more"
        for quality, meaning in _QUALITIES.items():
            if count := self._qualities[quality]:
                yield f"{count:,} windows are {quality}: {meaning}."
        for reason, count in self._reasons.most_common(3):
            yield f"{count:,} windows are unknown: {reason}."
        blind = dict.fromkeys(
            key[0] for key, labels in self._labels.items() if labels and key[0] not in self._compared
        )
        for why, engines in grouped(blind, lambda engine: self._why_not.get(engine, _LEARNING)).items():
            yield f"Drift would not show in {listing(engines)}: nothing was compared with a baseline. {why}."
        if unjudged := [engine for engine, judged in self._judged.items() if not judged]:
            yield (
                f"Misfires were not looked for in {listing(unjudged)}. That takes a dozen cycles, and a "
                "fleet file (--config) that gives the engine (--engine) a type with `cylinders`."
            )

    def _describe(self, engine: str, channel: str) -> str:
        labels = self._labels[engine, channel]
        if not labels:
            return f"{engine}, {channel}: no window: it stood still, or is too short (see --rpm and --window)"
        kind = "fixed-length windows (no speed known)" if (engine, channel) in self._fixed else "cycles"
        shares = [f"{label} {count / labels.total():.0%}" for label, count in labels.most_common(3) if label]
        return ", ".join([f"{engine}, {channel}: {labels.total():,} {kind}", *shares])
