"""What users do. Each action is a row of `actions`, which pages show at once and the worker then applies."""

import re
import uuid
from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from ..common.error_text import suggestion
from ..common.errors import InputError
from ..schemas.model import UNKNOWN, label_parts
from ..schemas.tables.alerts import ActionRow
from ..schemas.tables.history import AuthorRow
from ..schemas.times import to_microseconds
from ..storage.tables import append
from .queries.alerts import open_alerts
from .queries.buckets import bucketed
from .queries.engines import engines as known_engines
from .queries.engines import require_engine
from .queries.findings import contradictions, findings
from .queries.latest import channels
from .results import Results, listed, settings
from .times import DAY, now, to_time

LONGEST_NOTE = 2000
LONGEST_NAME = 100  # of a condition or a person


class Remark(NamedTuple):
    """What any action may carry."""

    note: str | None = None
    by: str | None = None


NO_REMARK = Remark()


def _record(
    results: Results, engines: list[str], action: Any, remark: Remark, **fields: Any
) -> list[ActionRow]:
    note, by = (text.strip() or None if text else None for text in remark)
    if len(note or "") > LONGEST_NOTE:
        raise InputError(f"the note is too long: keep it to {LONGEST_NOTE} characters")
    if len(by or "") > LONGEST_NAME:
        raise InputError(f"the name is too long: keep it to {LONGEST_NAME} characters")
    fields |= {name: to_microseconds(fields[name]) for name in fields.keys() & {"start", "end"}}
    rows = [
        ActionRow(name, to_microseconds(now()), uuid.uuid4().hex, action, note=note, **fields)
        for name in engines
    ]
    append(results.folder, [*(AuthorRow(row.id, row.time, by) for row in rows), *rows])
    return rows


def _on_alert(
    results: Results, alert: str, action: str, remark: Remark, seen: datetime | str | None, **fields: Any
) -> ActionRow:
    found = open_alerts(results).filter(id=alert).to_dicts()
    if not found:
        raise InputError(f"no open alert has the id {alert!r}: `crankwatch alerts` lists those that are open")
    row = found[0]
    changed = row["escalated"] or row["raised"]
    if seen is not None and to_time(seen) != changed:
        raise InputError(
            f"nothing was saved, as the alert got worse. It is {row['severity']}: {row['message']}"
        )
    fields |= {"alert": alert, "severity": row["severity"], "start": changed}
    return _record(results, [row["engine"]], action, remark, **fields)[0]


def acknowledge(
    results: Results, alert: str, remark: Remark = NO_REMARK, seen: datetime | str | None = None
) -> ActionRow:
    """`seen` is when the alert that the user looked at was raised or escalated. A later change is refused."""
    return _on_alert(results, alert, "acknowledge", remark, seen)


def shelve(
    results: Results,
    alert: str,
    until: datetime | str,
    remark: Remark = NO_REMARK,
    seen: datetime | str | None = None,
) -> ActionRow:
    """Set an alert aside until a time."""
    end = to_time(until, results.zone)
    if end <= now():
        raise InputError(
            f"{end.astimezone(results.zone):%Y-%m-%d %H:%M %Z} has passed: shelve until a later time"
        )
    return _on_alert(results, alert, "shelve", remark, seen, end=end)


def unshelve(results: Results, alert: str, remark: Remark = NO_REMARK) -> ActionRow:
    return _on_alert(results, alert, "shelve", remark, None, end=now())


def record_finding(
    results: Results,
    engine: str,
    label: str,
    start: datetime | str,
    end: datetime | str,
    remark: Remark = NO_REMARK,
    overrule: bool = True,
) -> ActionRow:
    """Say what condition an engine was in from `start` to `end`, for `train` to learn from.

    Without `overrule`, a finding that has `contradictions` is refused.
    """
    require_engine(results, engine)
    parts = label_parts(label.casefold())
    if not parts or UNKNOWN in parts or len(label.strip()) > LONGEST_NAME:
        raise InputError(
            f"name the condition, such as healthy or misfire, in up to {LONGEST_NAME} characters"
        )
    start, end = to_time(start, results.zone), to_time(end, results.zone)
    if start >= end:
        raise InputError("a finding must start before it ends")
    if not overrule and (others := contradictions(results, engine, label, start, end)):
        raise InputError(f"this would overrule {' and '.join(others[:3])}: change its times, or confirm that")
    return _record(results, [engine], "finding", remark, label=label.strip(), start=start, end=end)[0]


def withdraw_finding(results: Results, finding: str, remark: Remark = NO_REMARK) -> ActionRow:
    """Take a finding back, so that `train` no longer learns from it."""
    found = findings(results).filter(id=finding).to_dicts()
    if not found:
        raise InputError(f"no finding has the id {finding!r}, or it is withdrawn: the history lists them")
    row = found[0]
    fields = {"alert": finding, "label": row["label"], "start": row["start"], "end": row["end"]}
    return _record(results, [row["engine"]], "withdraw", remark, **fields)[0]


def reset_baseline(
    results: Results,
    engine: str | None = None,
    remark: Remark = NO_REMARK,
    *,
    type: str | None = None,
    channel: str | None = None,
) -> list[ActionRow]:
    """Have an engine, or all of a type, learn the baseline of every channel or of one anew."""
    if (engine is None) == (type is None):
        raise InputError("name either an engine or a type to reset")
    heard = settings(results).drop_nulls("first_heard")
    if engine is not None:
        require_engine(results, engine)
    elif type not in (types := heard["type"].drop_nulls().unique().sort()):
        raise InputError(f"the results have no engine of the type {type!r}: {suggestion(type or '', types)}")
    names = [engine] if engine is not None else heard.filter(type=type)["engine"].sort().to_list()
    if channel is not None:
        # One engine's own rows are much quicker to read than the sums of a large fleet.
        known = channels(results) if engine is None else bucketed(results.only(engine), DAY)
        known = known.filter(pl.col("engine").is_in(names)).unique(["engine", "channel"])
        names = known.filter(channel=channel)["engine"].sort().to_list()
        if not names:
            raise InputError(
                f"there is no channel {channel!r}: {suggestion(channel, known['channel'].unique())}"
            )
    return _record(results, names, "reset", remark, label=channel)


def forget_engines(results: Results, names: list[str], remark: Remark = NO_REMARK) -> list[ActionRow]:
    """Drop baselines and alerts of engines that the fleet file does not list. `*` stands for any text."""
    in_file = set(listed(results)["engine"])
    known, chosen = known_engines(results)["engine"].sort(), set[str]()
    for name in names:
        pattern = re.compile(".*".join(map(re.escape, name.split("*"))), re.DOTALL)
        if not (matches := {name} if name in known else set(filter(pattern.fullmatch, known))):
            raise InputError(f"the results have no engine named {name!r}: {suggestion(name, known)}")
        if matches <= in_file:
            raise InputError(
                f"{name!r} is in its worker's fleet file: remove it there, and start the worker again"
            )
        chosen |= matches - in_file
    return _record(results, sorted(chosen), "forget", remark)
