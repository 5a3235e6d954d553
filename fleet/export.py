"""CSV for spreadsheets."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

import polars as pl

from .queries.alerts import alert_history
from .queries.history import history
from .queries.trends import trends
from .queries.usage import verdict_hours
from .queries.worklist import worklist
from .results import Results

SHEETS: dict[str, Callable[[Results], pl.DataFrame]] = {
    "engines": worklist,
    "alerts": alert_history,
    "days": trends,
    "verdicts": verdict_hours,
    "history": history,
}

# What a spreadsheet would run as a formula, or rewrite as a number or a date. `7` comes back as typed.
_REWRITTEN = r"^(\s*[=+\-@']|[\t\r]|\s*[\d.][\d\s.,:/%eE+-]*$)"
_PLAIN_NUMBER = r"^[1-9]\d{0,10}$"


def to_csv(rows: pl.DataFrame, zone: ZoneInfo) -> bytes:
    """UTF-8 with the mark that Excel needs, and an apostrophe before text that would not stay text.

    Times are in `zone`, and carry their offset unless that is UTC.
    """
    text = pl.col(pl.String)
    risky = text.str.contains(_REWRITTEN) & ~text.str.contains(_PLAIN_NUMBER)
    guarded = rows.with_columns(
        pl.when(risky).then("'" + text).otherwise(text).name.keep(),
        pl.col(pl.Float32, pl.Float64).cast(pl.Float64).round_sig_figs(6),
        pl.selectors.datetime().dt.convert_time_zone(zone.key),
    )
    times = "%Y-%m-%d %H:%M:%S" if zone.key == "UTC" else "%Y-%m-%d %H:%M:%S%:z"
    return guarded.write_csv(datetime_format=times, float_scientific=False).encode("utf-8-sig")
