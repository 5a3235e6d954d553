"""Sends what users have done at head office to the sites of those engines."""

from collections.abc import Collection
from pathlib import Path

from ...common.batches import grouped
from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow
from ...schemas.tables.history import AuthorRow
from .exchange import Exchange
from .lanes import ACTIONS
from .names import Names
from .stored import all_rows


def post_new_actions(exchange: Exchange, names: Names) -> bool:
    """Whether there were any."""
    files = exchange.outgoing.files(ACTIONS.tables)
    _post(exchange, names, exchange.take(files))
    return bool(files)


def post_all_actions(exchange: Exchange, names: Names, results: Path, sites: Collection[str]) -> None:
    """For sites that may have lost theirs."""
    if sites:
        _post(exchange, names, [row for table in ACTIONS.tables for row in all_rows(results, table)], sites)


def _post(exchange: Exchange, names: Names, rows: list[Row], only: Collection[str] | None = None) -> None:
    authors = {row.action: row for row in rows if type(row) is AuthorRow}
    actions = [row for row in rows if type(row) is ActionRow]
    for site, own in grouped(actions, lambda action: names.site_of(action.engine)).items():
        if site and (only is None or site in only):
            for action in own:
                names.to_site(action)
            signed = [authors[action.id] for action in own if action.id in authors]
            exchange.post(site, ACTIONS, [*signed, *own])
