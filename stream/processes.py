"""Runs each shard in a process of its own, and starts it again if it dies."""

import logging
import multiprocessing
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from ..schemas.errors import InputError
from .logs import log_to_stderr
from .running import run_shard
from .shard import Shard

log = logging.getLogger(__name__)

_SPAWN = multiprocessing.get_context("spawn")
_RESTART_S = 1.0


def _serve(shard: Shard, metrics: str | None, parent: Connection) -> None:
    """Send None when ready, or the words of an error. Stop at a word from the parent, or when it is gone."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):  # a terminal and systemd signal the whole group
        signal.signal(number, lambda *_: stop.set())
    threading.Thread(target=lambda: wait([parent]) and stop.set(), daemon=True).start()
    log_to_stderr()
    try:
        run_shard(shard, metrics, stop, lambda: parent.send(None))
    except (InputError, OSError) as error:
        with suppress(OSError):
            parent.send(str(error))


class _Child:
    def __init__(self, shard: Shard, metrics: str | None) -> None:
        self.shard, self.ready = shard, False
        self.pipe, theirs = _SPAWN.Pipe()
        self.process = _SPAWN.Process(target=_serve, args=(shard, metrics, theirs))
        self.process.start()
        theirs.close()

    def alive(self) -> bool:
        """Raises the error that ended it, if any."""
        with suppress(EOFError, ConnectionError):
            while self.pipe.poll():
                if complaint := self.pipe.recv():
                    raise InputError(complaint)
                self.ready = True
        return self.process.is_alive()


def run_processes(
    shards: list[Shard], metrics: str | None, stop: threading.Event, on_ready: Callable[[], None]
) -> None:
    children, started = [_Child(shard, metrics) for shard in shards], False
    try:
        while not stop.wait(0.1):
            for index, child in enumerate(children):
                try:
                    if child.alive():
                        continue
                    reason = f"ended with code {child.process.exitcode}"
                except InputError as error:
                    reason = str(error)
                if not started:
                    raise InputError(f"worker {index}: {reason}")
                if not stop.wait(_RESTART_S):  # the others go on, and the broker keeps this one's messages
                    log.warning("worker %d: %s; starting it again", index, reason)
                    child.process.join()
                    children[index] = _Child(child.shard, metrics)
            if not started and (started := all(child.ready for child in children)):
                on_ready()
    finally:
        for child in children:
            child.process.terminate()
        for child in children:
            child.process.join()
    for child in children:
        child.alive()
