import numpy as np
import pytest

from crankwatch.common.errors import InputError
from crankwatch.lab.training import findings
from crankwatch.lab.training.cylinder_count import cylinders_of
from crankwatch.lab.training.examples import read_examples
from crankwatch.lab.training.findings import labelled_findings
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.tables.alerts import ActionRow, WaveformRow
from crankwatch.storage.listings import write_listings
from crankwatch.storage.parquet import append


def kept(engine, start):
    return WaveformRow(engine, "x", start, "sample", None, 1000.0, 1500.0, None, np.float32([start, -start]))


def finding(recorded, label, start, end):
    return ActionRow("007", recorded, label, "finding", start=start, end=end, label=label)


def test_findings_label_their_engines_cycles_and_the_latest_holds(tmp_path):
    append(tmp_path, [kept(engine, start) for engine in ("007", "7") for start in range(1, 9)])
    append(tmp_path, [finding(101, "misfire", 4, 6), finding(100, "healthy", 2, 5)])
    windows, labels = labelled_findings(tmp_path)
    assert labels == ["healthy"] * 2 + ["misfire"] * 3
    assert [(w.engine, w.start_us, w.rms, w.rpm) for w in windows] == [
        ("007", n, n, 1500) for n in range(2, 7)
    ]


def test_a_withdrawn_finding_labels_nothing(tmp_path):
    append(tmp_path, [kept("007", 1), finding(100, "misfire", 0, 5), finding(101, "healthy", 0, 5)])
    append(tmp_path, [ActionRow("007", 102, "back", "withdraw", alert="healthy")])
    assert labelled_findings(tmp_path)[1] == ["misfire"]


def test_a_long_finding_gives_an_even_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(findings, "MAX_PER_LABEL", 5)
    append(tmp_path, [*(kept("007", start) for start in range(50)), finding(100, "healthy", 0, 99)])
    assert [window.start_us for window in labelled_findings(tmp_path)[0]] == [0, 10, 20, 30, 40]


def test_inputs_that_differ_in_letter_case_give_one_label(tmp_path):
    for label in "Misfire", "misfire":
        append(tmp_path / str(label.islower()), [kept("007", 1), finding(100, label, 0, 5)])
    assert read_examples(sorted(tmp_path.iterdir()), Fleet()).labels == ["Misfire"] * 2


def fleet_of(**settings):
    return Fleet(types={"t": TypeSettings(**settings)}, engines={"007": Engine("t")})


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({}, None),
        ({"cylinders": 6}, 6),
        ({"firing_order": (1, 3, 2), "tdc_deg": 100, "strokes": 2}, 3),
        ({"firing_order": ("B1", "A1", "B2", "A2"), "firing_angles_deg": (0, 90, 360, 450), "tdc_deg": 7}, 2),
    ],
)
def test_results_give_the_cylinders_that_they_last_listed_unless_a_fleet_file_does(tmp_path, settings, count):
    append(tmp_path, [kept("007", 1), finding(100, "misfire", 0, 5)])
    examples = read_examples([tmp_path], Fleet())
    assert cylinders_of(examples, Fleet(), [tmp_path]) is None

    for fleet in fleet_of(cylinders=8), fleet_of(**settings):
        write_listings(tmp_path, fleet, ["007"])

    assert cylinders_of(examples, Fleet(), [tmp_path]) == count
    assert cylinders_of(examples, fleet_of(cylinders=5), [tmp_path]) == 5


def test_nothing_to_learn_from_is_one_clear_line(tmp_path):
    with pytest.raises(InputError, match="holds no actions"):
        labelled_findings(tmp_path)
    append(tmp_path, [kept("007", 1), finding(100, "healthy", 2, 5)])
    with pytest.raises(InputError, match="within a finding"):
        labelled_findings(tmp_path)
