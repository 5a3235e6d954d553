"""A results folder, narrowed to a period, a site or an engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
import pyarrow.parquet as pq

from ..common.errors import InputError
from ..schemas.tables import TABLES, schema_of
from ..schemas.tables.row import FORMAT_VERSION
from ..storage.tables import TRENDS, columns_of, has_archive, reading, scan_files, table_files
from .parts import engine_rows, files_of, held_rows, time_of
from .times import MINUTE, floor, latest_credible, to_time, to_zone

T = TypeVar("T")
Question = Callable[["Results"], pl.DataFrame]
FROM_SNAPSHOT: dict[str, Callable[["Results"], Any]] = {}  # such questions by name
# Questions need the whole history of these, and they get rows only when something happens.
_SMALL_TABLES = {
    *("alerts", "causes", "actions", "authors", "applied"),
    *("engines", "listings", "limits", "simulated", "models", "site_engines"),
}


def covers(day: date, since: datetime | None, until: datetime | None) -> bool:
    return (since.date() if since else date.min) <= day <= (until.date() if until else date.max)


def remembered(query: Callable[["Results"], T]) -> Callable[["Results"], T]:
    """Answer a question once for each Results, from files that stay in place meanwhile."""

    @wraps(query)
    def answer(results: "Results") -> T:
        if query not in results.answers:
            with results.reading():
                results.answers[query] = query(results)
        return results.answers[query]

    return answer


def from_snapshot(query: Callable[["Results"], T]) -> Callable[["Results"], T]:
    """Answer once for the whole fleet. For a question about the summaries, which may be a little old."""
    of_fleet = FROM_SNAPSHOT[query.__name__] = remembered(query)
    return wraps(query)(lambda results: of_fleet(results.fleet.snapshot))


def _narrowed(of_fleet: Question) -> Question:
    @wraps(of_fleet)
    def answer(results: "Results") -> pl.DataFrame:
        rows = of_fleet(results.fleet)
        return rows if results.fleet is results else rows.filter(results.chosen)

    return answer


def fleet_wide(query: Question) -> Question:
    """Answer once for the whole fleet, and give a site or an engine its own rows of that answer."""
    return _narrowed(remembered(query))


def summarised(query: Question) -> Question:
    """As `fleet_wide`, but `from_snapshot`."""
    return _narrowed(from_snapshot(query))


class Results:
    """The rows from `since` up to `until`, both cut to whole minutes, of one site, one engine or all.

    `time_zone` is that of times with no zone of their own, and of the days and months of trends.
    Answers are remembered, so make a new Results to see newer rows.
    """

    def __init__(
        self,
        folder: Path | str,
        *,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        site: str | None = None,
        engine: str | None = None,
        time_zone: str = "UTC",
    ) -> None:
        self.folder, self.zone = Path(folder).resolve(), to_zone(time_zone)
        self.since = None if since is None else floor(to_time(since, self.zone), MINUTE)
        self.until = None if until is None else floor(to_time(until, self.zone), MINUTE)
        self.site, self.engine = site, engine
        self.answers: dict[Callable[..., Any], Any] = {}
        if not self.folder.is_dir():
            raise InputError(f"{folder} is not a folder: name the --out folder of `run`, `analyze` or `demo`")
        if self.since and self.until and self.since >= self.until:
            raise InputError("the period is empty: `since` must be at least a minute before `until`")
        narrowed = site is not None or engine is not None
        self.fleet: Results = self.replace(site=None, engine=None) if narrowed else self
        self.snapshot = self  # the dashboard of a large fleet sets an earlier one

    @cached_property
    def everything(self) -> "Results":
        """The same folder, for all time and all engines."""
        if self.fleet is not self:
            return self.fleet.everything
        return self.replace(since=None, until=None) if self.since or self.until else self

    @cached_property
    def from_start(self) -> "Results":
        """All engines, from the beginning to the period's end."""
        if self.fleet is not self:
            return self.fleet.from_start
        if self.until is None:
            return self.everything
        return self.replace(since=None) if self.since else self

    def replace(self, **changed: Any) -> "Results":
        choice = {"since": self.since, "until": self.until, "site": self.site, "engine": self.engine}
        return Results(self.folder, **choice | {"time_zone": self.zone.key} | changed)

    def only(self, engine: str | None) -> "Results":
        one = self.replace(site=None, engine=engine)
        one.fleet = self.fleet
        return one

    def scan(self, table: str) -> pl.LazyFrame:
        """A table's chosen rows, as a lazy frame over the files that are there now."""
        return self.history(table, self.since)

    def history(self, table: str, since: datetime | None = None) -> pl.LazyFrame:
        """Like `scan`, but from the beginning or from `since`."""
        time = time_of(table)
        if table in _SMALL_TABLES:
            with self.reading():
                rows = held_rows(table, self.files(table, None, None))
        elif table in TRENDS and self.engine is not None:
            with self.reading():
                rows = engine_rows(self.folder, table, self.files(table, since, self.until), self.engine)
        else:
            rows = scan_files(table, files_of(self.files(table, since, self.until)))
        if since:
            rows = rows.filter(time >= since)
        if self.until:
            rows = rows.filter(time < self.until)
        return rows.filter(self.chosen) if "engine" in columns_of(table) else rows

    def files(
        self, table: str, since: datetime | None, until: datetime | None
    ) -> dict[date, tuple[Path, ...]]:
        return table_files(self.folder, table, lambda day: covers(day, since, until))

    @property
    def chosen(self) -> pl.Expr:
        """True for the rows of the chosen engines."""
        chosen = pl.lit(True) if self.engine is None else pl.col("engine") == self.engine
        if self.site is not None:
            here = settings(self.fleet).filter(pl.col("site") == self.site)
            chosen &= pl.col("engine").is_in(here["engine"].to_list())
        return chosen

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Hold compaction off, so that no file goes between a scan and its collection."""
        with reading(self.folder):
            try:
                yield
            except (pl.exceptions.PolarsError, OSError) as error:
                _name_unreadable_file(self.folder)
                if not has_archive(self.folder):
                    raise
                reason = " ".join(str(error).split())
                raise InputError(f"the archive can't be read: check its store and keys ({reason})") from None


def _name_unreadable_file(folder: Path) -> None:
    for table, kind in TABLES.items():
        for file in (folder / table).glob("*/*.parquet"):
            try:
                schema = pq.read_schema(file)
            except (ValueError, OSError):
                raise InputError(f"{file} is damaged: restore it, or move it out of the folder") from None
            if not schema.equals(schema_of(kind)):
                raise InputError(
                    f"{file} is not in results format {FORMAT_VERSION}: "
                    "read it with the Crankwatch that wrote it, or move it out of the folder"
                )


def newest(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Each engine's latest row. One that a wrong clock dated far ahead does not outrank all that follow."""
    credible = pl.when(pl.col("time") < latest_credible()).then("time")
    return rows.sort(credible, maintain_order=True).group_by("engine").last()


@fleet_wide
def listings(results: Results) -> pl.DataFrame:
    """What the fleet file last said of each engine."""
    return newest(results.everything.scan("listings")).collect()


def crank_only(results: Results) -> list[str]:
    """The engines that are declared to have no vibration."""
    return sorted(listings(results).filter(~pl.col("has_vibration"))["engine"])


@fleet_wide
def listed(results: Results) -> pl.DataFrame:
    """The `listings` of the engines that the fleet file has now. At head office, each site has one."""
    sending = results.everything.scan("site_engines").select(pl.col("site").unique()).collect()["site"]
    file = pl.when(pl.col("site").is_in(sending.implode())).then("site")
    return listings(results).filter(pl.col("time") == pl.max("time").over(file))


@remembered
def forgotten(results: Results) -> list[str]:
    """The engines that a user had forgotten by the end of the period, and that have not been heard since."""
    actions = results.fleet.history("actions").filter(action="forget").group_by("engine").agg(pl.max("time"))
    heard = results.everything.scan("engines").group_by("engine").agg(heard=pl.max("time"))
    gone = actions.join(heard, on="engine", how="left").filter(
        (pl.col("heard") < pl.col("time")).fill_null(True)
    )
    return gone.collect()["engine"].to_list()


@fleet_wide
def settings(results: Results) -> pl.DataFrame:
    """Each engine's type and site today, and when it was first heard: never, for one that is only listed."""
    rows = results.everything.scan("engines").filter(~pl.col("engine").is_in(forgotten(results)))
    heard = newest(rows.with_columns(first_heard=pl.min("time").over("engine"))).drop("time").collect()
    unheard = listed(results).select("engine", "type", "site").join(heard, on="engine", how="anti")
    return pl.concat([heard, unheard], how="diagonal")
