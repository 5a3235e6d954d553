from itertools import product

import numpy as np
import polars as pl
import pytest

from crankwatch.fleet import alert_history, similar_findings
from crankwatch.schemas.tables.alerts import ActionRow, CauseRow, MeasureRow, ShiftRow

RATTLE, RUMBLE = [0, 0, 0, 1, 4, 6], [6, 4, 1, 0, 0, 0]


def alert(plant, engine, changes_db, finding=None, type="diesel", kind="drift", part=None):
    plant.engine(engine, type=type)
    name, time = plant.alert(engine, 10, kind=kind), plant.us(10)
    for band, change in enumerate(changes_db):
        plant.rows.append(
            ShiftRow(engine, "head", time, name, f"band {band}", "m/s²", 2, 2 * 10 ** (change / 20))
        )
    if finding:
        plant.rows.append(
            ActionRow(engine, time, engine, "finding", None, plant.us(5), plant.us(20), finding)
        )
    if part:
        plant.rows.append(CauseRow(engine, name, time, engine[0], part, True, "", ""))


def similar(plant, engine):
    results = plant.results(engine=engine)
    return similar_findings(results, alert_history(results).row(0, named=True))


def test_one_finding_is_listed_for_a_like_alert_on_its_type_whatever_the_size(plant):
    alert(plant, "new", np.divide(RATTLE, 2), "its own finding")
    alert(plant, "like", RATTLE, "worn valve")
    alert(plant, "unlike", RUMBLE, "loose foot")
    alert(plant, "other type", RATTLE, "piston slap", type="petrol")
    alert(plant, "false alarm", RATTLE, "ok")
    alert(plant, "sensor", RATTLE, "cable", kind="sensor")
    alert(plant, "withdrawn", RATTLE, "mistake")
    plant.rows.append(ActionRow("withdrawn", plant.us(30), "undo", "withdraw", "withdrawn"))

    found = similar(plant, "new").select("engine", "label", "likeness")

    assert found.rows() == [("like", "worn valve", pytest.approx(1))]
    assert similar(plant, "sensor").is_empty()


def test_the_same_part_on_another_cylinder_is_listed_though_the_sensor_hears_it_differently(plant):
    alert(plant, "4", RUMBLE, part="exhaust_valve")
    alert(plant, "1", RATTLE, "worn valve", part="exhaust_valve")
    alert(plant, "2", RATTLE, "injector", part="combustion")
    assert similar(plant, "4").select("label", "part").rows() == [("worn valve", "exhaust_valve")]


def test_a_measure_that_scatters_widely_does_not_hide_a_mild_fault_nor_turn_its_direction(plant):
    alert(plant, "new", [2, 0, 0.1, 0.2, 0.5, 0.6])
    alert(plant, "like", [-2, 0, 0.1, 0.3, 0.5, 0.5], "wide valve")
    alert(plant, "opposite", [2, 0, -0.1, -0.3, -0.5, -0.5], "tight valve")
    for step, band in product(range(9), range(6)):
        value = 2 * 10 ** ((-1) ** step * (0.03 if band else 1) / 20)
        plant.rows.append(
            MeasureRow("new", "head", plant.us(step), f"band {band}", "m/s²", value, 2, *[None] * 3)
        )
    assert similar(plant, "new")["label"].to_list() == ["wide valve"]


def test_a_cause_counts_though_another_alert_of_the_same_time_names_it(plant):
    alert(plant, "4", RUMBLE)
    plant.rows.append(
        CauseRow("4", plant.alert("4", 9, kind="fault"), plant.us(9), "4", "intake_valve", True, "", "")
    )
    alert(plant, "1", RATTLE, "worn valve", part="intake_valve")
    results = plant.results(engine="4")
    drift = alert_history(results).row(by_predicate=pl.col("kind") == "drift", named=True)
    assert similar_findings(results, drift)["label"].to_list() == ["worn valve"]


def test_with_no_finding_nothing_is_listed(plant):
    alert(plant, "new", RATTLE)
    assert similar(plant, "new").is_empty()
