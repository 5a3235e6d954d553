import pytest

from crankwatch.schemas.signals import SECOND
from crankwatch.schemas.tables.crank import CycleRow
from tests.support.rig import Rig


def test_a_fault_is_named_with_its_evidence_before_there_is_a_baseline(rig):
    rig.run(10, rpm=1600, labels=["misfire"] * 9 + ["healthy"], simulated=True)
    assert [(row.kind, row.cause) for row in rig.alerts] == [("fault", "misfire")]
    assert (rig.status.state, rig.status.verdict) == ("alerting", "misfire")
    assert "simulated" in rig.alerts[0].message and "simulated" in rig.status.evidence
    assert "misfire in 49 of the last 54 cycles" in rig.alerts[0].message


def test_stray_labels_make_no_verdict_and_a_fault_that_goes_is_cleared(rig):
    rig.run(30, rpm=1600, labels=["Normal", "Normal", "lean", "Normal", "unknown"])
    assert (rig.events, rig.status.verdict) == ([], "Normal") and "simulated" not in rig.status.evidence
    rig.run(12, rpm=1600, labels=["lean"])
    assert rig.events[0] == ("fault", "raised", "warning")
    rig.run(60, rpm=2000, labels=["unknown"])
    assert rig.status.verdict == "lean"
    rig.run(50, rpm=1600, labels=["Normal"])
    assert [event for kind, event, _ in rig.events if kind == "fault"] == ["raised", "cleared"]
    assert rig.status.verdict == "Normal"


def test_each_part_of_a_label_is_a_fault_of_its_own(rig):
    rig.run(
        10,
        rpm=1600,
        labels=["knock+misfire", "knock+misfire", "knock+misfire+lean", "knock+misfire", "knock+misfire"],
    )
    assert [row.cause for row in rig.alerts] == ["knock", "misfire"]
    assert rig.status.verdict == "knock+misfire"


def test_unknown_is_a_verdict_with_its_reason_and_no_alert(rig):
    rig.run(20, labels=["unknown", "unknown", "unknown", "misfire"])
    assert (rig.events, rig.status.verdict) == ([], "unknown") and "untrained speed" in rig.status.evidence


@pytest.mark.parametrize(("label", "verdict"), [("healthy", None), ("knock", "knock")])
def test_only_the_verdict_of_an_open_alert_outlasts_its_model(rig, label, verdict):
    rig.run(20, rpm=1600, labels=[label])
    assert rig.status.verdict == label
    rig.run(4, rpm=1600)
    assert rig.status.verdict == verdict


def turn(rig, seconds, every, phased=True, labels=None):
    """Run with a misfire of cylinder 3 in one of `every` cycles."""
    cycles = [
        CycleRow(
            "g1", start, start + SECOND // 5, 600, phased, None, n % every == every - 1, 3 if phased else None
        )
        for n, start in enumerate(range(rig.now_us, rig.now_us + seconds * SECOND, SECOND // 5))
    ]
    rig.feed([], cycles=cycles)
    rig.run(seconds, labels=labels)


@pytest.mark.parametrize("phased", [True, False])
def test_the_crank_names_a_misfiring_cylinder_only_when_phased(rig, phased):
    turn(rig, 200, 150, phased)
    assert rig.events == []
    turn(rig, 30, 10, phased)
    assert rig.events == [("fault", "raised", "warning")] and rig.status.verdict == "misfire"
    assert ("cylinder 3" in rig.alerts[0].message, "cylinder" in rig.status.evidence) == (phased, phased)
    turn(rig, 30, 1, phased)
    turn(rig, 130, 1000, phased)
    assert [event for _, event, _ in rig.events] == ["raised", "escalated", "cleared"]
    assert (rig.status.state, rig.status.verdict) == ("healthy", None)


def test_the_crank_and_the_model_share_one_alert(rig):
    turn(rig, 15, 1, labels=["misfire"])
    assert len(rig.alerts) == 1 and "crank" in rig.alerts[0].message


DOUBTFUL = ["lean", "lean", "lean", "healthy", "lean", "lean", "unknown"]


def test_a_doubtful_fault_from_the_first_sight_is_a_verdict_until_the_vibration_changes(rig):
    rig.run(60, labels=DOUBTFUL)
    assert (rig.events, rig.status.verdict) == ([], "lean")
    rig.run(40, 1.6, labels=DOUBTFUL)
    assert [row.kind for row in rig.alerts] == ["drift", "fault"]


@pytest.mark.parametrize("between", ["nothing", "a stop", "a new speed"])
def test_a_doubtful_fault_alerts_if_it_is_new_to_an_engine_in_the_same_state(rig, between):
    rig.run(400)
    rig.run(10, labels=["healthy"])
    if between == "a stop":
        rig.stand(7200)
    rig.run(30, rpm=900 if between == "a new speed" else 600, labels=DOUBTFUL)
    assert [row.kind for row in rig.alerts] == ["fault"] * (between == "nothing")


def test_what_the_model_makes_of_a_cold_start_raises_nothing_unless_it_outlasts_the_warm_up():
    warms, stays = Rig(), Rig()
    for rig, later in (warms, "healthy"), (stays, "injection_late"):
        rig.stand(86_400)
        rig.run(60, labels=["unknown"])
        rig.run(120, labels=["injection_late"])
        rig.run(240, labels=[later])
    assert (warms.events, warms.status.verdict) == ([], "healthy")
    assert [row.cause for row in stays.alerts if row.kind == "fault"] == ["injection_late"]
