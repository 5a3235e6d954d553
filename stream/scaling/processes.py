"""Runs each shard in a process of its own, and starts it again if it dies or freezes."""

import logging
import multiprocessing
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_int
from multiprocessing.connection import Connection, wait

from ...common.errors import InputError
from ..logs import log_to_stderr
from ..shard import Shard
from .one_shard import run_shard

log = logging.getLogger(__name__)

_SPAWN = multiprocessing.get_context("spawn")
_RESTART_S, _POLL_S, _STOP_S = 1.0, 0.1, 60
FROZEN_S = 20


def _serve(shard: Shard, metrics: str | None, parent: Connection, beats: c_int) -> None:
    """Send None when ready, or the words of an error. Stop at a word from the parent, or when it is gone."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):  # a terminal and systemd signal the whole group
        signal.signal(number, lambda *_: stop.set())

    def beat() -> None:
        while not wait([parent], 1):
            beats.value += 1
        stop.set()

    threading.Thread(target=beat, daemon=True).start()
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
        self._beats, self._last_beat, self._silent_s = _SPAWN.RawValue(c_int), 0, 0.0
        self.process = _SPAWN.Process(target=_serve, args=(shard, metrics, theirs, self._beats))
        self.process.start()
        theirs.close()

    def alive(self) -> bool:
        """Raises the error that ended it, if any."""
        with suppress(EOFError, ConnectionError):
            while self.pipe.poll():
                if error_text := self.pipe.recv():
                    raise InputError(error_text)
                self.ready = True
        return self.process.is_alive()

    def kill_if_frozen(self) -> None:
        """Call it at each poll. Counting polls excuses the time that we were frozen too."""
        silent, self._last_beat = self._beats.value == self._last_beat, self._beats.value
        self._silent_s = self._silent_s + _POLL_S if silent and self.ready else 0
        if self._silent_s > FROZEN_S:
            log.warning("worker %d has been frozen for %d s", self.shard.index, FROZEN_S)
            self.process.kill()
            self._silent_s = 0


def run_processes(
    shards: list[Shard], metrics: str | None, stop: threading.Event, on_ready: Callable[[], None]
) -> None:
    children, started = [_Child(shard, metrics) for shard in shards], False
    try:
        while not stop.wait(_POLL_S):
            for index, child in enumerate(children):
                child.kill_if_frozen()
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
            child.process.join(_STOP_S)
            child.process.kill()
    for child in children:
        child.alive()
