from functools import cache

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DESIGNS, DIESEL, PETROL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.crank.speeds import speed_by_angle
from crankwatch.operators.crank.tracker import CrankTracker
from crankwatch.schemas.config.engine import EngineType, Wheel
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.signals import SECOND, Crank
from tests.support.cranks import messages, simulate, track

SIX = DIESEL.engine_type


@cache
def healthy_edges():
    cranks, _ = simulate([(4, {})])
    return [np.concatenate([c.t_us / SECOND + getattr(c, f) for c in cranks]) for f in ("teeth_s", "cam_s")]


def capture(data, name):
    table = np.loadtxt(data / "crank-captures" / f"{name}.csv", delimiter=",", skiprows=1)
    *cams, teeth = sorted((table[1:, 0][np.diff(levels) > 0] for levels in table.T[1:]), key=len)
    return teeth, cams[-1] if cams else ()


@pytest.mark.parametrize(
    ("name", "wheel", "rpm", "cycles"),
    [
        ("4b11-running", Wheel(36, (17, 34, 35)), 1419, 14),
        ("4b11-running-doubled-edge", Wheel(36, (17, 34, 35)), 1419, 14),
        ("toyota_3_tooth_cam", Wheel(36, (34, 35)), 1564, 10),
        ("noisy-trigger-1", Wheel(36, (34, 35)), 318, 2),
    ],
)
def test_real_wheels_are_recognised_and_show_no_misfire(data, name, wheel, rpm, cycles):
    tracker, kind = CrankTracker(), EngineType(cylinders=4)
    rows = track(messages(*capture(data, name)), kind, tracker)
    assert tracker.counter.wheel == wheel
    assert len(rows) >= cycles
    assert np.mean([row.rpm for row in rows]) == pytest.approx(rpm, rel=0.01)
    assert not any(row.misfire or row.phased for row in rows)


@pytest.mark.parametrize("edge", range(600, 666, 5))
def test_a_doubled_edge_in_a_real_capture_changes_nothing(data, edge):
    teeth, cam = capture(data, "4b11-running")
    clean, doubled = (
        track(messages(times, cam), EngineType(cylinders=4))
        for times in (teeth, np.insert(teeth, edge + 1, teeth[edge] + 2e-6))
    )
    assert sum(row.contributions is not None for row in doubled) >= 5
    assert pack(doubled) == pack(clean)


def test_a_loss_of_speed_put_into_a_real_capture_is_a_misfire(data):
    teeth, cam = capture(data, "4b11-running-doubled-edge")
    slowed = (times + 0.2 * np.maximum(times - 6.2, 0) for times in (teeth, cam))
    (row,) = (row for row in track(messages(*slowed), EngineType(cylinders=4)) if row.misfire)
    assert row.start - 30_000 < 6.2 * SECOND < row.end


def test_the_real_four_cylinder_shows_four_humps_of_speed(data):
    _, rpm = speed_by_angle(messages(*capture(data, "4b11-running")), EngineType(cylinders=4))
    assert np.abs(np.fft.rfft(np.diff(rpm.mean(axis=0))))[:12].argmax() == 4


def test_a_real_start_on_a_wheel_with_an_extra_tooth(data):
    twelve_plus_one = Wheel(36, tuple(at for at in range(2, 36) if at % 3))
    rows = track(
        messages(*capture(data, "civic-K20-cranking")), EngineType(cylinders=4, wheel=twelve_plus_one)
    )
    assert rows[0].rpm < 250
    assert all(1000 < row.rpm < 1400 for row in rows[-10:])
    assert not any(row.misfire for row in rows)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_single_misfires_are_put_on_their_cylinders(design):
    rpm, order = design.speeds_rpm[-1], design.engine_type.firing_order
    seconds = 250 * 60 * design.engine_type.turns / rpm
    steps = [(seconds, {"rpm": rpm, "condition": Condition(cylinder=n, misfire_rate=0.03)}) for n in order]
    cranks, misfires = simulate([(2, {"rpm": rpm}), *steps, (1, {"rpm": rpm})], design)
    rows = track(cranks, design.engine_type)
    found = [row for row in rows if row.misfire]
    assert [row.cylinder for row in found] == [cylinder for _, cylinder in misfires]
    assert {row.cylinder for row in found} == set(order)
    for row, (tdc_us, cylinder) in zip(found, misfires, strict=True):
        angle = (tdc_us - row.start) / (row.end - row.start) * design.engine_type.cycle_deg - 30
        assert angle == pytest.approx(design.engine_type.firing_deg[cylinder - 1], abs=12)


@pytest.mark.parametrize(
    ("kind", "speed"),
    [(SIX, "teeth"), (replace(SIX, tdc_deg=None), "cam"), (EngineType(), "teeth"), (EngineType(), "cam")],
)
def test_without_cam_or_dead_centre_misfires_are_found_and_no_cylinder_is_named(kind, speed):
    steps = [(2, {}), (20, {"condition": Condition(cylinder=3, misfire_rate=0.03)}), (1, {})]
    cranks, misfires = simulate(steps, speed=speed)
    rows = track(cranks, kind)
    assert sum(row.misfire for row in rows) == pytest.approx(len(misfires), abs=1) != 0
    assert not any(row.phased or row.cylinder for row in rows)


@pytest.mark.parametrize(
    ("design", "rpm", "cylinder"), [(DIESEL, 1600, 2), (DIESEL, 1000, 4), (PETROL, 1500, 4)]
)
def test_a_cylinder_that_never_fired_is_named_though_the_driveline_rings(design, rpm, cylinder):
    cranks, _ = simulate(
        [(6, {"rpm": rpm, "condition": Condition(cylinder=cylinder, misfire_rate=1)})], design
    )
    assert {row.cylinder for row in track(cranks, design.engine_type)[24:-1]} == {cylinder}


@pytest.mark.parametrize("cylinder", range(1, 7))
def test_a_weak_cylinder_contributes_less_and_is_no_misfire(cylinder):
    cranks, _ = simulate([(4, {"condition": Condition(cylinder=cylinder, fuel_supply=0.75)})], seed=cylinder)
    rows = track(cranks, SIX)[10:-1]
    shares = np.mean([row.contributions for row in rows], axis=0)
    assert shares[cylinder - 1] == pytest.approx(0.75, abs=0.12)
    assert np.delete(shares, cylinder - 1).min() > shares[cylinder - 1] + 0.1
    assert not any(row.misfire for row in rows)


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.6])
def test_misfires_are_found_in_short_bursts_that_begin_with_some(rate):
    engine, cranks = SimulatedEngine("e", seed=6, sensors=[]), []
    for _ in range(10):
        cranks += engine.run(3, rpm=1500, load=0.7, condition=Condition(cylinder=4, misfire_rate=rate))
        engine.skip(600)
    judged = [row for row in track(cranks, SIX) if row.contributions is not None]
    truth = [any(row.start <= t_us < row.end for t_us, _ in engine.misfires) for row in judged]
    assert len(judged) > 250
    assert np.mean([row.cylinder == 4 for row, true in zip(judged, truth, strict=True) if true]) > 0.9
    assert not any(row.misfire for row, true in zip(judged, truth, strict=True) if not true)


@pytest.mark.parametrize("speed", ["cam", "teeth"])
def test_bursts_of_six_cycles_at_any_load_are_judged_from_what_earlier_ones_taught(speed):
    engine, rng = SimulatedEngine("e", seed=7, sensors=[], speed=speed), np.random.default_rng(0)
    cranks = list(engine.run(2, rpm=1500, load=0.2))
    for _ in range(20):
        engine.skip(600)
        cranks += engine.run(0.5, rpm=1500, load=rng.uniform(0.1, 1))
    rows = track(cranks, SIX)[25:]
    assert np.mean([row.contributions is not None for row in rows]) > 0.7
    assert not any(row.misfire for row in rows)


def test_starts_stops_and_changes_of_load_are_no_misfires():
    duties = [(0, 0), (1500, 0.2), (1500, 1), (900, 1), (2300, 0.3), (0, 0)]
    rows = track(simulate([(6, {"rpm": rpm, "load": load}) for rpm, load in duties], cold=True)[0], SIX)
    assert sum(row.contributions is not None for row in rows) > 250
    assert not any(row.misfire for row in rows)


@settings(max_examples=60)
@given(at=st.integers(1500, 5000), along=st.floats(0, 0.999), lost=st.integers(0, 3))
def test_a_spurious_or_lost_edge_is_no_misfire_and_never_shifts_a_cycle(at, along, lost):
    teeth, cam = healthy_edges()
    spoilt = np.insert(teeth, at + 1, teeth[at] + along * (teeth[at + 1] - teeth[at]))
    spoilt = np.delete(teeth, range(at, at + lost)) if lost else spoilt
    clean, rows = (track(messages(times, cam), SIX) for times in (teeth, spoilt))
    starts = np.array([row.start for row in clean])
    assert len(rows) >= len(clean) - 2
    assert all(np.abs(starts - row.start).min() < 700 for row in rows)  # one tooth
    assert not any(row.misfire for row in rows)


@pytest.mark.parametrize("every_s", [0.003, 0.07, 10])
def test_rows_do_not_depend_on_how_teeth_are_split_into_messages(every_s):
    usual, rows = (track(messages(*healthy_edges(), s), SIX) for s in (0.1, every_s))
    assert np.allclose([row.start for row in rows], [row.start for row in usual], rtol=0, atol=1)
    assert np.allclose(
        [r.contributions for r in rows[10:-1]], [r.contributions for r in usual[10:-1]], atol=1e-3
    )


@pytest.mark.parametrize("wrong_s", [None, -9e8, 3e9])
def test_no_cycle_spans_a_lost_or_misdated_message(wrong_s):
    cranks = messages(*healthy_edges())
    cranks[20:21] = [] if wrong_s is None else [replace(cranks[20], t_us=round(wrong_s * SECOND))]
    rows = [row for row in track(cranks, SIX) if 0 <= row.start < 5 * SECOND]
    assert len(rows) >= 48
    assert all(row.phased and not (row.start < 2.1 * SECOND and row.end > 2 * SECOND) for row in rows)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_a_tracker_that_is_years_old_judges_as_a_new_one(design):
    engine, rpm = SimulatedEngine("e", design=design, sensors=[]), design.speeds_rpm[-1]
    first = list(engine.run(1, rpm=rpm))
    engine.skip(1e8)
    later = list(engine.run(3, rpm=rpm))
    old, new = (track(cranks, design.engine_type)[-20:-1] for cranks in (first + later, later))
    assert np.allclose([row.contributions for row in old], [row.contributions for row in new], atol=0.08)
    assert not any(row.misfire for row in old)


def test_stray_and_missing_cam_marks_do_not_move_the_phase():
    teeth, cam = healthy_edges()
    spoilt = np.sort([*np.delete(cam, [10, 11, 20]), cam[20] - 0.0375, cam[30] - 0.0375])
    clean, rows = (track(messages(teeth, marks), SIX) for marks in (cam, spoilt))
    assert [row.start for row in rows] == [row.start for row in clean]
    assert not track(messages(teeth, cam[:10]), SIX)[-1].phased


@pytest.mark.parametrize("count", [1, 4, 60, 141])
@pytest.mark.parametrize("declared", [True, False])
def test_a_wheel_with_no_gap_takes_its_phase_from_the_cam(count, declared):
    teeth, cam = np.arange(1, 50 * count) * 0.04 / count, np.arange(0.03999, 2, 0.08)
    kind = replace(PETROL.engine_type, wheel=Wheel(count) if declared else None)
    rows = track(messages(teeth, cam, rpm=1500), kind)
    assert len(rows) >= 22
    assert all(row.phased and row.rpm == pytest.approx(1500, rel=1e-4) for row in rows)
    assert {round(row.start % 80_000, -1) for row in rows} == {46_670}  # 90° to dead centre, less 30°


def test_a_wheel_with_no_gap_and_no_rpm_gives_nothing():
    assert track(messages(np.arange(5000) / 1500), EngineType()) == []


@settings(max_examples=100)
@given(
    parts=st.lists(st.tuples(st.integers(0, 10**7), st.lists(st.floats(0, 60), max_size=80)), max_size=6),
    kind=st.sampled_from(
        [SIX, EngineType(), EngineType(2, 1, wheel=Wheel(1)), EngineType(4, 24, wheel=Wheel(3, (2,)))]
    ),
    rpm=st.sampled_from([None, 0.0, 0.3, 1500.0]),
)
def test_nonsense_gives_only_well_formed_rows(parts, kind, rpm):
    cranks = [Crank("e", t_us, rpm, None, np.sort(edges), np.sort(edges[:5])) for t_us, edges in parts]
    assert all(row.start < row.end and np.isfinite(row.rpm) for row in track(cranks, kind))


@pytest.mark.parametrize("kind", [SIX, EngineType()])
def test_state_is_small_and_survives_saving_after_every_message(kind):
    cranks, _ = simulate([(2, {}), (2, {"condition": "misfire"})])
    tracker, rows = CrankTracker(), []
    for crank in cranks:
        rows += [counted.judged()[0] for counted in tracker.push(crank, kind)]
        tracker = unpack(pack(tracker), CrankTracker)
    assert pack(rows + track([], kind, tracker)) == pack(track(cranks, kind))
    assert len(pack(tracker)) < 3500


def test_noise_that_never_locks_keeps_memory_bounded():
    rng = np.random.default_rng(0)
    for kind in (SIX, EngineType()):
        tracker = CrankTracker()
        for n in range(100):
            tracker.push(Crank("e", n * 100_000, 1500, None, *np.sort(rng.uniform(0, 0.1, (2, 300)))), kind)
        assert len(pack(tracker)) < 20_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"wheel": {"teeth": 60, "missing": [59, 60]}}, "from 1 to 59"),
        ({"cylinders": 4, "firing_order": [1, 3, 3, 2]}, "from 1 to 4 once"),
        ({"tdc_deg": 90}, "needs `firing_order`"),
    ],
)
def test_an_impossible_engine_type_is_refused(settings, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(settings, EngineType)


@pytest.mark.parametrize("rpm", [200, None])
@pytest.mark.parametrize(("seconds", "is_reported"), [(15, False), (70, True)])
def test_teeth_that_cannot_be_counted_on_the_starter_are_no_problem(rpm, seconds, is_reported):
    teeth, tracker = np.cumsum(np.random.default_rng(0).uniform(0.001, 0.009, 200 * seconds)), CrankTracker()
    assert track(messages(teeth, rpm=rpm), SIX, tracker) == []
    assert bool(tracker.problem_change("e", 0)) == is_reported
