import msgspec
import numpy as np
import polars as pl
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch.common.errors import InputError
from crankwatch.schemas.parcels import PARCEL_BYTES, decode_parcel, encode_parcels
from crankwatch.schemas.tables import to_arrow
from crankwatch.schemas.tables.alerts import StatusRow, WaveformRow
from crankwatch.stream.sites.lanes import forwarded


def packed(tables, version=1):
    return zstandard.compress(msgspec.msgpack.encode([version, 1, "new", tables]))


@settings(max_examples=20)
@given(st.lists(st.integers(0, 12_000), max_size=12))
def test_parcels_are_small_and_give_back_their_rows_in_order(lengths):
    noise = np.random.default_rng(0).standard_normal
    rows = [WaveformRow("é", "x", n, "alert", None, 1e4, None, 0.5, noise(n, np.float32)) for n in lengths]
    parcels = [(len(payload), decode_parcel(payload).rows) for payload in encode_parcels(rows)]
    assert all(size <= PARCEL_BYTES or len(own) == 1 for size, own in parcels)
    assert to_arrow(WaveformRow, [row for _, own in parcels for row in own]) == to_arrow(WaveformRow, rows)


def waveform_of(samples):
    return {"waveforms": [["e"], ["x"], [0], ["alert"], [None], [1.0], [None], [None], [samples], ["cycle"]]}


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "can't be read"),
        (next(encode_parcels([StatusRow("e", 0, "healthy", None, None)]))[:-1], "can't be read"),
        (zstandard.compress(bytes(2**25)), "over 16 MiB"),
        (packed({}, version=2), "newer Crankwatch"),
        (packed({"../elsewhere": []}), "newer Crankwatch"),
        (packed({"status": [["e"], [0], ["fine"], [None], [None]]}), "'fine'"),
        (packed({"status": [[None], [0], ["healthy"], [None], [None]]}), "got `None`"),
        (packed({"status": [["e"], [2**62], ["healthy"], [None], [None]]}), "<="),
        (packed({"status": [["e", "f"], [0], ["healthy"], [None], [None]]}), "shorter"),
        (packed(waveform_of(["<f4", [2, 2], bytes(16)])), "can't be read"),
        (packed(waveform_of(["O", [1], bytes(8)])), "can't be read"),
    ],
    ids=range(11),
)
def test_a_bad_parcel_is_refused_with_its_cause(payload, cause):
    with pytest.raises(InputError, match=cause):
        decode_parcel(payload)


@pytest.mark.parametrize(("every_s", "kept"), [(600, 100), (60, 10)])
def test_a_series_keeps_one_row_in_ten_minutes_though_its_times_jitter(every_s, kept):
    times_s = np.arange(100) * every_s + np.random.default_rng(0).uniform(0, 2, 100)
    rows = pl.LazyFrame({"engine": "e", "name": "oil", "time": (times_s * 1e6).astype("datetime64[us]")})
    assert forwarded("context", rows).collect().height == kept
