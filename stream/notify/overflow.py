"""Chooses the events to drop when too many wait for one destination. No open alert is among them."""

import logging
from collections.abc import Collection, Iterator

from ...common.batches import grouped
from .outbox import Notification

MAX_WAITING = 2000  # for one destination, unless more alerts than this are open

log = logging.getLogger(__name__)


def events_to_drop(waiting: Collection[Notification], destination: str) -> set[str]:
    """The ids of those that are over the limit and out of date. `waiting` is in the order of the events."""
    dropped: set[str] = set()
    if len(waiting) <= MAX_WAITING:
        return dropped
    for ids in _out_of_date(waiting):
        dropped.update(ids)
        if len(waiting) - len(dropped) <= MAX_WAITING:
            break
    if dropped:
        log.error("Too many alerts wait for %s: dropping %d outdated events", destination, len(dropped))
    return dropped


def _out_of_date(waiting: Collection[Notification]) -> Iterator[list[str]]:
    """The least important first. The events of an alert that came and went go together."""
    events = {one.id: one.alert() for one in waiting}
    subjects = {one.id: (one.site, *map(events[one.id].get, ("engine", "kind", "cause"))) for one in waiting}
    newest = {(event["id"], event["event"]): name for name, event in events.items()}
    yield from ([name] for name, event in events.items() if newest[event["id"], event["event"]] != name)

    # A destination may not get the event `cleared`. An alert is also over once its cause is raised anew.
    last_raised = {subjects[name]: name for name, event in events.items() if event["event"] == "raised"}
    over = [
        names
        for alert, names in grouped(events, lambda name: events[name]["id"]).items()
        if (raised := newest.get((alert, "raised")))
        and ((alert, "cleared") in newest or last_raised[subjects[raised]] != raised)
    ]
    yield from sorted(over, key=lambda names: any(events[name]["severity"] == "critical" for name in names))
