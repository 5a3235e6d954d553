import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import welch

from crankwatch.common.errors import InputError
from crankwatch.lab.simulator.conditions import Condition, parse_condition
from crankwatch.lab.simulator.designs import DESIGNS, DIESEL, GENSETS, PETROL, TWIN
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.messages import decode, encode
from crankwatch.schemas.signals import SECOND, Crank, Frame


def signal(messages, channel=None):
    return np.concatenate(
        [m.samples for m in messages if isinstance(m, Frame) and channel in (None, m.channel)]
    )


def cranks(messages):
    return [message for message in messages if isinstance(message, Crank)]


def edges_s(messages, field):
    return np.concatenate(
        [(c.t_us - messages[0].t_us) / SECOND + getattr(c, field) for c in cranks(messages)]
    )


def angles_deg(messages, design):
    """Of each sample, after cylinder 1's firing top dead centre, worked out from the teeth and cam alone."""
    teeth, wheel = edges_s(messages, "teeth_s"), design.engine_type.wheel
    numbers = np.arange(len(teeth)) - np.searchsorted(teeth, edges_s(messages, "cam_s")[0])
    turns, at = np.divmod(numbers, len(wheel.present))
    angles = 360 * (turns + np.array(wheel.present)[at] / wheel.teeth) - design.engine_type.tdc_deg
    return np.interp(np.arange(len(signal(messages))) / 25_600, teeth, angles) % design.engine_type.cycle_deg


def level_at(condition, first_deg, last_deg, design=DIESEL, rpm=1600):
    messages = list(SimulatedEngine("e", design=design, sensors=["1H"]).run(4, rpm=rpm, condition=condition))
    within = (angles_deg(messages, design) - first_deg) % 720 < last_deg - first_deg
    return np.diff(signal(messages), 2, prepend=[0, 0])[within].std()


def test_a_seed_fixes_the_messages_and_another_seed_is_another_engine():
    first, again, other = (signal(SimulatedEngine("e", seed=seed).run(1)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.5


@settings(max_examples=25)
@given(
    design=st.sampled_from([*DESIGNS.values(), *GENSETS.values()]),
    rate_hz=st.sampled_from([1000, 10_000, 12_345.6, 25_600, 48_000]),
    steps=st.lists(
        st.tuples(st.sampled_from([0, 0.1, 0.4, 1.2]), st.floats(0, 1), st.integers(0, 12)),
        min_size=1,
        max_size=4,
    ),
)
def test_any_duty_gives_one_unbroken_stream_of_valid_messages(design, rate_hz, steps):
    engine, messages = SimulatedEngine("e", design=design, rate_hz=rate_hz), []
    for speed, load, fault in steps:
        label = design.labels[fault % len(design.labels)]
        messages += engine.run(0.7, rpm=speed * design.rated_rpm, load=load, condition=label)
    frames = [message for message in messages if isinstance(message, Frame)]
    assert len(frames) == len(cranks(messages)) == 7 * len(steps)
    assert [frame.index for frame in frames] == np.cumsum(
        [0, *(len(f.samples) for f in frames[:-1])]
    ).tolist()
    assert (np.diff([message.t_us for message in messages]) >= 0).all()
    assert np.isfinite(signal(messages)).all()
    assert [decode(*encode(message)).t_us for message in messages] == [message.t_us for message in messages]


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_speed_holds_and_ripples_at_the_firing_order(design):
    rpm, kind = design.speeds_rpm[0], design.engine_type
    messages = list(SimulatedEngine("e", design=design).run(2, rpm=rpm))
    assert np.mean([crank.rpm for crank in cranks(messages)]) == pytest.approx(rpm, rel=0.005)
    assert len(edges_s(messages, "cam_s")) == pytest.approx(2 * rpm / 60 / kind.turns, abs=1)
    speed = np.diff(np.unwrap(angles_deg(messages, design), period=kind.cycle_deg))[500:-500]
    hz, power = welch(speed, 25_600, nperseg=25_600)
    firing_hz = rpm / 60 / kind.turns * kind.cylinders
    assert hz[20 + power[20:].argmax()] == pytest.approx(firing_hz, abs=1.5)


def test_it_stops_stands_and_starts_again():
    engine = SimulatedEngine("e")
    running, _, standing, starting = (
        list(engine.run(s, rpm=rpm)) for s, rpm in [(1, 1500), (4, 0), (1, 0), (6, 1500)]
    )
    assert all(crank.rpm == 0 and crank.teeth_s is None for crank in cranks(standing))
    assert signal(standing).std() < signal(running).std() / 100
    speeds = [crank.rpm for crank in cranks(starting)]
    assert speeds[0] < 400
    assert speeds[-1] == pytest.approx(1500, rel=0.01)


def test_skipping_moves_time_and_the_counter_together():
    engine = SimulatedEngine("e", start_us=0)
    list(engine.run(2))
    engine.skip(598)
    crank, frame = engine.run(0.1, rpm=2000)
    assert (frame.t_us, frame.index) == (600 * SECOND, 600 * 25_600)
    assert crank.rpm == pytest.approx(2000, rel=0.01)


def test_a_cold_engine_is_louder_until_it_has_run():
    engine = SimulatedEngine("e", sensors=["1B"], cold=True)
    levels = []
    for running in (True, False, False):
        levels.append(signal(engine.run(3)).std())
        engine.skip(7200, running=running)
    assert min(levels[0], levels[2]) > 1.05 * levels[1]


@pytest.mark.parametrize(
    ("speed", "teeth", "cam"), [("rpm", False, False), ("teeth", True, False), ("cam", True, True)]
)
def test_the_three_levels_of_speed(speed, teeth, cam):
    crank, _ = SimulatedEngine("e", speed=speed).run(0.1)
    assert (crank.teeth_s is not None, crank.cam_s is not None) == (teeth, cam)


def test_clearance_changes_its_valves_blow_and_not_the_combustion():
    labels = ["valve_clearance_tight", "healthy", "valve_clearance_wide", "valve_clearance_widest"]
    assert (np.diff([level_at(label, 555, 578) for label in labels]) > 0).all()
    assert level_at(labels[-1], -10, 10) == pytest.approx(level_at("healthy", -10, 10), rel=0.05)


def test_a_misfire_quietens_its_own_combustion_only():
    assert level_at("misfire", -7, 3) < 0.8 * level_at("healthy", -7, 3)
    assert level_at("misfire", 233, 243) == pytest.approx(level_at("healthy", 233, 243), rel=0.1)


def test_an_engine_knocks_without_its_knock_sensor():
    assert level_at("knock_sensor", 5, 35, PETROL, 1500) > 2 * level_at("healthy", 5, 35, PETROL, 1500)


def test_misfires_come_at_their_rate_in_their_cylinder():
    engine = SimulatedEngine("e", design=TWIN, sensors=[])
    list(engine.run(12, rpm=5000, condition="misfire_10"))
    assert 70 < len(engine.misfires) < 130
    assert {cylinder for _, cylinder in engine.misfires} == {1}


def test_the_papers_conditions():
    assert sum(len(set(DIESEL.labels_at(rpm)) - {"misfire"}) for rpm in DIESEL.speeds_rpm) == 56
    for design, count in ((DIESEL, 13), (TWIN, 7), (PETROL, 8)):
        assert len({parse_condition(label, design.faults) for label in design.labels}) == count
    both = parse_condition("misfire+valve_clearance_wide", DIESEL.faults)
    assert both == Condition(misfire_rate=1, clearance_mm=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rpm": 90_000}, "give 0, or 230 to 2760"),
        ({"rpm": float("nan")}, "give 0, or"),
        ({"load": 80}, "from 0 to 1"),
        ({"condition": "map_sensor"}, "no fault 'map_sensor'"),
        ({"condition": "fuel_supply_25+fuel_supply_75"}, "one cause twice"),
        ({"condition": Condition(cylinder=7)}, "no cylinder 7"),
    ],
)
def test_an_impossible_run_is_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        SimulatedEngine("e").run(1, **settings)
