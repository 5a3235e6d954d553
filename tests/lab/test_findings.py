import numpy as np
import pytest

from crankwatch.common.errors import InputError
from crankwatch.lab.training import findings
from crankwatch.lab.training.findings import labelled_findings
from crankwatch.schemas.tables.alerts import ActionRow, WaveformRow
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


def test_nothing_to_learn_from_is_one_clear_line(tmp_path):
    with pytest.raises(InputError, match="holds no actions"):
        labelled_findings(tmp_path)
    append(tmp_path, [kept("007", 1), finding(100, "healthy", 2, 5)])
    with pytest.raises(InputError, match="within a finding"):
        labelled_findings(tmp_path)
