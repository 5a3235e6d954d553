"""All that happened: what alerts did, and what users did about it."""

import polars as pl

from ..results import Results, fleet_wide, remembered

_APPLIED_BY_WORKER = ["acknowledge", "shelve", "reset"]


@fleet_wide
def user_actions(results: Results) -> pl.DataFrame:
    """The rows of `actions` up to the period's end, with `by`, `pending` and `withdrawn`."""
    if results.from_start is not results:
        return user_actions(results.from_start)
    everything, own_id = results.everything, pl.col("id")
    authors = everything.scan("authors").select(id="action", by="name", has_author=True)
    applied = everything.scan("applied").select(id="action", applied=True).unique()
    withdrawals = everything.scan("actions").filter(action="withdraw")
    # Version 0.1.0 recorded neither authors nor what it had applied.
    waits = pl.col("action").is_in(_APPLIED_BY_WORKER) & pl.col("has_author") & pl.col("applied").is_null()
    return (
        results.history("actions")
        .join(authors, on="id", how="left")
        .join(applied, on="id", how="left")
        .with_columns(
            pending=waits.fill_null(False),
            withdrawn=own_id.is_in(withdrawals.select("alert").collect()["alert"].implode()),
        )
        .drop("has_author", "applied")
        .sort("time")
        .collect()
    )


@remembered
def history(results: Results) -> pl.DataFrame:
    """A row for each raising, escalation and clearing of an alert and for each action, the latest first."""
    alerts = results.history("alerts").filter(pl.col("event").is_in(["raised", "escalated", "cleared"]))
    action, on_alert = pl.col("action"), pl.col("action").is_in(["acknowledge", "shelve"])
    unshelves = (action == "shelve") & (pl.col("end") <= pl.col("time"))
    kinds = alerts.sort("time").group_by(alert="id").agg(pl.first("kind"))
    by_users = (
        user_actions(results)
        .lazy()
        .join(kinds, on="alert", how="left")
        .with_columns(
            event=pl.when(unshelves).then(pl.lit("unshelve")).otherwise(action),
            start=pl.when(~on_alert).then("start"),
            end=pl.when(~unshelves).then("end"),
        )
    )
    by_worker = alerts.select("engine", "time", "event", "kind", "severity", "message", alert="id")
    rows = pl.concat([by_users, by_worker], how="diagonal")
    return (
        rows.filter(pl.col("time") >= results.since if results.since else True)
        .select(
            *("time", "engine", "event", "by", "note", "alert", "kind", "severity", "message"),
            *("label", "start", "end", "id"),
            pl.col("pending", "withdrawn").fill_null(False),
        )
        .sort("time", "engine", "event", descending=[True, False, False])
        .collect()
    )
