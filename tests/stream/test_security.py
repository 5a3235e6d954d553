import subprocess

import pytest
from msgspec.structs import replace

from crankwatch.common.errors import InputError
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.messages import make_crank
from crankwatch.stream.mqtt.address import PASSWORD_VARIABLE, address_of
from crankwatch.stream.mqtt.connection import connect
from crankwatch.stream.publisher import publish
from tests.support.forked import ForkedRun
from tests.support.harness import Mosquitto, count, until


def connects(broker):
    with connect(broker) as client:
        return client.accepted


def test_tls_verifies_the_broker_and_presents_our_certificate(has_mosquitto, certificate, tmp_path):
    certificate, key = certificate
    files = [f"cafile {certificate}", f"certfile {certificate}", f"keyfile {key}"]
    with Mosquitto(tmp_path, "allow_anonymous true", "require_certificate true", *files) as server:
        good = Broker(
            f"mqtts://127.0.0.1:{server.port}", ca_file=certificate, cert_file=certificate, key_file=key
        )
        assert connects(good)
        for change, cause in [
            ({"ca_file": None}, "not trusted"),
            ({"url": f"mqtts://localhost:{server.port}"}, "not trusted"),
            ({"cert_file": None}, "certificate|can't reach"),
            ({"url": server.url}, "not encrypted"),
            ({"key_file": "nowhere.pem"}, "nowhere.pem"),
        ]:
            with pytest.raises(InputError, match=cause):
                connects(replace(good, **change))


def test_a_password_comes_from_the_environment_or_a_file_and_is_never_shown(
    has_mosquitto, tmp_path, monkeypatch
):
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "watch", "s3cret"], check=True)
    (tmp_path / "password").write_text("s3cret\n")
    with Mosquitto(tmp_path, f"password_file {tmp_path}/users") as server:
        broker = Broker(f"mqtt://watch@127.0.0.1:{server.port}")
        assert connects(replace(broker, password_file=str(tmp_path / "password")))
        monkeypatch.setenv(PASSWORD_VARIABLE, "s3cret")
        assert connects(broker)
        monkeypatch.setenv(PASSWORD_VARIABLE, "s3cret-too")
        with pytest.raises(InputError, match="refused us") as refusal:
            connects(broker)
    assert "s3cret" not in str(refusal.value)


def test_a_worker_that_may_only_read_works_and_says_so(has_mosquitto, tmp_path):
    (tmp_path / "acl").write_text("topic read crankwatch/#\ntopic write crankwatch/+/crank\n")
    with Mosquitto(tmp_path, "allow_anonymous true", f"acl_file {tmp_path}/acl") as server:
        with ForkedRun(server.url, tmp_path / "results") as worker:
            publish([make_crank("e", 10**15, rpm=900)], server.url)
            until(lambda: count(tmp_path / "results", "engines"))
            assert worker.stop() == 0
    assert worker.log.read_text().count("ACL") == 1


@pytest.mark.parametrize(
    "url",
    ["mqtt://u:s3cret@localhost", "mqtt://u:s3cret/x@localhost", "http://u:s3cret@localhost", "u:s3cret"],
)
def test_no_error_repeats_a_password_in_a_url(url):
    with pytest.raises(InputError) as refusal:
        address_of(Broker(url))
    assert "s3cret" not in str(refusal.value)
