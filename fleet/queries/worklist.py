"""Which engines to visit, and why."""

import polars as pl

from ..results import MINUTE, Results, remembered
from .alerts import open_alerts
from .buckets import bucketed, buckets
from .compare import changes, sisters
from .engines import engines
from .gaps import coverage
from .summaries import mean, span
from .usage import faulty, running_hours

NEEDS = ("visit now", "visit soon", "check sensor", "watch", "none")
_SENSOR_KINDS = ["sensor", "offline"]
_POOR_COVERAGE = 0.9


def _alerts(results: Results) -> pl.DataFrame:
    active, critical = pl.col("status") != "shelved", pl.col("severity") == "critical"
    of_engine = ~pl.col("kind").is_in(_SENSOR_KINDS)
    return (
        open_alerts(results)
        .sort(active, of_engine, critical, pl.col("kind") == "fault", descending=True, maintain_order=True)
        .group_by("engine")
        .agg(
            open_alerts=pl.len(),
            unacknowledged=(pl.col("status") == "open").sum(),
            critical=(active & of_engine & critical).any(),
            warning=(active & of_engine).any(),
            sensor=active.any(),
            message=pl.first("message"),
        )
    )


def _health(results: Results) -> pl.DataFrame:
    """The health of each engine's worst channel: bucket by bucket, and at the end."""
    rows, whole = buckets(results), span(results.fleet)
    if whole and whole.end - whole.start > 60 * MINUTE:  # a long bucket would hide a sudden fall
        lately = Results(
            results.folder,
            since=whole.end - MINUTE,
            until=min(filter(None, (results.until, whole.end + MINUTE))),
        )
        rows = pl.concat([rows, bucketed(lately, MINUTE).filter(results.chosen).with_columns(time=whole.end)])
    return (
        rows.filter(pl.col("health").is_not_null())
        .group_by("engine", "time", "channel")
        .agg(mean("health"))
        .group_by("engine", "time")
        .agg(pl.min("health"))
        .sort("time")
        .group_by("engine")
        .agg(health=pl.last("health"), trend_times="time", trend="health")
    )


def _duty(results: Results) -> pl.DataFrame:
    """Each engine's mean speed and level, on its strongest channel."""
    means = buckets(results).group_by("engine", "channel").agg(mean("rpm"), mean("rms"))
    return means.sort("rms").group_by("engine").agg(pl.last("rpm", "rms"))


def _doubts(results: Results) -> pl.DataFrame:
    """What comparisons hold against an engine, alert or no alert."""

    def decibels(column: str, up: str, down: str) -> pl.Expr:
        way = pl.when(pl.col(column) > 0).then(pl.lit(up)).otherwise(pl.lit(down))
        return pl.format("{} dB {}", pl.col(column).abs().round(1), way)

    stepped = changes(results).filter(measure="level", scope="engine")
    apart = sisters(results).filter("stands_out")
    return pl.concat(
        [
            stepped.select(
                "engine", doubt=pl.format("Level went {} in this period", decibels("step", "up", "down"))
            ),
            apart.select(
                "engine", doubt=pl.format("Runs {} its sisters", decibels("level_db", "above", "below"))
            ),
        ]
    ).unique("engine", keep="first")


@remembered
def worklist(results: Results) -> pl.DataFrame:
    """A row for each engine, the neediest first, with its `need` and the `reason` for it."""
    rows = engines(results)
    for part in (_alerts, _health, _duty, _doubts, running_hours, coverage):
        rows = rows.join(part(results), on="engine", how="left")
    rows = rows.with_columns(label="verdict")
    state = pl.col("state")
    doubt = pl.coalesce(
        pl.when(faulty(rows)).then(pl.format("Verdict {}, with no alert so far", "verdict")),
        "doubt",
        pl.when(pl.col("coverage") < _POOR_COVERAGE).then(pl.lit("Gaps in its signal")),
    )
    deaf = state.is_in(["bad_sensor", "offline"]) & pl.col("message").is_null()
    rank = (
        pl.when("critical").then(0).when("warning").then(1).when(pl.col("sensor") | deaf).then(2)
        .when(pl.coalesce("message", doubt).is_not_null()).then(3).otherwise(4)
    )  # fmt: skip
    reason = pl.coalesce(
        "message", pl.when(deaf).then(pl.coalesce("evidence", pl.lit("No usable signal"))), doubt
    )
    counts = pl.col(
        "open_alerts", "unacknowledged", "windows", "running_hours", "analysed_hours", "fault_hours"
    )
    return (
        rows.with_columns(counts.fill_null(0), rank=rank, reason=reason)
        .sort(
            "rank",
            pl.col("unacknowledged") == 0,
            pl.col("health").round(1),  # coarse, so that noise doesn't shuffle a live page
            "engine",
            nulls_last=True,
        )
        .select(
            "engine",
            "site",
            "type",
            pl.col("rank").replace_strict(dict(enumerate(NEEDS)), return_dtype=pl.String).alias("need"),
            "reason",
            "state",
            "state_time",
            "health",
            "verdict",
            "evidence",
            "simulated",
            "open_alerts",
            "unacknowledged",
            "rpm",
            "rms",
            "running_hours",
            "analysed_hours",
            "fault_hours",
            "windows",
            "coverage",
            "last_window",
            "trend_times",
            "trend",
        )
    )


def worst_engines(results: Results, count: int = 10) -> pl.DataFrame:
    """The head of the worklist."""
    return worklist(results).drop("trend_times", "trend").head(count)
