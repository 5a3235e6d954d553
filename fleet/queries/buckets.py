"""Summaries merged into a few dozen spans of time, and the three views of them that all questions share."""

from datetime import timedelta

import polars as pl

from ...common.progress import OnProgress, silent
from ...schemas.model import UNKNOWN, is_fault
from ..parts import during
from ..results import Results, from_snapshot, remembered, summarised
from ..times import HOUR, MINUTE, Span
from .period import cutoff, period
from .summaries import as_summaries, days, known, mean, merged, open_minutes, spread_pauses
from .sums import Step, Sums, bucket_of, summed, whole_period

STEPS = [
    *(timedelta(seconds=count) for count in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20)),
    *(timedelta(minutes=count) for count in (1, 2, 5, 10, 30, 60, 120, 240, 720)),
    *(timedelta(days=count) for count in (1, 2, 7, 14, 28, 91, 365)),
]
LONGEST_PAUSE = HOUR  # between bursts, that counts as running time
_MOST_WINDOWS = 1_000_000  # to read one by one, for a period too short to draw by the minute
_BUCKETS = 64
_VERDICT = ("engine", "channel", "label", "model")
_KEY = (*_VERDICT, "time", "point")


def step_for(least: timedelta) -> timedelta:
    return next((step for step in STEPS if step >= least), STEPS[-1])


def step_of(span: Span, count: int) -> timedelta:
    """The step that cuts a span into up to about `count` buckets."""
    return step_for((span.end - span.start) / count)


def operating_point() -> pl.Expr:
    """Speeds within 5% and loads within a quarter are one operating point."""
    speed, load = (pl.col("rpm").log(1.05).round(), (pl.col("load") * 4).round())
    return (speed.fill_null(0) * 100 + load.fill_null(-1)).cast(pl.Int32, strict=False).alias("point")


def faulty(rows: pl.DataFrame) -> pl.Expr:
    """True where `label` names a fault."""
    faults = [label for label in rows["label"].unique().drop_nulls() if is_fault(label)]
    return pl.col("label").is_in(pl.Series(faults, dtype=pl.String).implode()).fill_null(False)


def _merge(rows: pl.LazyFrame, step: Step, zone: str = "UTC") -> pl.LazyFrame:
    time = bucket_of(pl.coalesce("start", "minute"), step, zone)
    return merged(rows.with_columns(time, operating_point(), known()), *_KEY)


def _minute_sums(minutes: pl.LazyFrame, span: Span, step: Step, zone: str) -> pl.LazyFrame:
    rows = minutes.filter(during(pl.col("minute"), Span(span.start, span.end + LONGEST_PAUSE)))
    rows = spread_pauses(rows.with_columns(health_min="health"))
    return _merge(rows.filter(during(pl.col("minute"), span)), step, zone)


_MINUTES = Sums("minutes", _minute_sums, reach=LONGEST_PAUSE)


@remembered
def _still_open(results: Results) -> pl.DataFrame:
    return open_minutes(days(results, results.since, cutoff(results) + LONGEST_PAUSE)).filter(results.chosen)


def _in_pieces(
    results: Results, step: Step, zone: str = "UTC", progress: OnProgress = silent
) -> pl.LazyFrame:
    """As `bucketed`, but a bucket can come in several rows. Collect it while `reading`."""
    closed = summed(results, _MINUTES, step, zone, progress)
    if (still_open := _still_open(results)).is_empty():
        return closed
    recent = _minute_sums(still_open.lazy(), whole_period(results), step, zone)
    return pl.concat([closed, recent], how="vertical_relaxed")


def bucketed(results: Results, step: Step, zone: str = "UTC", key: tuple[str, ...] = _KEY) -> pl.DataFrame:
    """Rows by engine, channel, label, model, operating `point` and `time`, or by a part of that key."""
    with results.reading():
        return merged(_in_pieces(results, step, zone), *key).collect(engine="streaming")


def series(results: Results, count: int) -> tuple[pl.DataFrame, timedelta]:
    """Up to about `count` buckets, and their length. Those under a minute come from `windows`."""
    step = step_of(period(results), count)
    coarse = bucketed(results, max(step, MINUTE))
    if step < MINUTE and 0 < (windows := coarse["windows"].sum()) <= _MOST_WINDOWS:
        with results.reading():
            rows = results.history("windows", results.since).filter(pl.col("start") < cutoff(results))
            fine = _merge(as_summaries(rows), step).collect(engine="streaming")
        if fine["windows"].sum() >= windows:  # else retention has removed some
            # Only the summaries know of the pauses between bursts.
            counted = coarse.group_by(_VERDICT).agg(total=pl.sum("running"))
            share = pl.col("running") / pl.sum("running").over(_VERDICT)
            fine = fine.join(counted, on=_VERDICT, how="left", nulls_equal=True)
            fine = fine.with_columns(running=pl.coalesce(share * pl.col("total"), "running")).drop("total")
            only_pauses = coarse.join(fine, on=_VERDICT, how="anti", nulls_equal=True)
            return pl.concat([fine, only_pauses], how="diagonal_relaxed"), step
    return coarse, max(step, MINUTE)


@remembered
def _short_series(fleet: Results) -> tuple[pl.DataFrame, timedelta]:
    return series(fleet, _BUCKETS)


@from_snapshot
def bucket_step(results: Results) -> timedelta:
    step = step_of(period(results), _BUCKETS)
    return step if step > MINUTE else _short_series(results)[1]


def _buckets(fleet: Results, progress: OnProgress = silent) -> pl.LazyFrame:
    """A large fleet's are too many to hold, so each view reads them anew."""
    step = bucket_step(fleet)
    return _in_pieces(fleet, step, progress=progress) if step > MINUTE else _short_series(fleet)[0].lazy()


def load(results: Results, progress: OnProgress) -> None:
    """Sum the summaries now, and show how far that is."""
    with results.reading():
        _buckets(results.fleet, progress)


@summarised
def period_totals(results: Results) -> pl.DataFrame:
    """The whole period's totals, in rows that each have one engine, channel, label and model."""
    return merged(_buckets(results), *_VERDICT).collect(engine="streaming")


@summarised
def engine_trends(results: Results) -> pl.DataFrame:
    """For each engine and bucket: its mean and lowest health, its confidence, and its shares of verdicts."""
    faults = pl.when(pl.col("label").is_not_null()).then(faulty(period_totals(results)))
    return (
        _buckets(results)
        .with_columns(unknown=pl.col("label") == UNKNOWN, faults=faults)
        .group_by("engine", "time")
        .agg(
            pl.min("start", "health_min"),
            pl.max("end"),
            *map(mean, ("health", "confidence", "unknown", "faults")),
        )
        .collect(engine="streaming")
    )


@remembered
def levels(fleet: Results) -> pl.DataFrame:
    """For each channel, operating point and bucket: the mean acceleration, and the windows that have one."""
    return (
        _buckets(fleet)
        .filter(pl.col("rms") > 0)
        .group_by("engine", "channel", "point", "time")
        .agg(mean("rms").alias("value"), pl.sum("windows"))
        .collect(engine="streaming")
    )
