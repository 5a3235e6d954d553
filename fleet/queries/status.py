"""Engines' states, with no need to read a long history of them."""

from collections.abc import Mapping
from datetime import date, datetime

import polars as pl

from ...storage.tables import scan_files
from .. import cache
from ..parts import Files, files_of, months_of, parts_of
from ..results import Results, fleet_wide, newest
from ..times import ALWAYS, Span, now


def _last_states(rows: pl.LazyFrame, _: Span) -> pl.LazyFrame:
    return newest(rows)


def _at_end_of(results: Results, days: Mapping[date, Files]) -> pl.DataFrame:
    def make() -> pl.DataFrame:
        ends = [part.reduced(_last_states, ALWAYS) for part in parts_of(results.folder, "status", days)]
        return newest(pl.concat([scan_files("status", ()), *ends])).collect()

    return cache.in_memory((_last_states, files_of(days)), make)


def status_since(results: Results, since: datetime) -> pl.LazyFrame:
    """The fleet's rows of `status` from that day to the period's end, and each engine's last ones before."""
    by_day = results.files("status", None, results.until)
    first = min(filter(None, (since, results.until, now()))).date()
    before = months_of({day: files for day, files in by_day.items() if day < first})
    rows = scan_files("status", files_of({day: files for day, files in by_day.items() if day >= first}))
    rows = rows.filter(results.until is None or pl.col("time") < results.until)
    return pl.concat([*(_at_end_of(results, days).lazy() for days in before), rows])


@fleet_wide
def states(results: Results) -> pl.DataFrame:
    """Each engine's state and verdict at the end of the period."""
    return newest(status_since(results, now())).rename({"time": "state_time"}).collect()
