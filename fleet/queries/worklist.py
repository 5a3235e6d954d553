"""Which engines to visit, and why."""

import polars as pl

from ..results import Results, crank_only, fleet_wide, summarised
from ..times import HOUR
from .alerts import SENSOR_KINDS, open_alerts
from .buckets import faulty, period_totals
from .changes import changes
from .engines import engines, natural
from .gaps import coverage
from .latest import UNJUDGED_S
from .period import period
from .sisters import comparisons
from .summaries import mean
from .usage import running_hours

NEEDS = ("visit now", "visit soon", "check link", "check sensor", "watch", "none")
_POOR_COVERAGE = 0.9


def _alerts(results: Results) -> pl.DataFrame:
    active, critical = pl.col("status") != "shelved", pl.col("severity") == "critical"
    of_engine = ~pl.col("kind").is_in(SENSOR_KINDS)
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


@summarised
def _duty(results: Results) -> pl.DataFrame:
    """Each engine's mean speed and level, on its strongest channel."""
    means = period_totals(results).group_by("engine", "channel").agg(mean("rpm"), mean("rms"))
    return means.sort("rms").group_by("engine").agg(pl.last("rpm", "rms"))


@summarised
def _doubts(results: Results) -> pl.DataFrame:
    """What comparisons hold against an engine, alert or no alert."""

    def decibels(column: str, up: str, down: str) -> pl.Expr:
        way = pl.when(pl.col(column) > 0).then(pl.lit(up)).otherwise(pl.lit(down))
        return pl.format("{} dB {}", pl.col(column).abs().round(1), way)

    stepped = changes(results).filter(measure="level", scope="engine")
    apart = comparisons(results).filter("stands_out")
    measure = (
        pl.when(pl.col("measure") == "acceleration").then(pl.lit("")).otherwise(" in " + pl.col("measure"))
    )
    return pl.concat(
        [
            stepped.select(
                "engine", doubt=pl.format("Level went {} in this period", decibels("step", "up", "down"))
            ),
            apart.select(
                "engine",
                doubt=pl.format("Runs {} its sisters{}", decibels("level_db", "above", "below"), measure),
            ),
        ]
    ).unique("engine", keep="first")


def _why_unjudged(results: Results) -> pl.Expr:
    """Null unless the engine has run for long with no comparison to a baseline that it should have."""
    state, long_ago = pl.col("state"), period(results).end - HOUR
    no_vibration = pl.when(pl.col("last_window").is_null()).then(
        ~state.is_in(["stopped", "offline"]) & (pl.col("first_heard") < long_ago)
    )
    stalled = state.is_in(["starting", "learning"]) & (
        pl.max_horizontal("state_time", "last_window") < long_ago
    )
    hours = (pl.col("unjudged_s") // 3600).cast(pl.Int64)
    return (
        pl.when(pl.col("engine").is_in(crank_only(results)))
        .then(None)
        .when(pl.col("unjudged_s") >= UNJUDGED_S)
        .then(pl.format("Has run for over {} h with no comparison to a baseline", hours))
        .when(no_vibration)
        .then(pl.lit("Runs, but no vibration has been analysed"))
        .when(stalled)
        .then(pl.lit("Has no baseline yet, and no vibration was analysed in the last hour"))
    )


@fleet_wide
def worklist(results: Results) -> pl.DataFrame:
    """A row for each engine, the most urgent first, with its `need` and the `reason` for it."""
    rows = engines(results)
    for part in (_alerts, _duty, _doubts, running_hours, coverage):
        rows = rows.join(part(results), on="engine", how="left")
    state = pl.col("state")
    rows = rows.with_columns(
        label="verdict",
        why_unjudged=_why_unjudged(results),
        health=pl.when(state.is_null() | ~state.is_in(["learning", "cut_off"])).then("health"),
    )
    doubt = pl.coalesce(
        pl.when(faulty(rows)).then(pl.format("Verdict {}, with no alert so far", "verdict")),
        "doubt",
        "why_unjudged",
        pl.when(pl.col("coverage") < _POOR_COVERAGE).then(pl.lit("Gaps in its signal")),
    )
    never_heard = pl.coalesce("first_heard", "state_time").is_null()
    no_signal = (state.is_in(["bad_sensor", "offline"]) | never_heard) & pl.col("message").is_null()
    # `sensor` is true for any alert that is not shelved, which is known even while its site is cut off.
    no_link = (state == "cut_off") & ~pl.col("sensor").fill_null(False)
    rank = (
        pl.when("critical").then(0).when("warning").then(1).when(no_link).then(2)
        .when(pl.col("sensor") | no_signal).then(3)
        .when(pl.coalesce("message", doubt).is_not_null()).then(4).otherwise(5)
    )  # fmt: skip
    reason = pl.coalesce(
        pl.when(no_link).then("evidence"),
        "message",
        pl.when(never_heard).then(pl.lit("In the fleet file, but none of its messages has got through")),
        pl.when(no_signal).then(pl.coalesce("evidence", pl.lit("No usable signal"))),
        doubt,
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
            natural("engine"),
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
            pl.col("why_unjudged").is_not_null().alias("unjudged"),
            "simulated_signal",
        )
    )


def worst_engines(results: Results, count: int = 10) -> pl.DataFrame:
    """The head of the worklist."""
    return worklist(results).head(count)
