"""Backlogs, clock steps, reboots, jitter and repeats change no alert about the engine."""

from functools import cache

import numpy as np
import pytest

from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.signals import SECOND, Context
from tests.support.streams import T0, cranks, frames, live, merged
from tests.support.unruly import deliver

BASELINE_S, FAULT_S, SECONDS = 72, 108, 192


@cache
def orderly(gain):
    vibration, rng = frames(SECONDS), np.random.default_rng(0)
    for frame in vibration:
        level = gain if frame.t_us >= T0 + FAULT_S * SECOND else 1
        frame.samples = rng.normal(0, level, len(frame.samples)).astype("f4")
    return merged(vibration, cranks(SECONDS - 0.1, 600))


def play(arrived):
    pipeline, rows, ticked_us = Pipeline(Fleet()), [], arrived[0][1]
    for message, arrival_us in arrived:
        if arrival_us - ticked_us > SECOND:
            rows += pipeline.tick(arrival_us, (arrival_us - ticked_us) / SECOND, idle_s=4)
            ticked_us = arrival_us
        pipeline.push(message, arrival_us)
    return rows + pipeline.finish()


def open_alerts(rows):
    """Those of kind `sensor` about the clock are left out, as an orderly gateway has no cause for them."""
    last = {row.id: row for row in sorted((r for r in rows if r.table == "alerts"), key=lambda row: row.time)}
    is_open = [row for row in last.values() if row.event != "cleared" and not row.cause.startswith("clock")]
    return {(row.kind, row.cause, row.severity) for row in is_open}


@cache
def expected(gain):
    return open_alerts(play(live(orderly(gain))))


@pytest.mark.parametrize("seed", range(12))
def test_the_same_alerts_are_open_as_after_an_orderly_run(seed):
    gain = 4 if seed % 3 else 1
    delivered = deliver(orderly(gain), seed, calm_s=BASELINE_S)
    rows = play(delivered.messages)
    assert bool(expected(gain)) == (gain > 1)
    assert open_alerts(rows) == expected(gain), delivered.troubles
    latest = max((row for row in rows if row.table == "status"), key=lambda row: row.time)
    assert (latest.state == "alerting") == (gain > 1), delivered.troubles


def test_context_is_stored_with_its_true_date_or_not_at_all():
    times_s = [0, 10, 86_400, 20, 3 - T0 // SECOND, 13 - T0 // SECOND]
    sent = [(Context("e", T0 + s * SECOND, load=0.5), T0 + 10 * n * SECOND) for n, s in enumerate(times_s)]
    assert [(row.time - T0) / SECOND for row in play(sent) if row.table == "context"] == [0, 10, 20, 40, 50]
