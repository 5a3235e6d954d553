"""Runs the demo's broker, fleet, worker and dashboard together, and tells what happens."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from ..fleet.web.report import write_report
from ..fleet.web.server import serving
from ..lab.analysis.overview import alert_line
from ..lab.demo import HISTORY_S, DemoFleet, train_model
from ..schemas.model import save_model
from ..schemas.tables import Row
from ..schemas.tables.alerts import AlertRow
from ..stream.mqtt.embedded_broker import embedded_broker
from ..stream.publisher import Publisher
from ..stream.run import run_fleet
from .live import stop_signal
from .progress import progress


def show_demo(engines: int, seconds: float, results: Path, serve: bool) -> None:
    results.mkdir(parents=True, exist_ok=True)
    model, report = results / "simulated.model", results / "report.html"
    with progress() as show:
        save_model(train_model(show), model)

    def tell(rows: list[Row]) -> None:
        if alerts := [row for row in rows if isinstance(row, AlertRow)]:
            print(*map(alert_line, alerts), sep="\n", flush=True)
            write_report(results, report)
            print(f"See the report so far in {report}", flush=True)

    interrupted, finished, ready = stop_signal(), threading.Event(), threading.Event()
    with ExitStack() as stack:
        url = stack.enter_context(embedded_broker())
        demo = DemoFleet(engines, url)
        pool = stack.enter_context(ThreadPoolExecutor())
        working = pool.submit(
            run_fleet, demo.fleet, results, finished, ready.set, model=model, on_commit=tell
        )
        working.add_done_callback(lambda _: (ready.set(), interrupted.set()))
        stack.callback(finished.set)
        ready.wait()
        if serve:
            print(f"Dashboard: {stack.enter_context(serving(results, port=0))}")
        print(
            f"{engines} engines publish their last {HISTORY_S} s to {url}, then run for {seconds:g} s "
            f"(Ctrl-C stops). Watch {demo.faulty}: its valve clearance grows.",
            flush=True,
        )
        with Publisher(url, spool_bytes=16 * 2**20) as publisher:
            for message in demo.messages(seconds):
                if interrupted.is_set():
                    break
                publisher.send(message)
    working.result()
    write_report(results, report)
    print(f"Done. The report is {report}, and the results are in {results}.")
