import numpy as np
import pytest

from crankwatch.lab.simulator import engine as simulator
from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import V12
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.monitor.measures import evenness
from crankwatch.operators.monitor.measures.spectrum import SpectrumSum
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.signals import Window
from crankwatch.schemas.tables.alerts import CauseRow
from tests.support.duty import Life
from tests.support.rig import RAISED
from tests.support.rocking import RockingEngine


def evenness_of(cycles):
    total, values = SpectrumSum(), np.full(evenness.VALUES, np.nan)
    for cycle in cycles:
        total.add(Window("e", "x", 0, 25_600, cycle.astype(np.float32), 1600, None, "cycle"))
    evenness.find_evenness(total.harmonics, total.cycles, 0.0, values)
    return values


def cycle_of(start, gain=1.0):
    angles = 2 * np.pi * (np.arange(1920) / 1920 + start)
    return gain * (np.cos(angles) + 0.5 * np.cos(3 * angles + 1) + 12 * np.cos(6 * angles))


def test_harmonics_are_shares_of_the_velocity_wherever_the_cycle_is_cut_and_at_any_gain():
    first, second = evenness_of([cycle_of(0)] * 8), evenness_of([cycle_of(0.37, gain=10)] * 8)
    evenness.turn_to(second, first)
    shares = np.array([1, 0, 0.5]) / np.hypot(0.5 / 3, 12 / 6)
    assert np.hypot(first[0:6:2], first[1:6:2]) == pytest.approx(10 * shares, rel=0.02, abs=0.01)
    assert second[:-1] == pytest.approx(first[:-1], abs=0.01)
    assert second[-1] - first[-1] == pytest.approx(20)


@pytest.mark.parametrize("speed_error", [0.002, -0.005, 0.009])
def test_a_speed_that_is_a_little_off_smears_no_harmonic(speed_error):
    exact, slipping = (evenness_of([cycle_of(error * n) for n in range(30)]) for error in (0, speed_error))
    evenness.turn_to(slipping, exact)
    assert slipping == pytest.approx(exact, abs=0.1)


def test_all_cycles_of_a_block_calm_the_noise_of_rough_burning():
    rng = np.random.default_rng(0)

    def scatter(cycles):
        blocks = [evenness_of(cycle_of(0) + rng.normal(0, 5, (cycles, 1920))) for _ in range(60)]
        return np.std([np.hypot(*block[:2]) for block in blocks])

    assert scatter(26) < 0.75 * scatter(8)


def test_noise_a_wrong_speed_and_too_few_cycles_give_no_evenness():
    noise = np.random.default_rng(0).standard_normal((8, 1920))
    for cycles in noise, [cycle_of(0.02 * n) for n in range(8)], [cycle_of(0)] * 3:
        assert np.isnan(evenness_of(cycles)).all()


def bursts(rig, engine, count, rpm, load, **options):
    messages = [one for _ in range(count) for one in engine.run(rpm, load, every_s=600, **options)]
    rig.feed(cut_windows(messages, rig.fleet))


@pytest.mark.parametrize(("fuel", "rpm"), [(0, 1500), (0.25, 1500), (0, 1590)])
def test_a_weak_cylinder_is_found_with_no_load_and_at_a_new_speed(rig, fuel, rpm):
    engine = RockingEngine("six", seed=1)
    bursts(rig, engine, 14, 1500, 0.7)
    assert (rig.events, rig.status.state) == ([], "healthy")
    bursts(rig, engine, 5, rpm, 0.7, fuel=fuel)
    assert rig.events == [RAISED] and "balance of the cylinders changed" in rig.alerts[0].message
    assert {row.part for row in rig.table(CauseRow)} == {"combustion"}


def test_a_far_cylinder_that_lowers_the_half_order_is_found_in_a_simulated_stream(rig):
    engine, dead = (
        SimulatedEngine("g1", seed=2, sensors=["3H"], speed="rpm"),
        Condition(cylinder=6, misfire_rate=1),
    )
    messages = [*engine.run(50, load=0.8), *engine.run(20, load=0.8, condition=dead)]
    for window in (windows := list(cut_windows(messages, rig.fleet))):
        window.load = None
    rig.feed(windows)
    assert rig.events == [RAISED] and rig.alerts[0].time > engine.now_us - 20e6


def test_a_young_baseline_does_not_learn_a_dead_cylinder_before_it_is_confirmed(rig, monkeypatch):
    monkeypatch.setattr(simulator, "WARMING_S", simulator.WARMING_S)  # a life sets it
    life, dead = Life(42_600, "stream", V12, "rpm", sends_load=True), Condition(misfire_rate=1)
    rig.feed(cut_windows([*life.run(3 / 60), *life.run(1 / 60, dead)], rig.fleet))
    assert rig.events == [RAISED] and rig.alerts[0].time > life.engine.now_us - 60e6


def test_a_step_that_stays_inside_its_margin_is_learned_after_a_wait(rig):
    engine, lessons = RockingEngine("six", seed=3), []
    for blocks, fuel in (16, 1), (10, 0.65), (5, 0.65), (30, 0.65):
        messages = [one for _ in range(blocks) for one in engine.run(1500, 0.7, fuel, sends_load=True)]
        rig.feed(cut_windows(messages, rig.fleet))
        lessons.append(rig.monitor.channels["x"].baselines[0].levels.count)
    assert lessons[1] == lessons[2] < lessons[3] and rig.events == []


def test_an_engine_that_turns_uneven_at_a_far_speed_is_in_question_until_it_was_even_again(rig):
    engine = RockingEngine("six", seed=1)
    bursts(rig, engine, 14, 1500, 0.7)
    bursts(rig, engine, 8, 1850, 0.7, fuel=0.25)
    assert (rig.events, rig.status.state) == ([], "learning") and "balance" in rig.status.evidence
    bursts(rig, engine, 3, 1500, 0.7)
    bursts(rig, engine, 8, 1850, 0.7, fuel=0.25)
    assert rig.events == [] and "balance" not in (rig.status.evidence or "")


@pytest.mark.parametrize("kind", ["single", "twin at 180°", "four", "uneven V6"])
@pytest.mark.parametrize(("mount_hz", "speed_error"), [(13, 0), (7, 0.01)])
def test_load_speed_and_a_resonance_at_the_half_order_leave_the_balance_alone(
    rig, kind, mount_hz, speed_error
):
    engine = RockingEngine(kind, 2, mount_hz, speed_error)
    for count, rpm, load in (10, 1500, 0.5), (4, 1590, 0.5), (4, 1590, 0.1), (4, 1500, 0.9):
        bursts(rig, engine, count, rpm, load)
    assert (rig.events, rig.status.state) == ([], "healthy")


def test_a_load_that_begins_to_arrive_replaces_the_guessed_one(rig):
    engine = RockingEngine("six", seed=3)
    bursts(rig, engine, 10, 1500, 0.7)
    bursts(rig, engine, 10, 1500, 0.7, sends_load=True)
    assert [group.load for group in rig.monitor.channels["x"].baselines[0].groups] == pytest.approx([0.7] * 5)
    assert (rig.events, rig.status.state) == ([], "healthy")


@pytest.mark.parametrize("seed", range(3))
def test_a_neighbour_whose_speed_comes_nearer_is_no_weak_cylinder(rig, seed):
    engine, rng, seconds = RockingEngine("six", seed), np.random.default_rng(seed), np.arange(12_800) / 6400
    for slip in [0.03] * 16 + [0.001] * 16:
        *cranks, frame = engine.run(1500, 0.7, every_s=600)
        turns = 12.5 * (1 - slip) * seconds + rng.random()
        frame.samples += 0.3 * frame.samples.std() * sum(np.sin(2 * np.pi * n * turns) for n in (1, 2, 3))
        rig.feed(cut_windows([*cranks, frame], rig.fleet))
    assert (rig.events, rig.status.state) == ([], "healthy")


@pytest.mark.parametrize("seed", range(3))
def test_a_neighbour_that_starts_later_is_no_weak_cylinder(rig, seed):
    engine, rng, seconds = RockingEngine("six", seed), np.random.default_rng(seed), np.arange(12_800) / 6400
    bursts(rig, engine, 60, 1500, 0.7)
    for slip in [0.03] * 3 + [0.001] * 12:
        *cranks, frame = engine.run(1500, 0.7, every_s=600)
        turns = 12.5 * (1 - slip) * seconds + rng.random()
        frame.samples += 0.2 * frame.samples.std() * sum(np.sin(2 * np.pi * n * turns) for n in (1, 2, 3))
        rig.feed(cut_windows([*cranks, frame], rig.fleet))
    assert "balance" not in "".join(alert.message for alert in rig.alerts)


def test_harmonics_that_stay_while_the_firing_falls_with_the_load_are_no_weak_cylinder(rig):
    angles = np.linspace(0, 2 * np.pi, 2560, endpoint=False)
    uneven = np.cos(angles) + np.cos(2 * angles + 1) + np.cos(3 * angles + 2)
    for load, firing in (0.7, 7), (0.2, 1.5):
        cycle = uneven + firing * np.cos(4 * angles)
        rig.run(60, load=load, shape=lambda noise, cycle=cycle: 4 * noise + cycle)
    assert (rig.events, rig.status.state) == ([], "healthy")
