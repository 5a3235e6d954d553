"""At head office: which sites are cut off."""

from datetime import timedelta

import polars as pl

from ...schemas.tables.sites import LINK_ROWS_EVERY_S
from ...storage.tables import scan_files
from ..results import Results, remembered
from ..times import now

_LATEST_ROW = timedelta(seconds=1.5 * LINK_ROWS_EVERY_S)


@remembered
def links(results: Results) -> pl.DataFrame:
    """For each site that forwards its results: the `state` of its link, the cut off ones first."""
    if results.fleet is not results:
        rows = links(results.fleet)
        return rows if results.site is None else rows.filter(site=results.site)
    end = min(filter(None, (results.until, now())))
    last_days = [*filter(None, results.files("links", None, end).values())][-2:]
    rows = scan_files("links", [file for files in last_days for file in files]).filter(pl.col("time") <= end)
    is_stale = pl.col("time") < end - _LATEST_ROW
    return (
        rows.sort("time")
        .group_by("site")
        .last()
        .with_columns(
            state=pl.when(is_stale).then(pl.lit("cut_off")).otherwise("state"),
            reason=pl.when(is_stale)
            .then(pl.lit("Head office does not collect its results"))
            .otherwise("reason"),
        )
        .sort(pl.col("state").replace_strict(["cut_off", "catching_up", "connected"], range(3)), "site")
        .collect()
    )
