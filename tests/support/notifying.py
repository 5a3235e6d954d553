"""A notifier outside a worker, and alerts to give it."""

import time

import msgspec

from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.config.toml_reader import convert, parse_toml
from crankwatch.schemas.tables.alerts import AlertRow
from crankwatch.stream.notify.notifier import Notifier
from crankwatch.stream.notify.outbox import Outbox
from tests.support.harness import scratch

T_US = 1_772_352_000_000_000


def alert(event="raised", engine="Süd/1", **changes):
    row = AlertRow(engine, T_US, f"id-{engine}", "drift", "change", event, "warning", "Level <b>+6 dB", 0)
    return msgspec.structs.replace(row, **changes)


class Notifying:
    def __init__(self, fleet_toml, outbox=None, publish=None, relay_folder=None, is_first=True):
        self.outbox, self.published, self.reports = outbox or Outbox(), [], []
        fleet = convert(parse_toml(fleet_toml), Fleet)
        self.notifier = Notifier(
            self.outbox, fleet, publish or self._publish, relay_folder or scratch(), is_first=is_first
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.notifier.close()

    def _publish(self, topic, payload):
        self.published.append((topic, payload))
        return True

    def send(self, *rows, until=None):
        """Commit as a worker does, until the outbox is empty or the condition holds."""
        self.notifier.add(rows)
        deadline = time.monotonic() + 60
        while True:
            self.notifier.deliver()
            is_done = until() if until else not any(self.outbox.waiting.values())
            self.reports += self.notifier.reports()
            if is_done:
                return
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.005)
