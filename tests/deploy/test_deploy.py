"""The broker's configuration as shipped, but for its paths and its address."""

import getpass
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from crankwatch.common.errors import InputError
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.messages import make_frame
from crankwatch.stream.metrics import Metrics
from crankwatch.stream.mqtt.embedded_broker import free_port
from crankwatch.stream.publisher import publish
from tests.support.harness import Mosquitto, Run, count, until

DEPLOY = Path(__file__).parents[2] / "deploy"


def frames(engine, numbers):
    noise = np.random.default_rng(0).normal(size=100)
    return [
        make_frame(engine, "x", 10**15 + n * 10**5, 1000, noise, index=n * 100, rpm=1200) for n in numbers
    ]


def test_it_keeps_a_long_queue_through_a_restart_and_gateways_to_their_engines(
    has_mosquitto, certificate, tmp_path
):
    broker, results, secret = Mosquitto(tmp_path), tmp_path / "results", tmp_path / "secret"
    shipped = (DEPLOY / "mosquitto/mosquitto.conf").read_text().replace("8883", f"{broker.port} 127.0.0.1")
    shipped = shipped.replace("/etc/mosquitto/acl", str(DEPLOY / "mosquitto/acl"))
    broker.config.write_text(
        f"user {getpass.getuser()}\n" + re.sub("/(etc|var/lib)/mosquitto(/certs)?", str(tmp_path), shipped)
    )
    secret.write_text("s3cret")
    (tmp_path / "passwords").write_text("crankwatch:s3cret\ngenset-02:s3cret\ngateway-north:s3cret\n")
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True)
    (config := tmp_path / "fleet.toml").write_text(
        '[broker]\nca_file = "broker.pem"\npassword_file = "secret"\n'
    )

    def user(name):
        return Broker(f"mqtts://127.0.0.1:{broker.port}", name, str(secret), certificate[0])

    with (
        broker,
        Run(
            f"mqtts://crankwatch@127.0.0.1:{broker.port}",
            results,
            "--config",
            config,
            "--metrics",
            free_port(),
        ) as worker,
    ):
        publish(frames("genset-01", range(50)), user("gateway-north"), 0)
        assert worker.stop() == 0
        publish(frames("genset-02", range(3000)), user("genset-02"), 0)
        with pytest.raises(InputError, match="refused"):
            publish(frames("genset-01", range(50, 60)), user("genset-02"), 0)
        with pytest.raises(InputError, match="refused"):
            publish([], user(None))
        broker.stop()
        broker.start()
        worker.start()
        until(lambda: count(results, "windows") == 3050)
    assert "s3cret" not in worker.log.read_text()


def test_the_alert_rules_name_metrics_that_exist():
    served = Metrics().answer("/metrics")[1].decode()
    names = re.findall(r"crankwatch_\w+", (DEPLOY / "prometheus/rules.yaml").read_text())
    assert names
    assert all(f"\n{name} " in served for name in names)


def test_the_queue_limit_fits_the_32_bits_that_mosquitto_reads():
    limit = re.search(r"^max_queued_bytes (\d+)", (DEPLOY / "mosquitto/mosquitto.conf").read_text(), re.M)
    assert 0 < int(limit[1]) < 2**31
