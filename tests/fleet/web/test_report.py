import csv
import re
import threading
import time
from datetime import UTC, datetime

import pytest

from crankwatch.common.errors import InputError
from crankwatch.fleet import actions
from crankwatch.fleet.web.report import write_report
from crankwatch.schemas.config.storage import Storage
from crankwatch.schemas.tables.alerts import CauseRow
from crankwatch.schemas.tables.signal import RejectRow, SimulatedRow
from crankwatch.storage.compaction import swap
from crankwatch.storage.compaction.compactor import Compactor


def report(results, out, **options):
    write_report(results, out, **options)
    return out.read_text("utf-8-sig")


def sheet(results, tmp_path, name=None):
    return list(csv.DictReader(report(results, tmp_path / "out.csv", sheet=name).splitlines()))


def test_it_is_one_file_that_names_the_engines_to_visit(busy, tmp_path):
    html = report(busy.folder, tmp_path / "new" / "report.html")
    assert html.index("The fault of broken") < html.index("The drift of worn")
    assert "Spectrum" in html
    assert not re.search(r"<script|<link|src=|href=|url\(|@import|\bnan\b|None<", html)


def test_every_verdict_of_a_model_trained_on_simulation_says_so(busy, tmp_path):
    html = report(busy.folder, tmp_path / "report.html")
    after = re.findall(r"(?:>|Verdict: )misfire(.{20})", html)
    assert len(after) >= 3
    assert set(after) == {' <span class="tag" t'}
    for name in ("engines", "verdicts", "days"):
        assert {row["simulated"] for row in sheet(busy.folder, tmp_path, name)} == {"true"}


def test_a_simulated_engine_says_so(busy, tmp_path):
    busy.rows.append(SimulatedRow("worn", busy.us(0)))
    html = report(busy.results(), tmp_path / "report.html")
    assert "This report has 1 simulated engine" in html
    assert re.findall(r'"name">(\w+)</span> <span class="tag"', html) == ["worn"]


def test_a_site_or_an_engine_alone(busy, tmp_path):
    assert "The fault of broken" not in report(busy.results(site="North"), tmp_path / "site.html")
    assert "Its modes" in report(busy.results(engine="worn"), tmp_path / "engine.html")


def test_a_sites_report_has_all_of_its_own_and_nothing_of_other_sites(busy, tmp_path):
    busy.listing("fine", "North", topics=["plant/fine/+"])
    busy.listing("never", "North")
    busy.rows += [RejectRow(f"plant/{name}/x", busy.us(5), "no rate") for name in ("fine", "loud")]
    actions.reset_baseline(busy.results(), "worn", actions.Remark("New mounts", "Jon"))
    html = report(busy.results(site="North"), tmp_path / "site.html")
    assert not re.search("broken|deaf|loud|South", html)
    for text in ("at another site", "plant/fine/x", "none of its messages has got through", "New mounts"):
        assert text in html


def test_a_like_finding_is_shown_but_not_where_another_site_made_it(studied, tmp_path):
    studied.rows.append(
        CauseRow("broken", "broken-fault", studied.us(91), "1", "exhaust_valve", True, "", "")
    )
    found = "broken", "burnt valve", studied.time(80), studied.time(100), actions.Remark("Ask South")
    actions.record_finding(studied.results(), *found)
    assert "Ask South" in report(studied.results(), tmp_path / "all.html").partition("like alerts")[2][:400]
    html = report(studied.results(engine="worn"), tmp_path / "worn.html")
    assert "<b>burnt valve</b> on an engine at another site" in html
    assert not re.search("broken|South", html)


def test_no_results_yet(plant, tmp_path):
    assert "No engine has been heard from" in report(plant.folder, tmp_path / "report.html")
    assert all(
        sheet(plant.folder, tmp_path, name) == [] for name in ("engines", "alerts", "days", "verdicts")
    )


@pytest.mark.parametrize(("count", "end"), [(1, "00:00:00"), (10, "00:00:05")])
def test_a_few_seconds_of_a_recording_with_no_closed_minute(plant, tmp_path, count, end):
    plant.start = datetime(2000, 1, 1, tzinfo=UTC)
    plant.windows("bench.wav", [step / 2 for step in range(count)], "lean")
    html = report(plant.results(), tmp_path / "report.html")
    assert f"1 Jan 2000 00:00:00 to 1 Jan 2000 {end}" in html
    assert f"{count / 2:g} s of running" in html
    assert "Verdict: lean" in html


def test_names_stay_distinct_and_plain_text(plant, names, tmp_path):
    for name in names:
        plant.engine(name, site=name)
        plant.run(name, [0], label=name)
        plant.alert(name, 0)
    html = report(plant.results(), tmp_path / "report.html")
    assert "<script" not in html
    assert '<span class="name">&lt;b&gt;</span>' in html
    cells = {row["engine"] for row in sheet(plant.folder, tmp_path)}
    assert {cell.removeprefix("'") for cell in cells} == set(names)
    assert cells >= {"'007", "7", "Süd 1", "'=1+1", "''=1+1"}


def test_a_sheet_needs_a_csv_file(busy, tmp_path):
    with pytest.raises(InputError, match="--sheet"):
        write_report(busy.folder, tmp_path / "report.html", sheet="alerts")


def test_a_report_during_writes_and_compaction_counts_each_row_once(plant, tmp_path, monkeypatch):
    monkeypatch.setattr(swap, "QUIET_S", 0.01)
    written = [0]

    def work():
        for minute in range(12):
            plant.run("a", [minute])
            plant.commit()
            written[0] += 1
            Compactor(plant.folder, Storage()).tidy(time.time_ns() + 10**14)

    worker = threading.Thread(target=work)
    worker.start()
    while worker.is_alive():
        least = written[0]
        minutes = sum(int(row["windows"]) for row in sheet(plant.folder, tmp_path)) / 750
        assert least <= minutes <= written[0] + 1
        worker.join(0.03)
    assert [row["windows"] for row in sheet(plant.folder, tmp_path)] == ["9000"]
