"""Names each site's engines at head office, so that no site can write the rows of another."""

import logging
from functools import cache
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

from ...common.errors import InputError
from ...schemas.config.fleet_file import Fleet
from ...schemas.limits import MAX_ENGINES
from ...schemas.names import check_name
from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow, AlertRow
from ...schemas.tables.history import AppliedRow
from ...schemas.tables.listings import ListingRow
from ...schemas.tables.notifications import DestinationRow
from ...schemas.tables.signal import EngineRow, RejectRow
from ...schemas.tables.sites import SiteEngineRow
from .stored import all_rows

log = logging.getLogger(__name__)

_zones = cache(available_timezones)


class Names:
    """An engine's name is that of the site that the fleet file gives it, or else of the first to send it.

    Any other site's engine of that name is called SITE/NAME here. So no row is lost, and none is another's.
    """

    def __init__(self, fleet: Fleet, results: Path) -> None:
        self._listed = {name: engine.site for name, engine in fleet.engines.items() if engine.site}
        self._owners: dict[str, SiteEngineRow] = {}  # by the name here
        self._here: dict[str, dict[str, str]] = {}  # by site, and the name there
        self._new: list[Row] = []
        for row in sorted(all_rows(results, SiteEngineRow.table), key=lambda row: row.time):
            self._add(row)
        if moved := [one for one in self._owners.values() if not self._may_have(one.site, one.engine)]:
            self._release(moved, _engines_in_use(results))

    def site_of(self, engine: str) -> str | None:
        return self._owners[engine].site if engine in self._owners else None

    def engines_of(self, site: str) -> set[str]:
        return set(self._here.get(site, {}).values())

    def take_new(self) -> list[Row]:
        new, self._new = self._new, []
        return new

    def to_office(self, site: str, rows: list[Any], now_us: int) -> None:
        """Change a site's rows into head office's."""
        here = self._here.setdefault(site, {})
        unknown = {row.engine for row in rows if hasattr(row, "engine")} - here.keys()
        if len(here) + len(unknown) > MAX_ENGINES:
            raise InputError(f"a site may have at most {MAX_ENGINES:,} engines")
        for name in unknown:
            check_name(name)
        for name in sorted(unknown):
            self._claim(site, name, now_us)
        for row in rows:
            if type(row) is RejectRow:
                row.topic = f"{site}: {row.topic}"
            elif type(row) is DestinationRow:
                row.destination = f"{site}: {row.destination}"
            elif hasattr(row, "engine"):
                if (engine := here[row.engine]) != row.engine and (column := _alert_column(row)):
                    setattr(row, column, f"{site}/{getattr(row, column)}")  # like engines raise like ids
                row.engine = engine
            if isinstance(row, EngineRow | ListingRow):
                row.site = site
            if type(row) is ListingRow:
                row.topics, row.time_zone = [], row.time_zone if row.time_zone in _zones() else None

    def to_site(self, action: ActionRow) -> None:
        owner = self._owners[action.engine]
        if owner.name != action.engine and action.alert and _alert_column(action):
            action.alert = action.alert.removeprefix(f"{owner.site}/")
        action.engine = owner.name

    def _may_have(self, site: str, engine: str) -> bool:
        return self._listed.get(engine, site) == site

    def _release(self, moved: list[SiteEngineRow], in_use: set[str]) -> None:
        """Not while a site has the engine, as its alerts would stay open under the old name for good."""
        for owner in moved:
            if owner.engine in in_use:
                raise InputError(
                    f"the fleet file gives {owner.engine!r} to the site {self._listed[owner.engine]!r}, but"
                    f" here it is an engine of {owner.site!r}: set its `site` to that. If it has moved,"
                    " `crankwatch forget` it then, and change its `site` once that is no longer pending"
                )
            self._remove(owner)

    def _claim(self, site: str, name: str, now_us: int) -> None:
        engine = name
        while engine in self._owners or not self._may_have(site, engine):
            engine = f"{site}/{engine}"
        if engine != name:
            log.warning(
                "%r of the site %r is called %r here, as another site has that name", name, site, engine
            )
        self._add(row := SiteEngineRow(engine, now_us, site, name))
        self._new.append(row)

    def _add(self, row: SiteEngineRow) -> None:
        if former := self._owners.get(row.engine):
            self._remove(former)
        self._owners[row.engine] = row
        self._here.setdefault(row.site, {})[row.name] = row.engine

    def _remove(self, owner: SiteEngineRow) -> None:
        del self._owners[owner.engine]
        if self._here[owner.site].get(owner.name) == owner.engine:
            del self._here[owner.site][owner.name]


def _engines_in_use(results: Path) -> set[str]:
    """Those that were heard, and that their site has not forgotten since."""
    applied = {row.action for row in all_rows(results, AppliedRow.table)}
    actions = sorted(all_rows(results, ActionRow.table), key=lambda row: row.time)
    forgotten = {row.engine: row.time for row in actions if row.action == "forget" and row.id in applied}
    heard = all_rows(results, EngineRow.table)
    return {row.engine for row in heard if row.time >= forgotten.get(row.engine, row.time)}


def _alert_column(row: Row) -> str | None:
    """The column that holds an alert's id in this row."""
    if type(row) is AlertRow:
        return "id"
    return "alert" if getattr(row, "alert", None) and getattr(row, "action", None) != "withdraw" else None
