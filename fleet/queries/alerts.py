"""Alerts as they stand: the worker's events, and the users' actions that it may not have seen yet."""

import polars as pl

from ..results import Results, fleet_wide, forgotten
from ..times import now
from .history import user_actions

_CRITICAL = pl.col("severity") == "critical"
_LAST_COLUMNS = ("first_acknowledged", "acknowledged_by", "pending")
SENSOR_KINDS = ["sensor", "offline"]


def _when(event: str) -> pl.Expr:
    return pl.when(event=event).then("time").max().alias(event)


@fleet_wide
def alert_history(results: Results) -> pl.DataFrame:
    """A row for each alert that was open at some time in the period, the most urgent first.

    `status` is open, acknowledged, shelved or cleared. Escalation ends acknowledgement and shelving.
    """
    return alerts_where(results, pl.lit(True))


def _lives(results: Results, wanted: pl.Expr) -> pl.LazyFrame:
    """When each alert of the period changed, and what it last said."""
    key, rows = ["engine", "id"], results.history("alerts").filter(wanted)
    # A site that was restored raises an alert again.
    is_open_again = (pl.col("raisings") > 1) & (pl.col("raised") > pl.col("cleared"))
    times = (
        rows.group_by(key)
        .agg(*map(_when, ("raised", "escalated", "cleared")), raisings=(pl.col("event") == "raised").sum())
        .with_columns(cleared=pl.when(~is_open_again).then("cleared"))
        .filter(results.since is None or (pl.col("cleared") >= results.since).fill_null(True))
        .drop("raisings")
        .collect()
        .lazy()
    )
    has_news = pl.col("event").is_in(["raised", "escalated", "updated"])
    return (
        rows.join(times, on=key, how="semi", maintain_order="left")
        .sort(has_news, "time", _CRITICAL, maintain_order=True)
        .group_by(key)
        .agg(pl.last("kind", "cause", "severity", "message", "since", "channel", "baseline", "until"))
        .join(times, on=key)
        .collect()
        .lazy()
    )


def alerts_where(results: Results, wanted: pl.Expr) -> pl.DataFrame:
    """The `alert_history` of the engines for which `wanted` is true."""
    lives = _lives(results, wanted)
    # Actions are timed by the wall clock and alerts by the signal's, so the two can't be put in order. An
    # action's `start` tells which raising or escalation the user had seen.
    key = ["engine", "id"]
    actions = (
        user_actions(results)
        .lazy()
        .with_columns(id="alert")
        .join(lives.select(*key, latest=pl.coalesce("escalated", "raised")), on=key)
        .with_columns(current=(pl.col("start") == pl.col("latest")).fill_null(True))
        .sort("time")
    )
    acknowledged = (
        actions.filter(action="acknowledge")
        .group_by(key)
        .agg(
            acknowledged=pl.col("time").filter("current").first(),
            first_acknowledged=pl.first("time"),
            acknowledged_by=pl.last("by"),
        )
    )
    shelved = actions.filter("current", action="shelve").group_by(key).agg(shelved_until=pl.last("end"))
    pending = actions.group_by(key).agg(pl.any("pending"))
    status = (
        pl.when(pl.col("cleared").is_not_null())
        .then(pl.lit("cleared"))
        .when(pl.col("shelved_until") > (results.until or now()))
        .then(pl.lit("shelved"))
        .when(pl.col("acknowledged").is_not_null())
        .then(pl.lit("acknowledged"))
        .otherwise(pl.lit("open"))
    )
    order = [
        pl.col("status").is_in(["open", "acknowledged"]),
        pl.col("status") != "cleared",
        _CRITICAL & (pl.col("status") != "cleared"),
        pl.col("status") == "open",
        pl.coalesce("cleared", "raised"),
        "id",
    ]
    return (
        lives.join(acknowledged, on=key, how="left")
        .join(shelved, on=key, how="left")
        # An alert whose cause is still shelved is raised with `until`.
        .with_columns(shelved_until=pl.coalesce("shelved_until", "until"))
        .with_columns(status=status)
        .join(pending, on=key, how="left")
        .select(pl.exclude("until", *_LAST_COLUMNS), *_LAST_COLUMNS)
        .with_columns(pl.col("pending").fill_null(False))
        .sort(order, descending=True, nulls_last=True)
        .collect()
    )


def open_alerts(results: Results) -> pl.DataFrame:
    """The alerts that have not cleared, acknowledged and shelved ones too."""
    return alert_history(results).filter(
        pl.col("status") != "cleared", ~pl.col("engine").is_in(forgotten(results))
    )


def alert_statistics(results: Results) -> pl.DataFrame:
    """For each kind of alert: how many, on how many engines, and the median hours to their ends."""

    def hours_to(end: str) -> pl.Expr:
        return (pl.col(end) - pl.col("raised")).dt.total_seconds().clip(0).median() / 3600

    return (
        alert_history(results)
        .group_by("kind")
        .agg(
            alerts=pl.len(),
            engines=pl.n_unique("engine"),
            critical=_CRITICAL.sum(),
            open=pl.col("cleared").is_null().sum(),
            hours_to_acknowledge=hours_to("first_acknowledged"),
            hours_to_clear=hours_to("cleared"),
        )
        .sort("alerts", "kind", descending=[True, False])
    )
