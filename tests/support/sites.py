"""Sites and a head office on loopback, and a thin link between them."""

import select
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.config.head_office import HeadOffice
from crankwatch.storage.parquet import create_tables
from crankwatch.storage.tables import reading
from crankwatch.stream.sites.collect import collect
from crankwatch.stream.sites.lanes import UP, forwarded
from crankwatch.stream.sites.uplink import forwarding
from tests.support.harness import Mosquitto, Run, table, until

SAMPLED = "broadband", "events", "context"


class Collect(Run):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.command[1] = "collect"


class Link:
    """A port in front of another. It counts what passes, and can be slow, cut or silently stalled."""

    def __init__(self, port, bytes_a_second=float("inf")):
        self.upstream_port, self.bytes_a_second = port, bytes_a_second
        self.is_cut = self.is_stalled = False
        self.bytes = self.segments = 0

    def __enter__(self):
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_cut = True
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._server.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self.upstream_port)) as broker:
            down = threading.Thread(target=self._relay, args=(broker, client), daemon=True)
            down.start()
            self._relay(client, broker)
            down.join()

    def _relay(self, source, target):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.is_cut:
                if self.is_stalled:
                    time.sleep(0.05)
                elif select.select([source], [], [], 0.05)[0]:
                    if not (data := source.recv(1400)):
                        break
                    time.sleep(len(data) / self.bytes_a_second)
                    target.sendall(data)
                    self.bytes, self.segments = self.bytes + len(data), self.segments + 1
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


def secure_broker(folder, certificate, key, *sites):
    """With the ACL that we ship. Each user's password is in a file of its name."""
    (folder / "users").touch(0o600)
    for user in ("head-office", *sites):
        subprocess.run(["mosquitto_passwd", "-b", folder / "users", user, f"{user}-secret"], check=True)
        (folder / f"{user}.password").write_text(f"{user}-secret\n")
    acl = Path(__file__).parents[2] / "deploy/head-office/acl"
    settings = f"certfile {certificate}", f"keyfile {key}", f"password_file {folder}/users", f"acl_file {acl}"
    return Mosquitto(folder, *settings, "use_username_as_clientid true", persistent=False)


@contextmanager
def head_office(url, results, model=None, **settings):
    """`collect` in a thread. An error there is raised at the end."""
    stop, ready = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(collect, Fleet(broker=Broker(url), **settings), results, stop, ready.set, model)
        try:
            until(lambda: ready.is_set() or running.done())
            yield
        finally:
            stop.set()
            running.result()


@contextmanager
def site(url, results, name="north", fleet=None, **settings):
    """A site's end of the link, with no worker."""
    fleet = fleet or Fleet(broker=Broker(url))
    create_tables(results)
    with forwarding(replace(fleet, head_office=HeadOffice(url, site=name, **settings)), results) as start:
        start()
        yield


def differences(office, *sites):
    """The tables in which head office has other rows than its sites. Of a sampled one it may lack some."""
    different = []
    for name in (name for lane in UP for name in lane.tables):
        own = pl.concat([_comparable(folder, name) for folder in sites])
        got = _comparable(office, name, is_office=True)
        key = [column for column, kind in own.schema.items() if kind != pl.List]
        if name in SAMPLED:
            is_same = got.join(own, on=key, how="semi", nulls_equal=True).unique(key).height == got.height
            is_same &= set(got["engine"]) == set(own["engine"])
        else:
            is_same = forwarded(name, own.lazy()).collect().sort(key).equals(got.sort(key))
        different += [] if is_same else [name]
    return different


def _comparable(results, name, is_office=False):
    """Without head office's own rows, and the columns to which it adds the site."""
    with reading(results):
        rows = table(results, name)
    if is_office and name in ("rejects", "destinations"):
        rows = rows.filter(pl.col("topic" if name == "rejects" else "destination").str.contains(": "))
    return rows.drop("site", "topics", "topic", "destination", strict=False)
