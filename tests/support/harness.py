"""Real brokers and workers on loopback, for the benchmarks and the tests."""

import argparse
import getpass
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import polars as pl
import psutil

from crankwatch.stream.mqtt.embedded_broker import free_port

CRANKWATCH = str(Path(sys.executable).with_name("crankwatch"))
MOSQUITTO = shutil.which(
    "mosquitto", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"])
)


def until(condition, timeout_s=90):
    began = time.monotonic()
    while not (result := condition()):
        if (waited_s := time.monotonic() - began) > timeout_s:
            raise TimeoutError("the condition never came true")
        time.sleep(min(0.01 + waited_s / 2, 0.1))
    return result


def run_parts(about, *parts):
    """Run those that the command line names, or all."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(named), help=", ".join(named))
    sys.stdout.reconfigure(line_buffering=True)
    for name in parser.parse_args().parts:
        named[name]()


@cache
def _scratch_root():
    return tempfile.TemporaryDirectory()


def scratch():
    """A new folder, which lasts until this process ends."""
    return Path(tempfile.mkdtemp(dir=_scratch_root().name))


def least_s(call, runs=3):
    """The least CPU time of several calls."""
    times_s = []
    for _ in range(runs):
        began = time.process_time()
        call()
        times_s.append(time.process_time() - began)
    return min(times_s)


def table(results, name):
    return pl.scan_parquet(f"{results}/{name}/**/*.parquet").collect()


def count(results, name):
    """None while compaction swaps the files under the scan."""
    with suppress(OSError, pl.exceptions.ComputeError):
        return pl.scan_parquet(f"{results}/{name}/**/*.parquet").select(pl.len()).collect().item()


def make_certificate(folder):
    """A self-signed one for loopback, and its key."""
    files = str(folder / "broker.pem"), str(folder / "broker.key")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files


class Process:
    process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)


class Mosquitto(Process):
    def __init__(self, folder, *settings, persistent=True):
        self.port, self.config = free_port(), Path(folder) / "mosquitto.conf"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        lines = [
            f"user {getpass.getuser()}",
            f"persistence {str(persistent).lower()}",
            f"persistence_location {folder}/",
            "autosave_interval 5",
            "max_queued_messages 0",
            "set_tcp_nodelay true",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        self.config.write_text("\n".join(lines) + "\n")

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.config], stderr=subprocess.DEVNULL)
        until(self._listens, 30)
        return self

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Run(Process):
    """`crankwatch run`. Its stderr goes to `log`."""

    popen = subprocess.Popen

    def __init__(self, url, results, *options, env=None):
        self.command = [CRANKWATCH, "run", "--broker", url, "--out", str(results), *map(str, options)]
        self.log, self.env = Path(f"{results}.log"), os.environ | (env or {})

    def start(self):
        with self.log.open("a") as log:
            self.process = self.popen(
                self.command, stdout=subprocess.PIPE, stderr=log, text=True, env=self.env
            )
        if (
            not select.select([self.process.stdout], [], [], 180)[0]
            or "ready" not in self.process.stdout.readline()
        ):
            self.stop(signal.SIGKILL)
            raise RuntimeError(self.log.read_text())
        threading.Thread(target=self.process.stdout.read, daemon=True).start()
        return self

    def cpu_s(self):
        """Of the command and its workers."""
        process = psutil.Process(self.process.pid)
        return sum(sum(one.cpu_times()[:2]) for one in [process, *process.children(recursive=True)])

    def memory_mb(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6


@contextmanager
def only_311(broker):
    """A port in front of `broker` that turns MQTT 5 away as an older broker does. Gives its URL."""

    def relay(client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", broker.port)) as upstream:
            connect = client.recv(65536)
            if b"MQTT\x05" in connect:
                return client.sendall(b"\x20\x02\x00\x01")
            for end in (client, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upstream.sendall(connect)
            while data := (source := select.select([client, upstream], [], [])[0][0]).recv(65536):
                (upstream if source is client else client).sendall(data)

    def accept(server):
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=(server.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, args=(server,), daemon=True).start()
        yield f"mqtt://127.0.0.1:{server.getsockname()[1]}"
