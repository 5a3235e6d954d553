"""Head office has a site's running hours, whatever an engine's state says."""

import numpy as np
import pytest

from crankwatch import fleet
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.signals import SECOND, Crank, Frame
from crankwatch.storage.listings import write_listings
from crankwatch.storage.parquet import append
from tests.support.harness import table, until
from tests.support.sites import differences, head_office, site

T0 = 1_750_000_000 * SECOND
CYCLE_US = 80_000
FLEET = """
[types.six]
firing_order = [1, 5, 3, 6, 2, 4]
wheel = {teeth = 60, missing = [58, 59]}
tdc_deg = 0
[engines.declared]
type = "six"
alerts = {has_vibration = false}
[engines.undeclared]
type = "six"
[engines.vibration]
type = "six"
"""
STAGES = [("healthy", 40), ("dead", 30), ("stop", 90), ("dead", 20), ("nothing", 120), ("dead", 20)]


def crank(engine, t_us, stage, rng):
    if stage == "stop":
        return Crank(engine, t_us, 0)
    after = (np.arange(720) - 120 * np.arange(6)[:, None]) % 720 / 25
    pushes = rng.normal(1, 0.03, 6) * [1, 1, stage != "dead", 1, 1, 1]
    torque = pushes @ (after * np.exp(-after))
    ripple = np.cumsum(torque - torque.mean())
    times_s = np.cumsum(1 / (1500 + ripple - ripple.mean()))
    times_s *= CYCLE_US / SECOND / times_s[-1]
    teeth_s = times_s[::6][np.arange(120) % 60 < 58]
    return Crank(engine, t_us, 1500, 0.75, teeth_s=teeth_s, cam_s=times_s[690:691])


def rows_of_a_run(settings):
    pipeline, rows, rng = Pipeline(settings), [], np.random.default_rng(1)
    stages = [stage for stage, seconds in STAGES for _ in range(seconds * SECOND // CYCLE_US)]
    for step, stage in enumerate(stages):
        t_us = T0 + step * CYCLE_US
        for engine in settings.engines if stage != "nothing" else ():
            pipeline.push(crank(engine, t_us, stage, rng), t_us)
        if stage in ("healthy", "dead"):
            pipeline.push(Frame("vibration", "x", t_us, 10_000, rng.standard_normal(800, np.float32)), t_us)
        if step % 25 == 24:
            rows += pipeline.tick(t_us, 2)
    return rows + pipeline.finish()


def seconds_run(folder):
    hours = fleet.running_hours(fleet.Results(folder))
    return dict(zip(hours["engine"], 3600 * hours["running_hours"], strict=True))


def test_a_stop_or_a_silence_under_an_open_alert_counts_as_at_the_site(mosquitto, tmp_path):
    north, office = tmp_path / "north", tmp_path / "office"
    (tmp_path / "fleet.toml").write_text(FLEET)
    settings = load_fleet(tmp_path / "fleet.toml")
    append(north, rows_of_a_run(settings))
    write_listings(north, settings, settings.engines)
    faults = table(north, "alerts").filter(kind="fault")
    assert set(faults["engine"]) == set(settings.engines) and "cleared" not in faults["event"]
    with site(mosquitto.url, north, summaries_s=1), head_office(mosquitto.url, office):
        until(lambda: not differences(office, north), 60)
    # A pause in vibration counts as running, unless the engine was seen to stop.
    assert seconds_run(north) == pytest.approx({"declared": 110, "undeclared": 110, "vibration": 230}, abs=3)
    assert seconds_run(office) == pytest.approx(seconds_run(north), abs=0.001)
