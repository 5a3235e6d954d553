"""A large simulated fleet as MQTT traffic, made cheaply enough to share a machine with the worker."""

import socket
import struct
import threading
import time
from contextlib import suppress
from functools import cache
from itertools import product

import msgspec

from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.lab.training import train
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.fleet_file import Fleet
from crankwatch.schemas.signals import Crank, Frame

SCALE = 0.02  # m/s² for one step of int16
LOOP_S, SOURCES = 12, 8


@cache
def labelled_windows(rpm=1600, rate_hz=25_600, labels=None, engines=8):
    """Every condition of the diesel, on engines other than those of the load."""
    windows, truth = [], []
    for seed, label in product(range(100, 100 + engines), labels or DIESEL.labels):
        engine = SimulatedEngine(f"{seed}-{label}", seed=seed, rate_hz=rate_hz, speed="rpm")
        cut = list(cut_windows(engine.run(40 * 120 / rpm, rpm=rpm, condition=label), Fleet()))
        windows += cut
        truth += [label] * len(cut)
    return windows, truth


def trained_model(**options):
    return train(*labelled_windows(**options), simulated=True)


class Load:
    """Each engine loops one of a few simulated ones: 100 ms frames, and 10 crank messages a second."""

    def __init__(self, engines, *, rpm=1600, rate_hz=25_600, json=False):
        self.engines, self.rate_hz, self.step = engines, rate_hz, 0
        self.codec = msgspec.json if json else msgspec.msgpack
        self.start_s, self.rpm = None, rpm
        self.sources = []
        for seed in range(SOURCES):
            messages = list(
                SimulatedEngine("e", seed=seed, rate_hz=rate_hz, speed="rpm").run(LOOP_S, rpm=rpm)
            )
            frames = [
                (m.samples / SCALE).clip(-32767, 32767).astype("<i2")
                for m in messages
                if isinstance(m, Frame)
            ]
            packed = [msgspec.Raw(self.codec.encode(f.tolist() if json else f.tobytes())) for f in frames]
            self.sources.append(
                list(zip(packed, [m.rpm for m in messages if isinstance(m, Crank)], strict=True))
            )

    def messages(self, engines):
        """Topics and payloads that are due now: the frame that has just ended, and a speed reading."""
        index = self.step * round(self.rate_hz / 10)
        for engine in engines:
            t, source = self.start_s + (self.step + engine % 10 / 10) / 10, self.sources[engine % SOURCES]
            samples, rpm = source[self.step % len(source)]
            frame = {"t": t - 0.1, "rate": self.rate_hz, "index": index, "scale": SCALE, "dtype": "int16"}
            yield f"crankwatch/genset-{engine}/accel/head", self.codec.encode(frame | {"samples": samples})
            yield f"crankwatch/genset-{engine}/crank", self.codec.encode({"t": t, "rpm": rpm, "load": 1.0})

    def play(self, wire, seconds, speed=1.0):
        """Publish at `speed` times real time, with the engines spread over each 100 ms."""
        began = time.monotonic()
        self.start_s = self.start_s or time.time()
        for step in range(round(seconds * 10)):
            for part in range(10):
                time.sleep(max(began + (step + part / 10) / 10 / speed - time.monotonic(), 0))
                wire.send(self.messages(range(part, self.engines, 10)))
            self.step += 1

    @property
    def cycles(self):
        """How many have been sent, but for the last part of one from each engine."""
        return self.engines * self.step / 10 * self.rpm / 120


def sized(body):
    length, size = bytearray(), len(body)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return b"%b%c%b" % (length, size, body)


class Wire:
    """Publishes at QoS 1 on a bare socket, at a tenth of an MQTT library's cost."""

    def __init__(self, port):
        self.socket, self.sent = socket.create_connection(("127.0.0.1", port)), 0
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(b"\x10" + sized(b"\x00\x04MQTT\x04\x02\x00\x00\x00\x00"))
        threading.Thread(target=self._discard, daemon=True).start()

    def send(self, messages):
        packets = []
        for topic, payload in messages:
            self.sent += 1
            head = (
                struct.pack(">H", len(name := topic.encode()))
                + name
                + struct.pack(">H", self.sent % 65535 + 1)
            )
            packets.append(b"\x32" + sized(head + payload))
        self.socket.sendall(b"".join(packets))

    def _discard(self):
        with suppress(OSError):
            while self.socket.recv(65536):
                pass
