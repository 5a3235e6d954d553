"""The period that a question is about. It comes from the whole fleet, whichever site or engine is chosen."""

from collections.abc import Iterable
from datetime import UTC, datetime

import polars as pl

from ...storage.tables import scan_files
from ..parts import during
from ..results import Results, from_snapshot
from ..times import MINUTE, Span, ceil, latest_credible, now, to_length
from .summaries import Day, days, reduced_day

_FIRST_CREDIBLE = datetime(1990, 1, 1, tzinfo=UTC)  # a clock that was never set says 1970 or 1980


def _bounds(minutes: pl.LazyFrame, span: Span) -> pl.LazyFrame:
    return minutes.filter(during(pl.col("minute"), span)).select(pl.min("start"), pl.max("end"))


def _first_bounds(among: Iterable[Day], until: datetime | None) -> Span | None:
    for day in among:
        start, end = reduced_day(day, _bounds, until).select(pl.min("start"), pl.max("end")).row(0)
        if start:
            return Span(start, end)
    return None


def _crank_span(results: Results, until: datetime) -> Span | None:
    by_day = [*filter(None, results.files("cycles", _FIRST_CREDIBLE, until).values())]
    cycles = scan_files("cycles", [file for files in by_day[:1] + by_day[-1:] for file in files])
    start, end = (
        cycles.filter(pl.col("start") < until).select(pl.min("start"), pl.max("end")).collect().row(0)
    )
    return Span(start, end) if start else None


@from_snapshot
def data_span(results: Results) -> Span | None:
    """From the fleet's first window to its newest before `until`.

    Windows that a wrong clock has dated count only if there are no others.
    """
    credible_until = min(filter(None, (results.until, latest_credible())))
    for since, until in ((_FIRST_CREDIBLE, credible_until), (None, results.until)):
        among = days(results, since, until)
        if newest := _first_bounds(reversed(among), until):
            return Span((_first_bounds(among, until) or newest).start, newest.end)
    return _crank_span(results, credible_until)


def cutoff(results: Results) -> datetime:
    """The minute before which signal belongs to the period."""
    return results.until or ceil(whole.end if (whole := data_span(results)) else now(), MINUTE)


def period(results: Results) -> Span:
    """From `since` to `until`, but not before the fleet's first window. With no `until`, to its newest."""
    whole = data_span(results)
    if whole is None or (results.since and results.since >= whole.end):
        end = min(filter(None, (results.until, now())))
        return Span(results.since or end, max(end, results.since or end))
    end = min(results.until, max(now(), whole.end)) if results.until else whole.end
    return Span(max(filter(None, (results.since, whole.start))), end)


def last(results: Results, length: str) -> Results:
    """The last `length` (such as `24h`) before `until`, or before the whole fleet's newest window."""
    return results.replace(since=cutoff(results) - to_length(length))
