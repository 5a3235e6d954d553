"""From simulated signal, through the pipeline, to rows of `causes`."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL, V16
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.crank.misfire_alerts import Misfires
from crankwatch.schemas.config.engine import EngineType
from crankwatch.schemas.packing import pack
from crankwatch.schemas.signals import SECOND, Context, Frame
from crankwatch.schemas.tables.alerts import ActionRow
from crankwatch.schemas.tables.crank import CycleRow, EventRow
from crankwatch.storage.engine_states import pack_engine, unpack_engine
from tests.support.causes import Watched

DUTY = {"rpm": 1500, "load": 0.75}


@cache
def learned(speed):
    return Watched(SimulatedEngine("e", seed=21, speed=speed)).bursts(14, **DUTY)


def after(speed="cam", bursts=7, **condition):
    return learned(speed).fork().bursts(bursts, condition=Condition(**condition), **DUTY)


@pytest.mark.parametrize(
    ("condition", "causes"),
    [
        ({}, set()),
        ({"cylinder": 4, "clearance_mm": 0.05, "valves": "intake"}, {("4", "intake_valve", True)}),
        ({"cylinder": 2, "clearance_mm": -0.15}, {("2", "intake_valve", True), ("2", "exhaust_valve", True)}),
        # With no clearance left, it never meets its seat.
        ({"cylinder": 4, "clearance_mm": -0.3, "valves": "intake"}, {("4", "intake_valve", False)}),
        ({"cylinder": 5, "fuel_supply": 0.75}, {("5", "combustion", True)}),
        ({"cylinder": 3, "fuel_supply": 1.25}, {("3", "combustion", True)}),
        ({"cylinder": 6, "misfire_rate": 1}, {("6", "combustion", True)}),
        ({"advance_deg": 1}, {(None, "timing", True)}),
        ({"cylinder": 1, "cylinder_advance_deg": -4}, {("1", "timing", True)}),
        ({"rail_bar": -400}, {(None, "timing", False), (None, "fuel_pressure", False)}),
        # It closes just after its companion fires.
        (
            {"cylinder": 1, "clearance_mm": 0.45, "valves": "exhaust"},
            {("1", "exhaust_valve", False), ("6", "combustion", False)},
        ),
    ],
)
def test_each_fault_gets_its_cylinder_and_part(condition, causes):
    watched = after(**condition)
    assert watched.causes() == causes
    assert len(watched.alerts()) == bool(causes)


@pytest.mark.parametrize("speed", ["rpm", "teeth"])
def test_without_a_cam_mark_a_changed_impact_names_no_cylinder(speed):
    watched = after(speed, clearance_mm=-0.1)
    assert watched.causes() == {(None, "valve", False), (None, "combustion", False)}
    assert {(row.cylinder, row.event) for row in watched.rows if isinstance(row, EventRow)} == {
        (None, "impact")
    }


def test_events_are_stored_with_their_changes():
    rows = [row for row in after(bursts=1, clearance_mm=-0.1).finish().rows if isinstance(row, EventRow)]
    valves = {row.cylinder: row for row in rows if row.event == "intake_valve"}
    assert len({row.number for row in rows}) == 18
    assert valves["1"].angle_change == pytest.approx(3.2, abs=0.5)
    assert valves["1"].strength_change == pytest.approx(-2.3, abs=1)
    assert valves["3"].angle == pytest.approx(565, abs=4)
    assert abs(valves["3"].angle_change) < 0.4


def test_an_alert_outlasts_a_restart_and_clears_once_the_fault_is_gone():
    watched = after(clearance_mm=0.1)
    watched.pipeline.engines["e"] = unpack_engine(pack_engine(watched.pipeline.engines["e"]))
    assert not watched.bursts(5, **DUTY).alerts("cleared")
    assert len(watched.bursts(20, **DUTY).alerts("cleared")) == len(watched.alerts()) == 1


@pytest.mark.parametrize(
    ("speed", "condition"),
    [
        ("rpm", {"clearance_mm": -0.1}),
        ("cam", {"advance_deg": 1}),
        ("cam", {"cylinder": 5, "fuel_supply": 0.85}),
    ],
)
def test_an_alert_stays_while_its_fault_does_and_clears_after_any_time(speed, condition):
    watched = after(speed, **condition)
    watched.bursts(150, condition=Condition(**condition), **DUTY)
    assert (len(watched.alerts()), watched.alerts("cleared")) == (1, [])
    assert len(watched.bursts(26, **DUTY).alerts("cleared")) == 1


def test_a_misfire_alert_stays_while_its_cylinder_reads_as_weak():
    watched = Watched(SimulatedEngine("e", seed=21), sends_load=False)
    dead = Condition(cylinder=2, misfire_rate=1)
    watched.bursts(6, rpm=2300, load=0.8).bursts(6, rpm=2300, load=0.8, condition=dead)
    watched.bursts(22, rpm=2300, load=0.5, condition=Condition(cylinder=2, fuel_supply=0.65))
    assert not any(row.misfire for row in [row for row in watched.rows if isinstance(row, CycleRow)][-450:])
    assert watched.alerts()[0].cause == "misfire" and not watched.alerts("cleared")
    assert "misfire" in {row.cause for row in watched.bursts(16, rpm=2300, load=0.8).alerts("cleared")}


def test_a_reset_starts_a_new_baseline():
    watched = after(advance_deg=2)
    watched.rows = watched.pipeline.apply(ActionRow("e", watched.engine.now_us, "a", "reset"))
    assert len(watched.alerts("cleared")) == 1
    assert not watched.bursts(12, condition=Condition(advance_deg=2), **DUTY).alerts()


@pytest.mark.parametrize(
    ("design", "condition", "cause"),
    [
        (DIESEL, {"cylinder": 3, "clearance_mm": -0.15}, ("3", "intake_valve")),
        (DIESEL, {"cylinder": 2, "clearance_mm": 0.4, "valves": "exhaust"}, ("2", "exhaust_valve")),
        (DIESEL, {"cylinder": 2, "fuel_supply": 0.65}, ("2", "combustion")),
        (V16, {"cylinder": 14, "misfire_rate": 1}, ("B6", "combustion")),
    ],
)
def test_a_fault_that_was_there_from_the_first_day(design, condition, cause):
    watched = Watched(SimulatedEngine("e", design=design, seed=4)).bursts(
        5, condition=Condition(**condition), **DUTY
    )
    assert cause in {found[:2] for found in watched.causes()}
    assert {found[:2] for found in watched.causes() if found[2]} <= {cause}


def test_a_delay_on_the_way_to_the_sensor_is_no_first_day_fault():
    """In its own mode, cylinder 6's intake valve reaches this sensor about 3° later than the others do."""
    watched = Watched(SimulatedEngine("e", seed=35, sensors=["3H"]))
    assert not watched.bursts(4, rpm=2300, load=0.6).finish().alerts()


def test_a_valve_that_wears_while_the_load_climbs():
    watched = Watched(SimulatedEngine("e", seed=5))
    for load, mm in zip(np.linspace(0.3, 1, 50), np.linspace(-0.02, 0.11, 50).clip(0), strict=True):
        watched.bursts(
            1, rpm=1500, load=load, condition=Condition(cylinder=2, clearance_mm=mm, valves="intake")
        )
    assert watched.causes() == {("2", "intake_valve", True)}


def test_a_crank_at_resonance_makes_no_wrong_cylinder_certain():
    watched, duty = (
        Watched(SimulatedEngine("e", design=V16, seed=81_840, sensors=[])),
        {"rpm": 1800, "load": 0.56},
    )
    watched.stream(8, **duty).stream(5, condition=Condition(cylinder=9, misfire_rate=1), **duty)
    assert "B1" in {cylinder for cylinder, *_ in watched.causes()}
    assert {cylinder for cylinder, _, certain in watched.causes() if certain} <= {"B1"}


def test_an_impact_that_is_not_tied_to_the_cycle():
    watched = learned("cam").fork()
    for _ in range(5):
        messages = list(watched.engine.run(2, **DUTY))
        for frame in (message for message in messages if isinstance(message, Frame)):
            since_s = (frame.index + np.arange(len(frame.samples))) / frame.rate_hz % (1 / 91)
            frame.samples += (
                25 * np.sin(2 * np.pi * np.outer([5000, 8000], since_s)).sum(axis=0) * np.exp(-since_s / 5e-4)
            )
        watched.feed(messages).engine.skip(598)
    assert watched.causes() == {(None, "impact", True)}
    assert "(91 Hz)" in watched.alerts()[0].message


@pytest.mark.parametrize("change", [{"rpm": 1470}, {"load": None}])
def test_a_wrong_speed_or_a_lost_load_is_no_fault(change):
    watched = learned("rpm").fork()
    for _ in range(6):
        messages = watched.engine.run(2, rpm=1500, load=0.75 if "rpm" in change else 0.2)
        watched.feed(m if isinstance(m, Frame) else replace(m, **change) for m in messages).engine.skip(598)
    assert not watched.alerts()


@pytest.mark.parametrize(
    ("excess_c", "parts"),
    [(40, set()), (-120, {"combustion", "sensor"}), (120, {"combustion", "exhaust_valve", "sensor"})],
)
def test_an_exhaust_temperature_that_stands_out_has_several_causes(excess_c, parts):
    watched, exhaust_c = learned("rpm").fork(), {"1": 450.0, "2": 461.0, "3": 444.0, "4": 455.0 + excess_c}
    for _ in range(5):
        watched.feed([Context("e", watched.engine.now_us, exhaust_c=exhaust_c)]).bursts(1, **DUTY)
    assert watched.causes() == {("4", part, False) for part in parts}


def test_a_cold_start_and_changing_load_raise_nothing():
    watched, rng = Watched(SimulatedEngine("e", seed=1, sensors=["3H"], cold=True)), np.random.default_rng(0)
    for load in rng.uniform(0.1, 1, 4):
        watched.stream(20, rpm=1500, load=load)
    assert not watched.alerts()


def test_rows_do_not_depend_on_the_batches():
    whole, parts = learned("cam").fork(), learned("cam").fork()
    messages = list(whole.engine.run(25, condition=Condition(cylinder=2, fuel_supply=0.7), **DUTY))
    whole.feed(messages)
    for at in range(0, len(messages), 7):
        parts.feed(messages[at : at + 7])
    first, second = (
        [*(r for r in w.finish().rows if isinstance(r, EventRow)), *w.alerts()] for w in (whole, parts)
    )
    assert whole.alerts()
    assert pack(first) == pack(second)


def test_a_single_that_coasts_to_a_stop_raises_no_misfire_alert():
    misfires, cycle = Misfires(), CycleRow("e", 0, SECOND, 1500, False, None, False, None)
    cycles = [cycle] * 50 + [replace(cycle, rpm=1500 * 0.993**n, misfire=True) for n in range(300)]
    assert not [news for row in cycles for news in misfires.add(row, EngineType(cylinders=1))]
