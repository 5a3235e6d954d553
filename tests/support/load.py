"""A large simulated fleet as MQTT traffic, made cheaply enough to share a machine with the worker."""

import socket
import struct
import threading
import time
from contextlib import suppress
from functools import cache
from itertools import product

import msgspec
import numpy as np
import soundfile

from crankwatch.lab.simulator.designs import DIESEL, TWIN
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.lab.training.train import train
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.model import save_model
from crankwatch.schemas.signals import Frame
from tests.support.harness import scratch

SCALE = 0.02  # m/s² for one step of int16
LOOP_S, SOURCES = 12, 8


def design_for(rpm):
    """The twin is the one that runs fast enough. No fleet file says so, so it is cut as a four-stroke."""
    return DIESEL if rpm <= DIESEL.rated_rpm else TWIN


@cache
def labelled_windows(rpm=1600, rate_hz=25_600, labels=None, engines=8):
    """Every condition of the design, on engines other than those of the load."""
    windows, truth, design = [], [], design_for(rpm)
    for seed, label in product(range(100, 100 + engines), labels or design.labels):
        engine = SimulatedEngine(f"{seed}-{label}", design=design, seed=seed, rate_hz=rate_hz, speed="rpm")
        cut = list(cut_windows(engine.run(40 * 120 / rpm, rpm=rpm, condition=label), Fleet()))
        windows += cut
        truth += [label] * len(cut)
    return windows, truth


def trained_model(method="hybrid", **options):
    return train(*labelled_windows(**options), method=method, simulated=True)


@cache
def model_file(rpm=1600, rate_hz=25_600, method="hybrid"):
    save_model(trained_model(method, rpm=rpm, rate_hz=rate_hz), path := scratch() / "model")
    return path


def write_wav(path, minutes, seed=0):
    """A healthy diesel at 1600 rpm. Its first ten minutes repeat."""
    messages = SimulatedEngine("e", seed=seed, speed="rpm").run(60 * min(minutes, 10), rpm=1600)
    signal = np.concatenate([message.samples for message in messages if isinstance(message, Frame)])
    soundfile.write(path, np.resize(signal, round(60 * minutes * 25_600)), 25_600, "FLOAT")
    return path


class Load:
    """Each engine loops one of a few simulated ones: 100 ms frames, and 10 crank messages a second."""

    def __init__(self, engines, *, rpm=1600, rate_hz=25_600, json=False, teeth=False):
        self.engines, self.rpm, self.rate_hz = engines, rpm, rate_hz
        self.codec = msgspec.json if json else msgspec.msgpack
        self.start_s, self.step = None, 0
        self.sources = [self._source(seed, "cam" if teeth else "rpm") for seed in range(SOURCES)]

    def _source(self, seed, speed):
        engine = SimulatedEngine(
            "e", design=design_for(self.rpm), seed=seed, rate_hz=self.rate_hz, speed=speed
        )
        messages, steps = list(engine.run(LOOP_S, rpm=self.rpm)), []
        for crank, frame in zip(messages[::2], messages[1::2], strict=True):
            samples = (frame.samples / SCALE).clip(-32767, 32767).astype("<i2")
            packed = self.codec.encode(samples.tolist() if self.codec is msgspec.json else samples.tobytes())
            reading = {"rpm": crank.rpm, "load": 1.0}
            if crank.teeth_s is not None:  # those of the frame that has just ended
                reading |= {"teeth": (crank.teeth_s - 0.1).tolist(), "cam": (crank.cam_s - 0.1).tolist()}
            steps.append((msgspec.Raw(packed), reading))
        return steps

    def is_covered_by(self, windows):
        """Whether a worker that stored so many windows kept up. None stands for no window."""
        return (windows or 0) > 0.995 * self.cycles - 2 * self.engines

    def messages(self, engines):
        """Topics and payloads that are due now: the frame that has just ended, and a speed reading."""
        index = self.step * round(self.rate_hz / 10)
        for engine in engines:
            t, source = self.start_s + (self.step + engine % 10 / 10) / 10, self.sources[engine % SOURCES]
            samples, reading = source[self.step % len(source)]
            scale = SCALE * (1 + 1e-6 * (self.step // len(source)))  # or the loop would be a stale buffer
            frame = {"t": t - 0.1, "rate": self.rate_hz, "index": index, "scale": scale, "dtype": "int16"}
            yield f"crankwatch/genset-{engine}/accel/head", self.codec.encode(frame | {"samples": samples})
            yield f"crankwatch/genset-{engine}/crank", self.codec.encode({"t": t} | reading)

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
    """Publishes on a bare socket, at a tenth of an MQTT library's cost."""

    def __init__(self, port, qos=1):
        self.qos = qos
        self.socket, self.sent = socket.create_connection(("127.0.0.1", port)), 0
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(b"\x10" + sized(b"\x00\x04MQTT\x04\x02\x00\x00\x00\x00"))
        threading.Thread(target=self._discard, daemon=True).start()

    def send(self, messages):
        packets = []
        for topic, payload in messages:
            self.sent += 1
            head = struct.pack(">H", len(name := topic.encode())) + name
            packet_id = struct.pack(">H", self.sent % 65535 + 1) * self.qos
            packets.append(bytes([0x30 | self.qos << 1]) + sized(head + packet_id + payload))
        self.socket.sendall(b"".join(packets))

    def _discard(self):
        with suppress(OSError):
            while self.socket.recv(65536):
                pass
