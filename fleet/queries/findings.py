"""What users have found an engine's condition to be."""

from datetime import datetime

import polars as pl

from ...schemas.model import is_fault
from ..results import Results
from .alerts import SENSOR_KINDS, alert_history
from .history import user_actions


def findings(results: Results) -> pl.DataFrame:
    """Those that have not been withdrawn."""
    return user_actions(results).filter(~pl.col("withdrawn"), action="finding")


def contradictions(results: Results, engine: str, label: str, start: datetime, end: datetime) -> list[str]:
    """The earlier findings, and for a healthy engine the alerts, that a finding would overrule."""

    def span(first: datetime, last: datetime | None) -> str:
        times = (
            f"{time.astimezone(results.zone):%Y-%m-%d %H:%M %Z}" if time else "now" for time in (first, last)
        )
        return "from {} to {}".format(*times)

    own = Results(results.folder, engine=engine)
    others = findings(own).filter(
        pl.col("label").str.to_lowercase() != label.strip().lower(),
        pl.col("start") < end,
        pl.col("end") > start,
    )
    alerts = alert_history(own).filter(
        not is_fault(label.strip()),
        ~pl.col("kind").is_in(SENSOR_KINDS),
        pl.col("since") < end,
        (pl.col("cleared") > start).fill_null(True),
    )
    return [
        *(f"the finding {row['label']!r} {span(row['start'], row['end'])}" for row in others.to_dicts()),
        *(f"the {row['kind']} alert {span(row['since'], row['cleared'])}" for row in alerts.to_dicts()),
    ]
