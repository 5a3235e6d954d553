import pytest

from crankwatch import fleet
from crankwatch.common.errors import InputError
from crankwatch.fleet import actions
from crankwatch.lab.training.train import train
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.config.head_office import HeadOffice
from crankwatch.schemas.messages import encode
from crankwatch.schemas.model import load_model, save_model
from crankwatch.schemas.parcels import topic_of
from crankwatch.schemas.signals import Window
from crankwatch.storage.backup import back_up
from crankwatch.stream.mqtt.connection import connect
from crankwatch.stream.sites.office_connection import checked_settings
from tests.support.forked import ForkedRun
from tests.support.harness import Mosquitto, count, table, until
from tests.support.sites import Collect, differences, head_office, secure_broker
from tests.support.working import NOISE, frames, send


class ForkedCollect(Collect, ForkedRun):
    pass


def test_a_site_reports_over_tls_and_takes_actions_and_a_model(has_mosquitto, certificate, tmp_path):
    north, office, model = tmp_path / "north", tmp_path / "office", tmp_path / "model"
    windows = [
        Window("e", "x", 0, 10_000, noise.astype("f4"), 1200) for noise in [*NOISE[:30], *3 * NOISE[:30]]
    ]
    save_model(train(windows, ["healthy"] * 30 + ["knock"] * 30), model)
    (tmp_path / "local").mkdir()
    central = secure_broker(tmp_path, *certificate, "north")
    url, trust = f"mqtts://127.0.0.1:{central.port}", f'ca_file = "{certificate[0]}"\n'
    (tmp_path / "office.toml").write_text(
        f'[broker]\n{trust}username = "head-office"\npassword_file = "head-office.password"'
    )
    (tmp_path / "north.toml").write_text(
        f'[head_office]\n{trust}url = "{url}"\nsite = "north"\npassword_file = "north.password"\n'
        "[engines.e.limits]\nacceleration_m_s2 = { warning = 1 }"
    )
    with (
        central,
        Mosquitto(tmp_path / "local", persistent=False) as local,
        ForkedCollect(url, office, "--config", tmp_path / "office.toml", "--model", model) as collector,
        ForkedRun(local.url, north, "--config", tmp_path / "north.toml") as worker,
    ):
        until(lambda: "from head office" in worker.log.read_text())
        send(local.url, map(encode, frames(range(400))))
        until(lambda: count(office, "alerts"))
        actions.acknowledge(fleet.Results(office), table(office, "alerts")["id"][0])
        until(lambda: count(office, "applied"))
        assert worker.stop() == collector.stop() == 0

        answers = []
        with connect(checked_settings(load_fleet(tmp_path / "north.toml").head_office)) as client:
            client.publish(topic_of("south", "up", "alerts"), b"", answers.append)
            client.loop_until(lambda: answers)

        back_up(north, tmp_path / "restored")
        options = "--config", tmp_path / "north.toml", "--take-over"
        with ForkedRun(local.url, tmp_path / "restored", *options) as restored:  # while head office is down
            assert f"{load_model(model).id} from head office" in restored.log.read_text()
    assert answers == ["not authorized"]
    assert not differences(office, north)
    assert set(table(office, "minutes")["model"]) == {load_model(model).id}
    assert "acknowledged" in table(office, "alerts")["event"]
    assert "ERROR" not in worker.log.read_text() + collector.log.read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('site = "north"', "`url`"),
        ('url = "mqtts://office.example"', "site"),
        ('url = "mqtts://office.example"\nsite = "north/2"', "signs"),
        ('url = "mqtt://office.example"\nsite = "north"', "not be encrypted"),
        ('url = "mqtts://north@office.example"\nsite = "north"', "password_file"),
        ('url = "mqtts://office.example"\nsite = "north"\nca_file = "absent.pem"', "absent.pem"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, settings, cause):
    (tmp_path / "fleet.toml").write_text(f"[head_office]\n{settings}")
    with pytest.raises(InputError, match=cause):
        checked_settings(load_fleet(tmp_path / "fleet.toml").head_office)


def test_collect_refuses_a_sites_fleet_file(tmp_path):
    with (
        pytest.raises(InputError, match="a site's fleet file"),
        head_office(
            "mqtt://127.0.0.1:1", tmp_path, head_office=HeadOffice("mqtt://127.0.0.1:2", site="north")
        ),
    ):
        pass


def test_collect_says_that_it_has_a_sites_login(has_mosquitto, certificate, tmp_path):
    config = tmp_path / "office.toml"
    config.write_text(
        f'[broker]\nca_file = "{certificate[0]}"\nusername = "north"\npassword_file = "north.password"'
    )
    with (
        secure_broker(tmp_path, *certificate, "north") as central,
        ForkedCollect(
            f"mqtts://127.0.0.1:{central.port}", tmp_path / "office", "--config", config
        ) as collector,
    ):
        assert "log in as head office's user" in collector.log.read_text()
