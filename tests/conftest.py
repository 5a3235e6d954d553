import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

CRANKWATCH = str(Path(sys.executable).with_name("crankwatch"))


def absent(reason):
    """Skip for want of something outside the project. CI provides everything, so there it is a failure."""
    if os.environ.get("CRANKWATCH_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(*names):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"])
    found = [found for name in names if (found := shutil.which(name, path=path))]
    return found[0] if found else absent(f"{names[0]} is not installed")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("CRANKWATCH_DATA")
    if not folder or not Path(folder).is_dir():
        absent("CRANKWATCH_DATA does not name the folder of real recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def chromium():
    return program("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def crankwatch():
    """Run the installed command, and check how it exits."""

    def run(*arguments, fails=False):
        done = subprocess.run([CRANKWATCH, *map(str, arguments)], capture_output=True, text=True, timeout=240)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode != 0) == fails, done.stderr
        return done

    return run
