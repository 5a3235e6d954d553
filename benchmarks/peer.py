"""The pipeline that a user would assemble today: paho, the fastest VMD on PyPI, numpy and scikit-learn."""

import threading
import time
from collections import defaultdict
from functools import cache
from itertools import islice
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


def analyser(rpm, rate_hz):
    """A function from a batch's engines and windows to their labels."""
    package, _, forest = trained(rpm, rate_hz)
    return lambda _, windows: forest.predict([features(window.astype(float), package) for window in windows])


def engines_a_core(load, analyse, batch=BATCH, batches=1):
    """From MQTT to Parquet, by this thread's CPU time. It keeps no state on disk."""
    seconds = 2 + batch * batches * 120 / load.rpm / load.engines
    with Mosquitto(folder := scratch(), persistent=False) as broker:
        playing = threading.Thread(target=load.play, args=(Wire(broker.port), seconds, 10))
        windows, rows = _windows(broker.port, playing.start, load), []
        next(windows)
        began = time.thread_time()
        for _ in range(batches):
            engines, times, signals = zip(*islice(windows, batch), strict=True)
            columns = {"engine": engines, "start": times, "rms": [signal.std() for signal in signals]}
            rows.append(pa.table(columns | {"label": analyse(engines, signals)}))
        pq.write_table(pa.concat_tables(rows), folder / "windows.parquet")
        window_s = (time.thread_time() - began) / (batch * batches)
        windows.close()
        playing.join()
    return 120 / load.rpm / window_s


def _windows(port, start_load, load):
    """The engine, time and samples of each cycle."""
    buffers, speeds, cut = defaultdict(lambda: np.empty(0, np.float32)), {}, []

    def on_message(_client, _data, message):
        engine, fields = message.topic.split("/")[1], load.codec.decode(message.payload)
        if "samples" not in fields:
            speeds[engine] = fields["rpm"]
            return
        samples = fields["samples"]
        samples = np.array(samples, "f4") if isinstance(samples, list) else np.frombuffer(samples, "<i2")
        buffers[engine] = np.concatenate([buffers[engine], samples * np.float32(fields["scale"])])
        while engine in speeds and len(buffers[engine]) >= (
            length := round(120 / speeds[engine] * fields["rate"])
        ):
            cut.append((engine, fields["t"], buffers[engine][:length]))
            buffers[engine] = buffers[engine][length:]

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message, client.on_subscribe = on_message, lambda *_: start_load()
    client.connect("127.0.0.1", port)
    client.subscribe("crankwatch/#", 1)
    try:
        while True:
            client.loop()
            yield from cut
            cut.clear()
    finally:
        client.disconnect()
