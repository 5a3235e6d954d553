"""Commands in processes that are forked from one server, which saves each two seconds of loading."""

import multiprocessing
import os
import sys
from multiprocessing.connection import Connection

from tests.support.harness import Run

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.support.preloaded"])


def _main(command, stdout, stderr):
    from crankwatch.cli.main import main

    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    sys.argv, sys.stdout = command, os.fdopen(1, "w")
    main()


class _Fork:
    """As much of `subprocess.Popen` as `Run` uses."""

    def __init__(self, command, stderr, **_):
        ours, theirs = os.pipe()
        with Connection(theirs) as stdout, Connection(os.dup(stderr.fileno())) as log:
            self._process = FORKS.Process(target=_main, args=(command, stdout, log))
            self._process.start()
        self.pid, self.stdout = self._process.pid, os.fdopen(ours)

    def send_signal(self, how):
        if self._process.is_alive():
            os.kill(self.pid, how)

    def kill(self):
        self._process.kill()

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self._process.exitcode


class ForkedRun(Run):
    """It has short timers."""

    popen = _Fork
