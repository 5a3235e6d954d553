"""Prints what `crankwatch check` found. Names are users' text, so none of it is markup."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from ..schemas.times import to_datetime
from .results import printable

if TYPE_CHECKING:
    from ..lab.analysis.broker_check import Survey
    from ..lab.analysis.recording_check import RecordingCheck

_MOST_TOPICS = 20
_CUTS = {"angle": "crank angle", "cycle": "cycles", "fixed": "fixed length"}


def show_recordings(checks: "list[RecordingCheck]") -> None:
    rows = [
        (
            recording.engine,
            recording.channel,
            recording.label or "-",
            f"{to_datetime(recording.start_us):%Y-%m-%d %H:%M:%S}",
            f"{recording.duration_s:,.2f}",
            f"{recording.rate_hz:,.7g}",
            f"{recording.scale:.6g}",
            "-" if rpm is None else f"{rpm:,.0f}",
        )
        for recording, rpm, _ in checks
    ]
    _table(("engine", "channel", "label", "start (UTC)", "seconds", "Hz", "to m/s²", "rpm"), rows)
    findings = [
        f"{check.recording.path.name}, channel {check.recording.channel!r}: {finding}"
        for check in checks
        for finding in check.findings
    ]
    _section("Worth a look", findings)


def show_survey(survey: "Survey") -> None:
    rows = [
        (
            engine,
            name,
            str(len(channel.frames)),
            f"{channel.stated_hz:,.0f}",
            f"{true_hz:,.0f}" if (true_hz := channel.true_hz) else "?",
            f"{-channel.behind_s:+,.2f}",
            _middle(channel.levels, ".3g"),
            f"{channel.qualities['clipped'] / max(channel.qualities.total(), 1):.0%}",
            _middle(channel.speeds, ",.0f"),
            ", ".join(survey.cranks.get(engine, "-")),
            ", ".join(f"{count} by {_CUTS[cut]}" for cut, count in channel.cuts.most_common()) or "none",
        )
        for (engine, name), channel in sorted(survey.channels.items())
    ]
    header = "engine", "channel", "frames", "Hz", "true Hz", "clock s", "rms m/s²", "clipped", "rpm", "crank"
    if rows:
        _table((*header, "windows"), rows)
    reasons = defaultdict(list)
    for (topic, reason), count in survey.rejects.most_common():
        reasons[reason].append((topic, count))
    rejects = [
        f"{sum(count for _, count in topics)} on {topics[0][0]}"
        + (f" and {len(topics) - 1} more topics" if len(topics) > 1 else "")
        + f": {reason}"
        for reason, topics in reasons.items()
    ]
    readings = [
        f"{engine}: " + ", ".join(f"{name} {value:g}" for name, value in latest.items())
        for engine, latest in sorted(survey.readings.items())
    ]
    _section("Controller readings", readings)
    findings = list(survey.findings())
    _section("Worth a look", findings)
    _section("Would be rejected", rejects, _MOST_TOPICS)
    _section(
        "Topics that match nothing", [": ".join(pair) for pair in survey.unmatched.items()], _MOST_TOPICS
    )
    if rows and not findings and not rejects:
        print("\nNothing is wrong with the channels in the table.")


def _middle(values: list[float], form: str) -> str:
    return format(median(values), form) if values else "-"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(width=10_000, markup=False, emoji=False).print(table)  # wide enough never to cut a name


def _section(title: str, lines: list[str], most: int | None = None) -> None:
    if lines:
        more = [f"and {len(lines) - most} more"] if most and len(lines) > most else []
        print(f"\n{title}:", *(f"  {printable(line)}" for line in lines[:most] + more), sep="\n")
