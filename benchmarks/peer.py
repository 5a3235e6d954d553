"""The pipeline that a user would assemble today: paho, the fastest VMD on PyPI, numpy and scikit-learn."""

import threading
import time
from collections import defaultdict
from functools import cache
from operator import itemgetter

import fast_vmdpy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import vmdrs_py
from paho.mqtt.client import CallbackAPIVersion, Client
from scipy.stats import kurtosis
from sklearn.ensemble import RandomForestClassifier

from tests.support.harness import Mosquitto, scratch
from tests.support.load import Wire, labelled_windows

MODES, ALPHA, BATCH = 6, 6800, 100


def features(window, package):
    """The paper's 46, with the cheap reading of a singular value."""
    modes, _, centers = package.VMD(window, ALPHA, 0, MODES, 0, 1, 1e-7)
    energy, power = (modes**2).sum(axis=1), abs(np.fft.rfft(modes)) ** 2
    width = (power > 0.01 * power.max(axis=1, keepdims=True)).sum(axis=1)
    of_modes = [
        np.sqrt(energy),
        energy,
        energy / width,
        kurtosis(modes, axis=1),
        modes.var(axis=1),
        np.sqrt(energy / len(window)),
        centers[-1],
    ]
    return np.concatenate(
        [*of_modes, [np.linalg.norm(window), window @ window, np.sqrt(np.mean(window**2)), window.var()]]
    )


@cache
def trained(rpm=1600, rate_hz=25_600):
    """The faster VMD package on such windows, its seconds for the features of one, and a forest."""
    windows, labels = (column[::100] for column in labelled_windows(rpm=rpm, rate_hz=rate_hz))
    signals, found = [window.samples.astype(float) for window in windows], []
    for package in (fast_vmdpy, vmdrs_py):
        features(signals[0], package)  # compiles
        began = time.process_time()
        vectors = [features(signal, package) for signal in signals]
        found.append(((time.process_time() - began) / len(signals), package, vectors))
    seconds, package, vectors = min(found, key=itemgetter(0))
    return package, seconds, RandomForestClassifier(random_state=0).fit(vectors, labels)


def engines_a_core(load):
    """From MQTT to Parquet, by this thread's CPU time. It keeps no state on disk and watches no drift."""
    with Mosquitto(folder := scratch(), persistent=False) as broker:
        playing = threading.Thread(target=load.play, args=(Wire(broker.port), 5, 10))
        window_s = _cpu_for_each_window(broker.port, playing.start, load, folder / "windows.parquet")
        playing.join()
    return 120 / load.rpm / window_s


def _cpu_for_each_window(port, start_load, load, path):
    package, _, forest = trained(load.rpm, load.rate_hz)
    buffers, speeds, rows = defaultdict(lambda: np.empty(0)), {}, []

    def on_message(_client, _data, message):
        engine, fields = message.topic.split("/")[1], load.codec.decode(message.payload)
        if "samples" not in fields:
            speeds[engine] = fields["rpm"]
            return
        samples = fields["samples"]
        samples = np.array(samples) if isinstance(samples, list) else np.frombuffer(samples, "<i2")
        buffers[engine] = np.append(buffers[engine], samples * fields["scale"])
        while engine in speeds and len(buffers[engine]) >= (
            length := round(120 / speeds[engine] * fields["rate"])
        ):
            window, buffers[engine] = np.split(buffers[engine], [length])
            rows.append((engine, fields["t"], window.std(), features(window, package)))

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message, client.on_subscribe = on_message, lambda *_: start_load()
    client.connect("127.0.0.1", port)
    client.subscribe("crankwatch/#", 1)
    while not rows:
        client.loop()
    began, before = time.thread_time(), len(rows)
    while len(rows) < before + BATCH:
        client.loop()
    engines, times, levels, vectors = zip(*rows, strict=True)
    pq.write_table(
        pa.table({"engine": engines, "start": times, "rms": levels, "label": forest.predict(vectors)}), path
    )
    client.disconnect()
    return (time.thread_time() - began) / (len(rows) - before)
