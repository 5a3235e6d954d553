import numpy as np
import pytest

from crankwatch import fleet

HOURS = range(0, 600, 5)


def wander(seed, level=10.0):
    noise = np.random.default_rng(seed).normal(0, 0.02, 600)
    return lambda minute: level * (1 + 0.1 * np.sin(minute / 60 + seed) + noise[minute])


def stepping(before, after, at=300):
    return lambda minute: before if minute < at else after


def test_one_engine_that_changes_is_told_from_its_fleet(plant):
    for seed in range(8):
        plant.run(f"steady {seed}", HOURS, rms=wander(seed))
    plant.run("odd", HOURS, rms=stepping(10, 20))
    (change,) = fleet.changes(plant.results()).to_dicts()
    assert (change["engine"], change["measure"], change["scope"]) == ("odd", "level", "engine")
    assert (change["time"], change["step"]) == (plant.time(300), pytest.approx(6.02, abs=0.01))
    assert fleet.fleet_changes(plant.results()).is_empty()


def test_new_firmware_is_the_fleets_change_though_it_rolls_out_by_turns(plant):
    for number in range(5):
        plant.run(str(number), HOURS, rms=stepping(10, 5, at=200 + 30 * number))
    plant.run("odd", HOURS, rms=stepping(10, 20))
    scopes = dict(fleet.changes(plant.results()).select("engine", "scope").rows())
    assert scopes == dict.fromkeys("01234", "fleet") | {"odd": "engine"}
    assert fleet.changes(plant.results(engine="0"))["scope"].to_list() == ["fleet"]
    assert fleet.fleet_changes(plant.results()).select("measure", "engines", "compared").rows() == [
        ("level", 5, 6)
    ]


def test_a_model_that_goes_stale_slowly_on_one_type_is_that_types_change(plant):
    for number in range(10):
        plant.engine(str(number), type="V6" if number < 3 else "V12")
        slope = 0.5 / 600 if number < 3 else 0
        plant.run(
            str(number), HOURS, label="healthy", confidence=lambda minute, slope=slope: 0.95 - slope * minute
        )
    assert fleet.changes(plant.results()).select("measure", "scope").rows() == [("confidence", "fleet")] * 3


def test_a_change_of_speed_or_load_is_no_change(plant):
    plant.run("faster", HOURS, rpm=stepping(1000, 1800), rms=stepping(5, 20))
    plant.run("loaded", HOURS, load=stepping(0.2, 0.9), rms=stepping(5, 20))
    assert fleet.changes(plant.results()).is_empty()


def test_sisters_are_of_one_type_at_one_speed(plant):
    for name, kind, rpm, rms in [
        *((f"small {number}", "V6", 1500, 10 + number / 10) for number in range(4)),
        *((f"large {number}", "V12", 1500, 40) for number in range(3)),
        ("loud", "V6", 1500, 20.4),
        ("fast", "V6", 1800, 30),
    ]:
        plant.engine(name, type=kind)
        plant.run(name, range(3), rpm=rpm, rms=rms)
    sisters = fleet.sisters(plant.results())
    assert sisters.filter("stands_out").select("engine", "level_db", "sisters").rows() == [
        ("loud", pytest.approx(6.02, abs=0.01), 4)
    ]
    assert "fast" not in sisters["engine"]


@pytest.mark.parametrize("measure", ["velocity", "order 1"])
def test_an_engine_at_three_times_its_sisters_motion_is_watched(plant, measure):
    for number, (velocity, half_order) in enumerate([(9, 0.1), (10, 0.1), (11, 0.9), (30, 0.1)]):
        plant.engine(name := str(number), type="V6")
        plant.run(name, range(100))
        plant.velocity(name, range(100), velocity if measure == "velocity" else 10)
        plant.measure(name, [50], "order 1", velocity if measure == "order 1" else 10)
        plant.measure(name, [50], "order 0.5", half_order)  # too small to matter
    assert fleet.worst_engines(plant.results()).drop_nulls("reason").select(
        "engine", "need", "reason"
    ).rows() == [("3", "watch", f"Runs 9.1 dB above its sisters in {measure}")]
