"""Keeps a large fleet's pages quick, by working out what the summaries say ahead and in another process.

Alerts, states, actions and links are always read anew.
"""

import os
import threading
import time
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from inspect import unwrap
from pathlib import Path
from typing import Any, NamedTuple

from ...common.parallel import Parallel
from ..queries.period import data_span, last
from ..results import FROM_SNAPSHOT, Results, settings

LARGE_FLEET = 1000  # engines
FRESH_S, _UNVISITED_S = 60, 600  # the age at which a snapshot is renewed
_BUSY_SHARE = 0.2  # of the time, that renewing may take
_MOST_PERIODS = 6
_NICENESS = 10


class _Period(NamedTuple):
    folder: Path
    since: datetime | None
    until: datetime | None
    length: str | None


@dataclass
class _Snapshot:
    results: Results
    made_at: float
    cpu_s: float  # that it took
    is_visited: bool = False


_kept: dict[_Period, _Snapshot] = {}  # the one that was visited last stands last
_helper, _first_visit = Parallel(), threading.Lock()


def narrowed(results: Results, length: str | None) -> Results:
    """The `last` length of the results, or with None all that they hold."""
    period = _Period(results.folder, results.since, results.until, length)
    if (snapshot := _kept.get(period)) is None:
        if settings(results.fleet).height <= LARGE_FLEET:
            return _last(results, length)
        with _first_visit:  # a second one waits for the same snapshot
            snapshot = _kept[period] = _kept.get(period) or _take(period)
        _start_renewing()
    _kept[period], snapshot.is_visited, earlier = _kept.pop(period, snapshot), True, snapshot.results
    for old in list(_kept)[:-_MOST_PERIODS]:
        _kept.pop(old, None)
    results = results.replace(since=earlier.since)
    results.fleet.snapshot = earlier
    return results


def forget() -> None:
    _kept.clear()
    _helper.stop()
    _helper.close()


def _last(results: Results, length: str | None) -> Results:
    return results if length is None else last(results, length)


def _take(period: _Period) -> _Snapshot:
    began = time.monotonic()
    since, answers, cpu_s = _helper.call(_work_out, period)
    results = Results(period.folder, since=since, until=period.until)
    results.answers = {unwrap(FROM_SNAPSHOT[name]): answer for name, answer in answers.items()}
    return _Snapshot(results, began, cpu_s)


def _work_out(period: _Period) -> tuple[datetime | None, dict[str, Any], float]:
    """A page with no start shows the history, which needs no summary."""
    _let_pages_go_first()
    began = time.process_time()
    results = _last(Results(period.folder, since=period.since, until=period.until), period.length)
    names = FROM_SNAPSHOT if results.since else [data_span.__name__]
    return results.since, {name: FROM_SNAPSHOT[name](results) for name in names}, time.process_time() - began


@cache
def _let_pages_go_first() -> None:
    """Call it before polars starts its threads, as on Linux it holds only for those that start later."""
    if hasattr(os, "nice"):  # Windows has none
        os.nice(_NICENESS)


@cache
def _start_renewing() -> None:
    threading.Thread(target=_keep_renewing, name="snapshots", daemon=True).start()


def _keep_renewing() -> None:
    while True:
        time.sleep(1)
        for period, snapshot in sorted(_kept.copy().items(), key=lambda item: item[1].made_at):
            age_s = time.monotonic() - snapshot.made_at
            if age_s < (FRESH_S if snapshot.is_visited else _UNVISITED_S) or period not in _kept:
                continue
            try:
                _kept[period] = _take(period)
            except Exception:  # the next visit asks again, and shows the error
                _kept.pop(period, None)
            time.sleep(snapshot.cpu_s * (1 / _BUSY_SHARE - 1))
