"""Models of format 1 keep their names and give the labels that they gave. Never remake models-1/.

The release trained them on simulated engines, and labelled the simulated windows that are kept beside them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from crankwatch.operators.diagnosis.diagnoser import Diagnoser
from crankwatch.schemas.model import load_model, save_model
from crankwatch.schemas.signals import Window

FOLDER = Path(__file__).with_name("models-1")
RELEASED = json.loads((FOLDER / "labels.json").read_text())


def stored_windows():
    arrays = np.load(FOLDER / "windows.npz")
    signals = np.split(arrays["samples"].astype(np.float32), arrays["lengths"].cumsum()[:-1])
    rows = zip(signals, arrays["rpm"].tolist(), arrays["load"].tolist(), strict=True)
    return [Window("e", "c", 0, 6400.0, *row) for row in rows]


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_model_and_its_saved_copy_give_the_same_labels(name, tmp_path):
    if not (path := FOLDER / name).exists():
        shutil.unpack_archive(FOLDER.with_name("format-1.tar.xz"), tmp_path, filter="data")
        path = tmp_path / name
    save_model(load_model(path), tmp_path / "copy.model")

    for model in map(load_model, (path, tmp_path / "copy.model")):
        labels = [diagnosis.label for diagnosis in Diagnoser(model).diagnose(stored_windows())]
        assert (model.id, labels) == (RELEASED[name]["id"], RELEASED[name]["labels"].split())
