import re

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch.common.errors import InputError
from crankwatch.lab.recordings.channels import choose
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.lab.recordings.placement import DEFAULT_START_US
from crankwatch.lab.recordings.series import Series
from crankwatch.schemas.config.fleet_file import Engine, Fleet
from crankwatch.schemas.messages import decode, encode
from crankwatch.schemas.signals import GRAVITY, Crank
from tests.support.commands import run

SIGNAL = np.random.default_rng(0).uniform(-1, 1, (4410, 2)).astype(np.float32)  # 1.5 s
CLEAN = "path,label,engine,rpm,start\na.wav,süß,007,1500.5,2026-03-01T08:00:00Z\nsub/a.wav,süß,7,1800,\n"


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, signal in {"a": SIGNAL[:, 0], "b": SIGNAL[:, 1], "sub/a": SIGNAL[:, 1], "two": SIGNAL}.items():
        soundfile.write(tmp_path / f"{name}.wav", signal, 2940, "FLOAT")


def places(recordings):
    return [(r.engine, r.channel, (r.start_us - DEFAULT_START_US) / 1e6) for r in recordings]


@pytest.mark.parametrize(
    "manifest",
    [
        CLEAN,
        "\ufeffsep=;\r\n"
        + CLEAN.replace(",", ";").replace("1500.5", "1.500,5").replace("\n", ";\r\n")
        + ";;;",
        "Runs of March\n\n" + CLEAN.replace("path,label", "Path , LABEL").replace("rpm", "rpm [1/min]"),
        CLEAN.replace("sub/", "sub\\").replace("ü", "u\u0308", 1).replace(",", "\t"),
        CLEAN.replace("1800", '"1,800"').replace("2026-03-01T08:00:00Z", "2026/03/01 08:00"),
        CLEAN.replace("2026-03-01T08:00:00Z", "1772352000").replace("\n", ",notes\n"),
        CLEAN.replace("2026-03-01T08:00:00Z", "01.03.2026 8:00"),
        CLEAN.replace("08:00:00Z", "09:00:00+01:00"),
        CLEAN.replace("2026-03-01T08:00:00Z", "20260301T080000Z"),
    ],
    ids=range(9),
)
def test_manifests_as_people_save_them(read, manifest):
    assert [(r.engine, r.label, r.rpm, r.start_us) for r in read(manifest)] == [
        ("7", "süß", 1800, DEFAULT_START_US),
        ("007", "süß", 1500.5, 1_772_352_000 * 10**6),
    ]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ("path\na.wav\nc.wav", "line 3: .*c.wav: there is no such file"),
        ("path,rpm\na.wav,fast", "line 2: rpm: 'fast' is not a number"),
        ("path,rpm\na.wav,nan", "line 2: rpm is nan"),
        ("path;rpm\na.wav;1.500", "'1.500' could mean 1.5 or 1500"),
        ("path,rpm\na.wav,1500,5", "more cells than the header"),
        ("path,load\na.wav,80", "load is 80, and must be from 0 to 1.5"),
        ("path,unit\na.wav,mm/s", "not a unit of acceleration"),
        ("path,lable\na.wav,x", "'lable' looks like 'label'"),
        ("path,rate (kHz)\na.wav,25.6", "looks like 'rate'"),
        ("path,label\na.wav,rich\nb.wav,Rich", "'rich' and 'Rich' look like one"),
        ("path,start\na.wav,01/03/2026 08:00", "reads in two ways"),
        ("path,start\na.wav,46082.33", "spreadsheet"),
        ("path,start\na.wav,1.77235E+09", "spreadsheet"),
        ("path,channel\ntwo.wav,3", "no channel '3': choose from '1', '2'"),
        (
            "path,engine,start\na.wav,e,1772352000\nb.wav,e,1772352001",
            "b.wav starts 0.5 s before .*a.wav ends",
        ),
    ],
)
def test_a_mistake_in_a_manifest_is_named(read, manifest, cause):
    with pytest.raises(InputError, match=cause):
        read(manifest)


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        ("path\na.wav\nsub/a.wav", [("a.wav", "1", 0), ("sub/a.wav", "1", 0)]),
        ("path,engine\na.wav,e\nb.wav,e\na.wav,e", [("e", "1", 0), ("e", "1", 4), ("e", "1", 8)]),
        ("path,engine\na.wav,e\ntwo.wav,e", [("e", "1", 0), ("e", "1", 4), ("e", "2", 4)]),
        (
            "path,engine,channel\na.wav,e,1\ntwo.wav,e,1\ntwo.wav,e,2",
            [("e", "1", 0), ("e", "1", 4), ("e", "2", 4)],
        ),
        (
            "path,engine,channel\na.wav,e,1\ntwo.wav,e,2\ntwo.wav,e,1",
            [("e", "1", 0), ("e", "2", 4), ("e", "1", 4)],
        ),
        ("path,engine,channel\na.wav,e,x\nb.wav,e,y", [("e", "x", 0), ("e", "y", 0)]),
        ("path,engine,channel,rpm\na.wav,e,x,900\nb.wav,e,y,1800", [("e", "x", 0), ("e", "y", 4)]),
        ("path,engine,start\na.wav,e,946684900\nb.wav,e,946684810", [("e", "1", 10), ("e", "1", 100)]),
    ],
)
def test_rows_are_placed_on_their_timelines(read, manifest, expected):
    assert places(read(manifest)) == expected


def test_files_of_one_name_are_separate_engines(tmp_path):
    recordings = open_recordings([tmp_path / "a.wav", tmp_path / "sub/a.wav", tmp_path / "b.wav"])
    assert [recording.engine for recording in recordings] == ["a.wav", "sub/a.wav", "b.wav"]


def test_subfolders_give_labels(tmp_path):
    for name in ("sub/._a.wav", "README.txt", "sub/photo.jpg"):
        (tmp_path / name).write_text("not a recording")
    labels = {recording.engine: recording.label for recording in open_recordings([tmp_path])}
    assert labels == {"a.wav": None, "b.wav": None, "sub/a.wav": "sub", "two.wav": None}
    (tmp_path / "list.csv").write_text("path,label\nb.wav,x")
    assert [recording.label for recording in open_recordings([tmp_path])] == ["x"]


def test_options_fill_in_what_a_manifest_leaves_open(read, samples):
    own, open_ = read("path,rpm,unit,rate\na.wav,900,mg,5000\nb.wav,,,", rpm=1500, unit="g", scale=2)
    assert (own.rpm, own.rate_hz, open_.rpm, open_.rate_hz) == (900, 5000, 1500, 2940)
    assert samples(own) == pytest.approx(SIGNAL[:, 0] * 2 * GRAVITY / 1000)
    assert samples(open_) == pytest.approx(SIGNAL[:, 1] * 2 * GRAVITY)


def test_an_option_may_not_contradict_a_file(read, tmp_path):
    with pytest.raises(InputError, match="its own rate is 2,940 Hz, not 8000"):
        open_recordings([tmp_path / "a.wav"], rate_hz=8000)
    with pytest.raises(InputError, match=re.escape("is in m/s², not g")):
        read("acc [m/s²]\n1.5\n2.5\n0.5", rate_hz=8000, unit="g")


def test_the_fleet_file_chooses_channels(read):
    fleet = Fleet(engines={"e": Engine(channels=("2",))})
    assert places(read("path,engine\ntwo.wav,e", fleet=fleet)) == [("e", "2", 0)]
    with pytest.raises(InputError, match="watches only '2'"):
        read("path,engine\na.wav,e", fleet=fleet)


@settings(max_examples=15)
@given(st.floats(0.01, 3))
def test_messages_survive_the_wire_at_any_frame_length(read, frame_s):
    [recording] = read("path,engine,channel,rpm,load,window\na.wav,a/b+#,c/d,1500,0.5,0.2")
    messages = [decode(*encode(message)) for message in recording.messages(frame_s)]
    assert [message.t_us for message in messages] == sorted(message.t_us for message in messages)
    cranks = [message for message in messages if isinstance(message, Crank)]
    assert cranks == [Crank("a/b+#", DEFAULT_START_US + tick * 10**5, 1500, 0.5) for tick in range(15)]
    frames = [message for message in messages if not isinstance(message, Crank)]
    assert all(frame.t_us == DEFAULT_START_US + round(frame.index * 1e6 / 2940) for frame in frames)
    assert {(frame.channel, frame.window_s) for frame in frames} == {("c/d", 0.2)}
    assert np.array_equal(np.concatenate([frame.samples for frame in frames]), SIGNAL[:, 0])


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("petrol-sound/recordings.csv", 16),
        ("diesel-vibration/recordings.csv", 3),
        ("compressor/test.csv", 120),
    ],
)
def test_the_real_manifests(data, name, count):
    assert len({recording.engine for recording in open_recordings([data / name])}) == count


def test_na_in_a_manifest_is_no_number(tmp_path):
    (tmp_path / "list.csv").write_text("path,rpm,load\ntwo.wav,NA,n/a\n")
    assert {(r.rpm, r.load) for r in open_recordings([tmp_path / "list.csv"])} == {(None, None)}


def test_the_command_shows_how_files_are_read(tmp_path):
    shown = run("check", tmp_path / "two.wav", "--channel", 2, "--unit", "g", "--rpm", 900)
    assert " ".join(shown.splitlines()[1].split()) == "two.wav 2 - 2000-01-01 00:00:00 1.50 2,940 9.80665 900"


def test_beside_an_acceleration_a_loggers_other_channels_are_not_read():
    oil, head = Series("oil", 99, pytest.fail, "bar"), Series("head", 99, pytest.fail, "g")
    assert choose([oil, head], ()) == {"head": head}
