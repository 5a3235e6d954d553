"""A restored site reports the time since its backup as a gap. Head office has that time, and fills it."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from ...schemas.signals import SECOND
from ...schemas.tables import Row
from ...schemas.tables.signal import FilledGapRow, GapRow
from ...schemas.times import to_datetime
from ...storage.tables import reading
from .stored import rows_of, scan

_RESENT_US = 60 * SECOND  # the broker may give the restored site this much of the last signal again

Ends = dict[str, dict[str, int]]  # by engine and channel


def signal_ends(results: Path, engines: Collection[str]) -> Ends:
    """Where the stored minutes of these engines end."""
    with reading(results):
        minutes = scan(results, "minutes").filter(pl.col("engine").is_in(engines))
        last = minutes.group_by("engine", "channel").agg(pl.max("end").dt.epoch("us")).collect()
    ends: Ends = {}
    for engine, channel, end_us in last.drop_nulls().rows():
        ends.setdefault(engine, {})[channel] = end_us
    return ends


def fillings(results: Path, rows: Sequence[Row], ends: Ends) -> list[Row]:
    """For the gaps among `rows` that reach back from the `ends` of the signal before the restore."""
    return [
        filling
        for gap in rows
        if type(gap) is GapRow
        and gap.start < (end_us := ends.get(gap.engine, {}).get(gap.channel, 0)) <= gap.end + _RESENT_US
        for filling in _between_stored_gaps(results, gap, min(gap.end, end_us))
    ]


def _between_stored_gaps(results: Path, gap: GapRow, end_us: int) -> Iterator[FilledGapRow]:
    """What the site missed before the restore stays missing."""
    start, end = to_datetime(gap.start), to_datetime(end_us)
    with reading(results):
        stored = scan(results, "gaps", last=end.date()).filter(
            pl.col("end") > start,
            pl.col("start") < end,
            pl.col("lost_samples").ne_missing(0),
            engine=gap.engine,
            channel=gap.channel,
        )
        missed = sorted((row.start, row.end) for row in rows_of("gaps", stored))
    from_us = gap.start
    for first_us, last_us in [*missed, (end_us, end_us)]:
        if first_us > from_us:
            yield FilledGapRow(gap.engine, gap.channel, from_us, first_us)
        from_us = max(from_us, last_us)
