"""Corrects head office's alerts and states after a site has lost rows, such as by restoring a backup.

Such a site will never clear the alerts that it has lost, nor repeat a state that it thinks it has sent.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow, AlertRow, StatusRow
from ...storage.tables import reading
from .lanes import ALERTS, Lane
from .stored import all_rows, rows_of, scan


def latest_rows(results: Path, lane: Lane, engines: Collection[str] | None = None) -> list[Row]:
    """The last row of each alert for the lane of alerts, and else that of each engine's state."""
    table, key = ("alerts", ["engine", "id"]) if lane is ALERTS else ("status", ["engine"])
    with reading(results):
        rows = scan(results, table).filter(engines is None or pl.col("engine").is_in(engines))
        if lane is ALERTS:  # a user's action is timed by another clock, and changes nothing here
            rows = rows.filter(pl.col("event").is_in(["raised", "escalated", "updated", "cleared"]))
        return rows_of(table, rows.sort("time", maintain_order=True).unique(key, keep="last"))


def corrections(
    results: Path, lane: Lane, engines: Collection[str], theirs: Sequence[Row], now_us: int
) -> list[Row]:
    """Rows that make head office's latest rows agree with the site's. Missing ones come anyway."""
    # The site gets its actions back, and so clears again what a reset or `forget` has cleared.
    acted = {(row.engine, row.time) for row in all_rows(results, ActionRow.table)}
    alerts = {(row.engine, row.id): row for row in theirs if type(row) is AlertRow}
    states = {row.engine: row for row in theirs if type(row) is StatusRow}
    corrected = []
    for row in latest_rows(results, lane, engines):
        if isinstance(row, StatusRow):
            corrected.append(_state(row, states))
        elif isinstance(row, AlertRow) and not (row.event == "cleared" and (row.engine, row.time) in acted):
            corrected.append(_alert(row, alerts.get((row.engine, row.id)), now_us))
    return [row for row in corrected if row]


def _alert(ours: AlertRow, theirs: AlertRow | None, now_us: int) -> AlertRow | None:
    if ours.event != "cleared" and theirs is None:
        message = f"The site's results were replaced, and no longer have this alert. It was: {ours.message}"
        return replace(ours, time=max(now_us, ours.time + 1), event="cleared", message=message)
    if ours.event == "cleared" and theirs and theirs.event != "cleared" and theirs.time < ours.time:
        return replace(theirs, time=ours.time + 1, event="raised")
    return None


def _state(ours: StatusRow, states: dict[str, StatusRow]) -> StatusRow | None:
    lost = StatusRow(ours.engine, ours.time, "offline", None, "The site's results no longer have this engine")
    theirs = states.get(ours.engine, lost)
    if theirs.time > ours.time or replace(theirs, time=ours.time) == ours:
        return None
    return replace(theirs, time=ours.time + 1)
