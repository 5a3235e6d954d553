"""The package as a user gets it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from tests.support.harness import table

ROOT = Path(__file__).parents[2]
FOLDERS = ["cli", "common", "fleet", "lab", "operators", "schemas", "storage", "stream"]
IN_TURN = """
import sys
from crankwatch.cli.main import main
for command in sys.argv[1:]:
    sys.argv[1:] = command.split()
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise
"""


def test_the_demo_names_the_failing_engine_from_a_read_only_wheel_on_a_plain_processor(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = {f"crankwatch/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
        wheel.extractall(site)

    for folder in {path.parent for path in site.rglob("*.py")}:
        (folder / "__pycache__").touch()  # as good as read-only, even to root

    def crankwatch(*commands):
        """-S keeps the editable install out of sight. A generic processor has no AVX of any kind."""
        settings = {
            "PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")]),
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "NUMBA_CPU_NAME": "generic",
        }
        command = [sys.executable, "-S", "-c", IN_TURN, *commands]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True, timeout=240
        )

    def compiled():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/**/*.nb[ic]")}

    done = crankwatch("demo --engines 3 --duration 1 --out out")

    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert "Dashboard: http://127.0.0.1:" in done.stdout
    assert (
        "genset-03 (fault, raised): The model, trained on simulated engines, finds valve_clearance"
        in done.stdout
    )
    assert "genset-03 (fault, raised): Cylinder 1 has a wide valve clearance" in done.stdout
    assert set(table(tmp_path / "out", "alerts")["engine"]) == {"genset-03"}
    assert "genset-03" in (tmp_path / "out/report.html").read_text()

    cached = compiled()
    simulate = "simulate --out in --engines 1 --condition healthy --duration 1"
    assert crankwatch(simulate, "analyze in --out again --model out/simulated.model").returncode == 0
    assert len(table(tmp_path / "again", "windows")) > 10
    assert cached and compiled() == cached
