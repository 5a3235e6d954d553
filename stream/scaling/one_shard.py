"""Runs one shard's worker in this process."""

import gc
import threading
from collections.abc import Callable
from contextlib import nullcontext

from ...operators.monitor.detector import page_hinkley
from ...schemas.tables import Row
from ..metrics import serving
from ..shard import Shard
from ..worker import Worker

OnCommit = Callable[[list[Row]], None]


def run_shard(
    shard: Shard,
    metrics: str | None,
    stop: threading.Event,
    on_ready: Callable[[], None],
    on_commit: OnCommit | None = None,
) -> None:
    with (
        Worker(shard, on_commit) as worker,
        serving(worker.metrics, metrics, shard.index) if metrics else nullcontext(),
    ):

        def ready() -> None:
            on_ready()
            threading.Thread(target=page_hinkley).start()
            gc.freeze()  # or each full collection walks the compiler's objects, and stalls the stream
            gc.set_threshold(50_000)  # a batch's objects are freed by their counts, and need no collection

        worker.run(stop, ready)
