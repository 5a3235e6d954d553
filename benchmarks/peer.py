"""The pipeline that a user would assemble today: paho, the fastest VMD on PyPI, numpy and scikit-learn."""

import time
from collections import defaultdict

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from paho.mqtt.client import CallbackAPIVersion, Client
from scipy.stats import kurtosis
from sklearn.ensemble import RandomForestClassifier

MODES, ALPHA, BATCH = 6, 6800, 100


def features(window, decompose):
    """The paper's 46, with the cheap reading of a singular value."""
    modes, centers = decompose(window)
    energy, power = (modes**2).sum(axis=1), abs(np.fft.rfft(modes)) ** 2
    width = (power > 0.01 * power.max(axis=1, keepdims=True)).sum(axis=1)
    of_modes = [
        np.sqrt(energy),
        energy,
        energy / width,
        kurtosis(modes, axis=1),
        modes.var(axis=1),
        np.sqrt(energy / len(window)),
        centers,
    ]
    return np.concatenate(
        [*of_modes, [np.linalg.norm(window), window @ window, np.sqrt(np.mean(window**2)), window.var()]]
    )


def cpu_for_each_window(port, start_load, decompose, examples, path, windows=BATCH):
    """Seconds of this thread's CPU, from MQTT to Parquet. It keeps no state on disk and watches no drift."""
    forest = RandomForestClassifier(random_state=0).fit(
        [features(w.samples.astype(float), decompose) for w, _ in examples], [label for _, label in examples]
    )
    buffers, speeds, rows = defaultdict(lambda: np.empty(0)), {}, []

    def on_message(_client, _data, message):
        engine, fields = message.topic.split("/")[1], msgspec.msgpack.decode(message.payload)
        if "samples" not in fields:
            speeds[engine] = fields["rpm"]
            return
        buffers[engine] = np.append(
            buffers[engine], np.frombuffer(fields["samples"], "<i2") * fields["scale"]
        )
        while engine in speeds and len(buffers[engine]) >= (
            length := round(120 / speeds[engine] * fields["rate"])
        ):
            window, buffers[engine] = np.split(buffers[engine], [length])
            rows.append((engine, fields["t"], window.std(), features(window, decompose)))

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message, client.on_subscribe = on_message, lambda *_: start_load()
    client.connect("127.0.0.1", port)
    client.subscribe("crankwatch/#", 1)
    while not rows:
        client.loop()
    began, before = time.thread_time(), len(rows)
    while len(rows) < before + windows:
        client.loop()
    engines, times, levels, vectors = zip(*rows, strict=True)
    pq.write_table(
        pa.table({"engine": engines, "start": times, "rms": levels, "label": forest.predict(vectors)}), path
    )
    client.disconnect()
    return (time.thread_time() - began) / (len(rows) - before)
