"""A large table summed by time. Each part is summed once, so only new rows and a period's edges are read."""

from collections.abc import Hashable, Iterable
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import polars as pl

from ...common.progress import OnProgress, silent
from ...storage.tables import scan_files
from ..parts import Part, Reduce, during, engine_rows, files_of, parts_of
from ..results import Results, settings
from ..times import ALWAYS, DAY, HOUR, MINUTE, Span, ceil, floor, to_length, to_zone
from .period import cutoff

Step = timedelta | str  # or an interval of the calendar, such as 1mo
_KEPT_STEPS = (12 * HOUR, 4 * HOUR, 30 * MINUTE)  # those of a month, a week and a day
_FEW_ENGINES = 50  # whose own rows are quicker to read than the fleet's sums


class Sums(NamedTuple):
    """`reduce(rows, span, step, zone, *more)` gives the rows of a span in buckets of `time`."""

    table: str
    reduce: Reduce
    more: tuple[Hashable, ...] = ()
    reach: timedelta = timedelta()  # how far back a row can count


def bucket_of(time: pl.Expr, step: Step, zone: str = "UTC") -> pl.Expr:
    return time.dt.convert_time_zone(zone).dt.truncate(step).alias("time")


def whole_period(results: Results) -> Span:
    return Span(results.since or ALWAYS.start, cutoff(results))


def _kept_step(step: Step, zone: str, days: Iterable[date]) -> timedelta | None:
    """The longest whose buckets lie whole within those of `step`."""
    if isinstance(step, str):
        step = DAY if step.endswith(("mo", "y")) else to_length(step)
    starts = {datetime.combine(day + DAY * later, time()) for day in days for later in (-1, 0, 1, 2)}
    lengths = {step, *filter(None, map(to_zone(zone).utcoffset, starts))}
    return next((kept for kept in _KEPT_STEPS if not any(length % kept for length in lengths)), None)


def _from_kept(part: Part, sums: Sums, span: Span, step: timedelta) -> list[pl.LazyFrame]:
    """The kept buckets that lie whole in the span, and the rows of the rest of it."""
    inner = Span(ceil(span.start, step), floor(span.end, step))
    if inner.start >= inner.end:
        return [part.reduced(sums.reduce, span, step, "UTC", *sums.more)]
    edges = Span(span.start, inner.start), Span(inner.end, span.end)
    return [
        part.reduced(sums.reduce, ALWAYS, step, "UTC", *sums.more).filter(during(pl.col("time"), inner)),
        *(
            part.reduced(sums.reduce, edge, step, "UTC", *sums.more)
            for edge in edges
            if edge.start < edge.end
        ),
    ]


def summed(
    results: Results, sums: Sums, step: Step, zone: str = "UTC", progress: OnProgress = silent
) -> pl.LazyFrame:
    """The chosen engines' period in buckets. One can come in several rows. Collect it while `reading`."""
    span, (table, reduce, more, reach) = whole_period(results), sums
    by_day = results.files(table, results.since, span.end + reach)
    if results.engine is not None:  # `reduce` may go through the rows twice
        rows = engine_rows(results.folder, table, by_day, results.engine).collect(engine="streaming")
        return reduce(rows.lazy(), span, step, zone, *more)
    if results.site is not None and settings(results).height <= _FEW_ENGINES:
        return reduce(scan_files(table, files_of(by_day)).filter(results.chosen), span, step, zone, *more)
    kept_step, parts = _kept_step(step, zone, by_day), parts_of(results.folder, table, by_day)
    found = []
    for index, part in enumerate(parts):
        progress("Reading summaries", index / len(parts))
        if (own := part.cut(span, reach)) is None:
            continue
        if kept_step is None:
            found.append(part.reduced(reduce, own, step, zone, *more, lasting=False))
        elif part.is_large:
            found += _from_kept(part, sums, own, kept_step)
        else:
            found.append(part.reduced(reduce, own, kept_step, "UTC", *more))
    rows = pl.concat(found) if found else reduce(scan_files(table, ()), span, step, zone, *more)
    if kept_step and (step, zone) != (kept_step, "UTC"):
        rows = rows.with_columns(bucket_of(pl.col("time"), step, zone))
    return rows.filter(results.chosen)
