"""The result tables."""

from . import alerts, crank, history, listings, notifications, records, signal, sites, summaries
from .row import Row, schema_of, to_arrow

TABLES: dict[str, type[Row]] = {kind.table: kind for kind in Row.__subclasses__()}

__all__ = [
    "TABLES",
    "Row",
    "alerts",
    "crank",
    "history",
    "listings",
    "notifications",
    "records",
    "schema_of",
    "signal",
    "sites",
    "summaries",
    "to_arrow",
]
