"""What was refused on the way in or could not be judged, and how much room is left."""

import shutil
import time
from collections import Counter
from typing import NamedTuple

import polars as pl

from ...schemas.config.mapping import topic_pattern
from ...schemas.tables import TABLES
from ...schemas.topics import engine_topic
from ...storage.tables import file_sizes
from ..results import Results, listings, remembered, summarised
from ..times import MINUTE, now
from .buckets import period_totals
from .engines import engines
from .links import links
from .period import period

_DAY_NS = 86_400 * 10**9
_SETTLED_NS = 3600 * 10**9  # until then, files that await compaction would swell the rate


@remembered
def rejects(results: Results) -> pl.DataFrame:
    """For each topic and reason: how many messages were refused, and when, the latest first."""
    rows = (
        results.scan("rejects")
        .group_by("topic", "reason")
        .agg(messages=pl.sum("count"), first=pl.min("time"), last=pl.max("time"))
        .sort("last", "topic", "reason", descending=[True, False, False])
        .collect()
    )
    if results.fleet is results:
        return rows
    filters = [engine_topic(name, "#") for name in engines(results)["engine"]]
    filters += listings(results)["topics"].explode().drop_nulls().to_list()
    patterns = [topic_pattern(each) for each in filters]
    own = [topic for topic in rows["topic"].unique() if any(each.fullmatch(topic) for each in patterns)]
    is_own = pl.col("topic").is_in(own)
    if results.site is not None:  # head office puts the site before the topic
        is_own |= pl.col("topic").str.starts_with(f"{results.site}: ")
    return rows.filter(is_own)


@summarised
def unknowns(results: Results) -> pl.DataFrame:
    """For each engine and channel whose windows the model mostly can't judge: their share, and why."""
    share = (pl.col("windows") * (pl.col("label") == "unknown")).sum() / pl.sum("windows")
    rows = period_totals(results).group_by("engine", "channel").agg(share=share)
    rows = rows.filter(pl.col("share").fill_nan(0) > 0.5).sort("engine", "channel")
    # Only `windows` has the reasons, and it is too large to search further back.
    recent = results.history("windows", period(results).end - MINUTE).filter(rows.height > 0)
    reasons = recent.drop_nulls("reason").group_by("engine", "channel").agg(pl.last("reason")).collect()
    return rows.join(reasons, on=["engine", "channel"], how="left", maintain_order="left")


def failing_destinations(results: Results) -> pl.DataFrame:
    """The places that notifications can't be sent to at present. A worker repeats this every 10 minutes.

    At head office, `site` is the site that can't send them.
    """
    name = pl.col("destination")
    with results.reading():
        recent = Results(results.folder, since=now() - 15 * MINUTE)
        rows = recent.scan("destinations").sort("time").group_by(name).last().filter("failing").collect()
        sites = links(recent)["site"].to_list() if rows.height else []
    site = pl.Series(
        [next((one for one in sites if each.startswith(f"{one}: ")), None) for each in rows["destination"]],
        dtype=pl.String,
    )
    return (
        rows.with_columns(site=site)
        .with_columns(name.str.strip_prefix((pl.col("site") + ": ").fill_null("")))
        # A link counts its parcels, which are not notifications.
        .with_columns(waiting=pl.when(name != "head office").then("waiting"))
        .sort("site", name)
    )


class DiskUse(NamedTuple):
    table_bytes: dict[str, int]
    free_bytes: int
    bytes_per_day: float | None  # None until a worker has written for an hour
    days_left: float | None  # at that rate, were nothing deleted


@remembered
def disk_use(results: Results) -> DiskUse:
    """The size of each table, and when the disk will be full at the rate of the last week."""
    sizes, times, week_bytes = Counter[str](), [], 0
    today_ns = time.time_ns()
    for table in TABLES:
        for written, size in file_sizes(results.folder, table):
            sizes[table] += size
            times.append(written)
            week_bytes += size * (written > today_ns - 7 * _DAY_NS)
    free = shutil.disk_usage(results.folder).free
    rate = None
    if week_bytes and max(times) - min(times) > _SETTLED_NS:
        rate = week_bytes * _DAY_NS / min(today_ns - min(times), 7 * _DAY_NS)
    return DiskUse(dict(sizes.most_common()), free, rate, free / rate if rate else None)
