import gc
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.harness import CRANKWATCH, MOSQUITTO, Mosquitto, make_certificate

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(10_000)  # as in the commands


def absent(reason):
    """Skip a test that lacks an outside program. CI provides everything, so there it is a failure."""
    if os.environ.get("CRANKWATCH_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("CRANKWATCH_DATA")
    if not folder or not Path(folder).is_dir():
        absent("CRANKWATCH_DATA does not name the folder of real recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def chromium():
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    return next(filter(None, found), None) or absent("chromium is not installed")


@pytest.fixture
def has_namespaces():
    from tests.support.isolation import can_isolate

    return can_isolate() or absent("Ray may run only in a network namespace, and none can be made here")


@pytest.fixture
def has_mosquitto():
    return MOSQUITTO or absent("mosquitto is not installed")


@pytest.fixture
def mosquitto(has_mosquitto, tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


@pytest.fixture
def certificate(tmp_path):
    return make_certificate(tmp_path) if shutil.which("openssl") else absent("openssl is not installed")


@pytest.fixture(scope="session")
def crankwatch():
    """Run the installed command, and check how it exits."""

    def run(*arguments, fails=False):
        done = subprocess.run([CRANKWATCH, *map(str, arguments)], capture_output=True, text=True, timeout=240)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode != 0) == fails, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def weed():
    return shutil.which("weed") or absent("weed (seaweedfs) is not installed")
