"""The period that a question is about. It comes from the whole fleet, whichever site or engine is chosen."""

from collections.abc import Iterable
from datetime import UTC, date, datetime

import polars as pl

from ..parts import during, parts_of, time_of
from ..results import Results, crank_only, from_snapshot
from ..times import ALWAYS, MINUTE, Span, ceil, latest_credible, now, to_length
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


def _own_bounds(rows: pl.LazyFrame, span: Span, table: str, engines: tuple[str, ...]) -> pl.LazyFrame:
    time = time_of(table)
    own = rows.filter(during(time, span), not engines or pl.col("engine").is_in(engines))
    return own.select(start=time.min(), end=(time if table == "status" else pl.col("end")).max())


def _crank_times(results: Results, table: str, windows: Span | None, until: datetime) -> list[datetime]:
    """The first and last times in a table of engines with no vibration, on days that `windows` leaves open.

    With no windows at all, every engine that has cycles or their sums is such a one.
    """
    engines = () if table != "status" and windows is None else tuple(crank_only(results))
    by_day, span = results.files(table, _FIRST_CREDIBLE, until), Span(ALWAYS.start, until)

    def times_of(day: date) -> list[datetime]:
        parts = parts_of(results.folder, table, {day: by_day[day]})
        found = [part.reduced(_own_bounds, own, table, engines) for part in parts if (own := part.cut(span))]
        return [time for rows in found for row in rows.collect().rows() for time in row if time]

    early = [day for day in sorted(by_day) if windows is None or day <= windows.start.date()]
    late = [day for day in sorted(by_day, reverse=True) if windows is None or day >= windows.end.date()]
    return [time for among in (early, late) for time in next(filter(None, map(times_of, among)), [])]


def _window_span(results: Results, credible_until: datetime) -> Span | None:
    for since, until in ((_FIRST_CREDIBLE, credible_until), (None, results.until)):
        among = days(results, since, until)
        if newest := _first_bounds(reversed(among), until):
            return Span((_first_bounds(among, until) or newest).start, newest.end)
    return None


@from_snapshot
def data_span(results: Results) -> Span | None:
    """From the fleet's first window to its newest before `until`.

    The signal of an engine with only a crank sensor counts too.
    Windows that a wrong clock has dated count only if there are no others.
    """
    credible_until = min(filter(None, (results.until, latest_credible())))
    windows = _window_span(results, credible_until)
    times = [*(windows or ())]
    of_cycles = ["cycles", "crank_minutes"]  # head office has only the second
    for table in [*of_cycles, "status"] if crank_only(results) else [] if windows else of_cycles:
        times += _crank_times(results, table, windows, credible_until)
    return Span(min(times), max(times)) if times else None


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
