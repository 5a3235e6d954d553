"""What users do. Each action is a row of `actions`, which pages show at once and the worker then applies."""

import uuid
from datetime import datetime
from typing import Any

from ..common.errors import InputError
from ..schemas.model import UNKNOWN, label_parts
from ..schemas.tables.alerts import ActionRow
from ..storage.parquet import append
from .queries.alerts import open_alerts
from .queries.engines import require_engine
from .results import Results
from .times import now, to_time, to_us

LONGEST_NOTE = 2000
LONGEST_LABEL = 100


def _record(results: Results, engine: str, action: Any, note: str | None, **fields: Any) -> ActionRow:
    if note and len(note) > LONGEST_NOTE:
        raise InputError(f"the note is too long: keep it to {LONGEST_NOTE} characters")
    row = ActionRow(engine, to_us(now()), uuid.uuid4().hex, action, note=note or None, **fields)
    append(results.folder, [row])
    return row


def _on_alert(results: Results, alert: str, action: str, note: str | None, **fields: Any) -> ActionRow:
    found = open_alerts(results).filter(id=alert).to_dicts()
    if not found:
        raise InputError(f"no open alert has the id {alert!r}: `crankwatch alerts` lists those that are open")
    seen = found[0]
    fields |= {"severity": seen["severity"], "start": to_us(seen["escalated"] or seen["raised"])}
    return _record(results, seen["engine"], action, note, alert=alert, **fields)


def acknowledge(results: Results, alert: str, note: str | None = None) -> ActionRow:
    return _on_alert(results, alert, "acknowledge", note)


def shelve(results: Results, alert: str, until: datetime | str, note: str | None = None) -> ActionRow:
    """Set an alert aside until a time."""
    if to_time(until) <= now():
        raise InputError(f"{to_time(until):%Y-%m-%d %H:%M} UTC has passed: shelve until a time to come")
    return _on_alert(results, alert, "shelve", note, end=to_us(to_time(until)))


def unshelve(results: Results, alert: str, note: str | None = None) -> ActionRow:
    return _on_alert(results, alert, "shelve", note, end=to_us(now()))


def record_finding(
    results: Results,
    engine: str,
    label: str,
    start: datetime | str,
    end: datetime | str,
    note: str | None = None,
) -> ActionRow:
    """Say what condition an engine was in from `start` to `end`, for `train` to learn from."""
    require_engine(results, engine)
    parts = label_parts(label.casefold())
    if not parts or UNKNOWN in parts or len(label.strip()) > LONGEST_LABEL:
        raise InputError(
            f"name the condition, such as healthy or misfire, in up to {LONGEST_LABEL} characters"
        )
    start_us, end_us = to_us(to_time(start)), to_us(to_time(end))
    if start_us >= end_us:
        raise InputError("a finding must start before it ends")
    return _record(results, engine, "finding", note, label=label.strip(), start=start_us, end=end_us)


def reset_baseline(results: Results, engine: str, note: str | None = None) -> ActionRow:
    """Have an engine learn its baseline anew, as after maintenance."""
    require_engine(results, engine)
    return _record(results, engine, "reset", note)
