"""How fast pages, questions and reports come: python -m benchmarks.dashboard [ENGINESxDAYS...]

Made-up results are kept and used again in FOLDER, if the environment names one.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import contextmanager, suppress
from itertools import count, product
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import sync_playwright

from crankwatch import fleet
from crankwatch.fleet.web.api import QUESTIONS
from crankwatch.schemas.tables.alerts import AlertRow
from crankwatch.storage.locks import CACHE
from crankwatch.storage.parquet import append
from crankwatch.storage.partitions import TRENDS, written_ns
from tests.support.harness import CRANKWATCH
from tests.support.made_up_fleet import TIMED, make_fleet

ENGINE_PAGES = [f"/engine{tab}?name=ENGINE&" for tab in ("", "/trends", "/signal", "/history")]
PAGES = ["/?", *ENGINE_PAGES, "/alerts?", "/history?", "/data?"]
ASKED = "import sys; from benchmarks.dashboard import ask; ask(*sys.argv[1:])"
FUNCTIONS = [
    *("worst_engines", "running_hours", "verdict_hours", "trends", "measure_trends", "alert_history"),
    *("history", "comparisons", "changes", "coverage", "rejects", "disk_use"),
]


@contextmanager
def made_up(engines, days, **more):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("FOLDER", scratch), f"{engines}x{days}")
        if not folder.exists():
            folder.mkdir(parents=True)
            make_fleet(folder, engines, days, **more)
        yield folder


def with_children(pid):
    return [process := psutil.Process(pid), *process.children()]


def cpu_s(*processes):
    return sum(sum(one.cpu_times()[:2]) for one in processes)


def peak_mb(pid):
    statuses = (Path(f"/proc/{one.pid}/status").read_text() for one in with_children(pid))
    return [int(status.partition("VmHWM:")[2].split()[0]) // 1000 for status in statuses]


@contextmanager
def dashboard(results):
    began, command = time.monotonic(), [CRANKWATCH, "serve", results, "--port", "0"]

    def tell(what):
        used_s = cpu_s(*with_children(server.pid))
        print(f"  the server {what} after {time.monotonic() - began:.1f} s ({used_s:.1f} CPU)", flush=True)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            tell("answers")
            for period in "7d", "30d":
                httpx.get(f"{address}/?last={period}", timeout=None, trust_env=False).raise_for_status()
            tell("has read the month")
            yield address, server.pid
        finally:
            server.terminate()


def visit(address, pid, results):
    """Seconds on the clock and of the server's CPU, after a commit, as no two live visits are alike."""
    for table in "windows", "status", "alerts", *TRENDS:
        if newest := max((results / table).glob("*/[1-9]*"), default=None):
            for earlier in newest.parent.glob("*-visit*"):
                earlier.unlink()
            name = f"{written_ns(newest)}-visit{uuid.uuid4().hex}.parquet"
            shutil.copy(next((results / table).glob("*/0-empty*")), newest.with_name(name))
    started, cpu = time.perf_counter(), cpu_s(server := psutil.Process(pid))
    httpx.get(address, timeout=None, trust_env=False).raise_for_status()
    return time.perf_counter() - started, cpu_s(server) - cpu


def time_pages(results, address, pid, engines, seconds=0):
    """At least three rounds. The visits go round the engines that have an alert. Only one has records."""
    times_s, began, rounds, numbers = defaultdict(list), time.monotonic(), 0, count()
    while (rounds := rounds + 1) <= 3 or time.monotonic() - began < seconds:
        for page, period in product(PAGES, ("24h", "30d")):
            worn = TIMED if "signal" in page else (TIMED + 25 * next(numbers)) % engines
            own = page.replace("ENGINE", f"genset-{worn:04}")
            times_s[page.partition("?")[0], period].append(
                visit(f"{address}{own}last={period}", pid, results)
            )
    print(f"  {rounds - 1} visits each: the median and the worst, on the clock and of CPU")
    for (page, period), own in times_s.items():
        figures = (f"{statistics.median(one):5.2f} {max(one):5.2f}" for one in zip(*own, strict=True))
        print(f"  {page:15} {period:4}", *figures, sep="   ")
    print(f"  the server's processes peaked at {peak_mb(pid)} MB", flush=True)


def time_api(results, address, pid):
    for question in QUESTIONS:
        took = (
            visit(f"{address}/api/{question}?last={period}", pid, results)[1] for period in ("24h", "30d")
        )
        print(f"  /api/{question:17}", *(f"{one:5.2f}" for one in took), "s of CPU for the day and the month")


def ask(folder, name):
    """In a new process, so that only the cache on disk helps."""
    began = time.process_time()
    getattr(fleet, name)(fleet.Results(folder))
    print(f"  fleet.{name:15} {time.process_time() - began:5.2f} s of CPU  {peak_mb(os.getpid())[0]} MB")


def time_command(title, *command):
    started = time.perf_counter()
    with subprocess.Popen(
        [CRANKWATCH, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as run:
        memory_mb = 0
        # A child's ru_maxrss starts from its parent's, so ask the process itself while it lives.
        while not (ended := os.wait4(run.pid, os.WNOHANG))[0]:
            with suppress(IndexError):
                memory_mb = peak_mb(run.pid)[0]
            time.sleep(0.1)
    _, status, usage = ended
    assert status == 0
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"  {title:15} {wall:.1f} s ({cpu:.1f} CPU)  {memory_mb} MB", flush=True)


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


def measure(results, engines):
    shutil.rmtree(results / CACHE, ignore_errors=True)
    for title in "first report", "later report":
        time_command(title, "report", results, "--out", results / "report.html")
    time_command("alerts", "alerts", results)
    for name in FUNCTIONS:
        subprocess.run([sys.executable, "-c", ASKED, results, name], check=True)
    with dashboard(results) as (address, pid):
        time_pages(results, address, pid, min(engines, 200))
        time_api(results, address, pid)
        time_alerts(results, address)


if __name__ == "__main__":
    for size in sys.argv[1:] or ["200x30", "2000x30"]:
        engines, days = map(int, size.split("x"))
        print(f"{engines} engines, {days} days", flush=True)
        with made_up(engines, days) as folder:
            measure(folder, engines)
