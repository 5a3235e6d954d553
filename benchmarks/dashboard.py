"""How fast pages and reports come, and a new alert shows: python -m benchmarks.dashboard [ENGINESxDAYS...]"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import sync_playwright

from crankwatch.schemas.tables.alerts import AlertRow
from crankwatch.storage.parquet import append
from crankwatch.storage.partitions import written_ns
from crankwatch.storage.tables import is_merged
from tests.support.harness import CRANKWATCH
from tests.support.made_up_fleet import make_fleet

ENGINE_PAGES = [f"/engine{tab}?name=genset-0003&" for tab in ("", "/trends", "/signal", "/history")]
PAGES = ["/?", *ENGINE_PAGES, "/alerts?", "/history?", "/data?"]


def with_children(pid):
    return [process := psutil.Process(pid), *process.children()]


def cpu_s(pid):
    return sum(sum(one.cpu_times()[:2]) for one in with_children(pid))


def peak_mb(pid):
    statuses = (Path(f"/proc/{one.pid}/status").read_text() for one in with_children(pid))
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1000


@contextmanager
def dashboard(results):
    with subprocess.Popen(
        [CRANKWATCH, "serve", results, "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address, before = server.stdout.readline().split()[-1], None
            while before != (before := round(cpu_s(server.pid), 1)):  # until it has finished starting
                time.sleep(1)
            yield address, server.pid
        finally:
            server.terminate()


def visit(address, pid, results):
    """Seconds on the clock and of CPU, after a new commit, as a live worker leaves no two visits alike."""
    for table in "windows", "minutes", "measures", "broadband":
        commits = [file for file in (results / table).glob("*/[1-9]*") if not is_merged(file)]
        if newest := max(commits, default=None):
            shutil.copy(
                next((results / table).glob("*/0-empty*")),
                newest.with_stem(f"{written_ns(newest)}-{uuid.uuid4().hex}"),
            )
    started, cpu = time.perf_counter(), cpu_s(pid)
    httpx.get(address, timeout=600, trust_env=False).raise_for_status()
    return time.perf_counter() - started, cpu_s(pid) - cpu


def time_pages(results, address, pid):
    print(f"  the server warms up in {cpu_s(pid):.1f} s of CPU")
    for page, period in [*product(PAGES, ("24h", "30d")), (PAGES[0], "365d")]:
        first, *later = (visit(f"{address}{page}last={period}", pid, results) for _ in range(4))
        wall, cpu = map(statistics.median, zip(*later, strict=True))
        print(
            f"  {page.partition('?')[0]:15} {period:4}  first {first[0]:.2f} s ({first[1]:.2f} CPU)"
            f"  later {wall:.2f} s ({cpu:.2f} CPU)  {peak_mb(pid):.0f} MB"
        )


def time_report(results):
    started = time.perf_counter()
    with subprocess.Popen(
        [CRANKWATCH, "report", results, "--out", results / "report.html"], stdout=subprocess.DEVNULL
    ) as report:
        memory_mb = 0
        # A child's ru_maxrss starts from its parent's, so ask the process itself while it lives.
        while not (ended := os.wait4(report.pid, os.WNOHANG))[0]:
            with suppress(IndexError):
                memory_mb = peak_mb(report.pid)
            time.sleep(0.02)
    _, status, usage = ended
    assert status == 0
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"  report  {wall:.1f} s ({cpu:.1f} CPU)  {memory_mb:.0f} MB")


def time_alerts(results, address):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        delays = []
        for number in range(5):
            time_us = time.time_ns() // 1000
            message = f"Alert {time_us}"
            words = "limit", "velocity", "raised", "critical", message
            append(results, [AlertRow(f"genset-{number:04}", time_us, message, *words, time_us)])
            page.get_by_text(message).wait_for(timeout=60_000)
            delays.append(time.time() - time_us / 1e6)
        print(f"  a new alert shows on the open fleet page after at most {max(delays):.1f} s")


def measure(results):
    time_report(results)
    with dashboard(results) as (address, pid):
        time_pages(results, address, pid)
        time_alerts(results, address)


if __name__ == "__main__":
    for size in sys.argv[1:] or ["200x30", "2000x30"]:
        engines, days = map(int, size.split("x"))
        print(f"{engines} engines, {days} days")
        with tempfile.TemporaryDirectory() as folder:
            make_fleet(Path(folder), engines, days)
            measure(Path(folder))
