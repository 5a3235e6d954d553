"""What a release has stored opens whole, and goes on. Never remake an archive of a released format.

`python -m tests.stored.test_stored NAME` makes one, from a simulated engine.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from crankwatch.fleet import Results, open_alerts
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.model import load_model, save_model
from crankwatch.schemas.tables import TABLES
from crankwatch.stream.publisher import publish
from tests.support.harness import Mosquitto, Run, table
from tests.support.load import trained_model

HERE = Path(__file__).parent


def stream():
    """What was stored, and what follows."""
    engine = SimulatedEngine("e", rate_hz=6400, start_us=1_750_000_000_000_000)
    stored = [*engine.run(30, rpm=1600), *engine.run(20, rpm=1600, condition="fuel_supply_25")]
    return stored, list(engine.run(3, rpm=1600, condition="fuel_supply_25"))


def play(messages, broker, results):
    with Run(broker.url, results, "--model", results / "engine.model") as worker:
        publish(messages, broker.url, 0)
        assert worker.stop() == 0
    assert worker.log.read_text() == ""


@pytest.mark.parametrize("archive", sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
def test_results_model_and_checkpoint_go_on(archive, mosquitto, tmp_path):
    shutil.unpack_archive(archive, results := tmp_path / "results", filter="data")
    before = {name: table(results, name) for name in TABLES if (results / name).exists()}
    alerts = open_alerts(Results(results))
    assert len(before["windows"]) > 600
    assert len(alerts) > 0

    play(stream()[1], mosquitto, results)

    added = table(results, "windows").join(before["windows"], on="start", how="anti")
    assert len(added) >= 38
    assert added["health"].null_count() == 0  # the baseline is still there
    assert set(added["model"]) == set(before["windows"]["model"]) == {load_model(results / "engine.model").id}
    assert set(open_alerts(Results(results))["id"]) == set(alerts["id"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Mosquitto(folder) as broker:
        model = trained_model(rate_hz=6400, labels=("healthy", "fuel_supply_25"), engines=3)
        save_model(model, (results := Path(folder, "results")) / "engine.model")
        play(stream()[0], broker, results)
        shutil.make_archive(str(HERE / sys.argv[1]), "xztar", results)
