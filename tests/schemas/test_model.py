import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwatch.common.errors import InputError
from crankwatch.lab import FaultClassifier
from crankwatch.schemas.model import is_fault, label_parts, load_model, save_model
from crankwatch.schemas.packing import pack


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    windows = np.random.default_rng(0).normal(size=(20, 200)) * np.repeat([1, 3], 10)[:, None]
    model = FaultClassifier().fit(windows, np.repeat(["healthy", "loud"], 10)).model_
    save_model(model, path := tmp_path_factory.mktemp("models") / "new folder/a.model")
    return model, path


def test_a_model_is_one_file_that_reads_back_the_same(saved):
    model, path = saved
    assert (pack(load_model(path)), load_model(path).id) == (pack(model), model.id)
    assert list(path.parent.iterdir()) == [path]


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_any_damage_is_noticed(saved, tmp_path_factory, place, cut_short):
    content = bytearray(saved[1].read_bytes())
    at = int(place**8 * len(content))
    content[at] ^= 0xA5
    (path := tmp_path_factory.getbasetemp() / "damaged.model").write_bytes(
        content[:at] if cut_short else content
    )
    with pytest.raises(InputError, match=r"damaged\.model"):
        load_model(path)


def test_a_later_format_is_named(tmp_path):
    (path := tmp_path / "later.model").write_bytes(msgspec.msgpack.encode({"crankwatch_model": 99}))
    with pytest.raises(InputError, match="format 99"):
        load_model(path)


def test_labels():
    assert label_parts("valve + misfire+valve") == ["misfire", "valve"]
    assert not any(map(is_fault, ("Healthy", "NORMAL", "unknown", "OK", "good", "Baseline", "no_fault")))
    assert all(map(is_fault, ("lean", "not ok", "abnormal", "un known")))
