import re
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch.common.errors import InputError
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.lab.recordings.placement import DEFAULT_START_US
from crankwatch.lab.recordings.text import reader
from crankwatch.schemas.signals import GRAVITY

VALUES = np.random.default_rng(0).normal(0, 900, 200).round(2)
ROWS = "".join(f"{n / 25_600:.7f},{value:.2f}\n" for n, value in enumerate(VALUES))
COLUMN = "".join(f"{value:.2f}\n" for value in VALUES)
CLEAN = f"time,acc [g]\n{ROWS}"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR, none at the end": CLEAN.replace("\n", "\r").strip(),
    "titles": f"Test run 7,\n,\n# Exported: 2024-01-25\nChannels,2\n{CLEAN}",
    "units row": f"time,acc\ns,g\n{ROWS}",
    "groups above the names": f"Values,\n{CLEAN}",
    "semicolons and decimal commas": f"sep=;\n{GERMAN}",
    "thousands points": re.sub(r";(-?\d)(\d{3},)", r";\1.\2", GERMAN),
    "thousands commas": re.sub(r",(-?\d)(\d{3}\.\d+)", r',"\1,\2"', CLEAN),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "a line break in a name": CLEAN.replace("acc [g]", '"acc\n[g]"'),
    "a line break in a note": re.sub("\n", ",ok\n", CLEAN).replace("ok", '"a\nb"', 2),
    "a setting above the names": f"Device,A7\nSeconds,acc [g]\n{ROWS}",
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": f"# time acc_g\n{ROWS}".replace(",", "   "),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows and columns": CLEAN.replace("\n", ",\n").replace("\n", "\n  \n", 5) + ",,\n\n",
    "minus signs": CLEAN.replace("-", "−"),
    "negatives in brackets": re.sub(r"-([\d.]+)", r"(\1)", CLEAN),
    "columns reversed": re.sub(r"(.*),(.*)", r"\2,\1", CLEAN),
    "index from pandas": ",time,acc [g]\n" + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS.split())),
    "milliseconds": "t (ms),acc (g)\n" + "".join(f"{n / 25.6:.4f},{v}\n" for n, v in enumerate(VALUES)),
    "beside a magnetometer": re.sub(r"(.*),(.*)", r"\1,\2,\2", CLEAN).replace("acc [g]\n", "mag_x [mG]\n"),
    "rate above the table": f"# Sample rate: 25.6 kHz\nacc_g\n{COLUMN}",
}


@pytest.mark.parametrize("saved", SAVED)
def test_as_saved_it_gives_the_clean_result(read, samples, saved):
    [recording] = read(SAVED[saved])
    assert (recording.rate_hz, recording.start_us) == (25_600, DEFAULT_START_US)
    assert samples(recording) == pytest.approx(VALUES * GRAVITY, rel=1e-6)


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        COLUMN,
        COLUMN.replace(".", ","),
        f"Run 7\n\n{ROWS}",
        "acc\n" + COLUMN.replace(".", ","),
        ",0\n" + "".join(f"{n},{value}\n" for n, value in enumerate(VALUES)),
        "tick,x,label,rpm\n" + "".join(f"{n % 64},{value},2,1500\n" for n, value in enumerate(VALUES)),
    ],
    ids=range(7),
)
def test_the_signal_is_found_without_a_telling_header(read, samples, content):
    [recording] = read(content, rate_hz=25_600)
    assert samples(recording) == pytest.approx(VALUES)


def with_line(number, line, content=CLEAN):
    lines = content.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number:]])


REFUSED = {
    "line 2: 'about 1.5' is not a number": with_line(2, "0,about 1.5"),
    "line 2: '#DIV/0!' is not a number": with_line(2, "#DIV/0!", f"acc\n{COLUMN}"),
    "line 3: 'ERR' is not a number": with_line(3, "0.0000391,ERR"),
    "line 202: 'End' is not a number": f"{CLEAN}End,12\n",
    "line 202: a row of totals": "note,acc\n" + "".join(f"ok,{value}\n" for value in VALUES) + "Total,12\n",
    "line 202: other rows have 2 cells": f"{CLEAN}0.00781",
    'a quote (") is left open': with_line(90, '0.0034375,1.5,"2 in', re.sub("\n", ",ok\n", CLEAN)),
    "line 90: other rows have 2 cells": with_line(90, "0.0034375,1,5"),
    "line 90: '1.5' is not a number with the file's decimal mark": with_line(90, "0,0034375;1.5", GERMAN),
    "'1.234' could mean 1.234 or 1234": "n;acc\n" + "".join(f"{n};{1 + n % 2}.234\n" for n in range(50)),
    "goes back at sample 89": with_line(90, "0,1.5"),
    "states none and has no time column: give --rate": f"acc\n{COLUMN}",
    "names no unit": "time,acc\n" + "".join(f"{n / 10},{value}\n" for n, value in enumerate(VALUES)),
    "could be any of 'x', 'y'": "x,y\n" + "".join(f"{value},{-value}\n" for value in VALUES),
    "only times, counters": "time,n\n" + "".join(f"{n / 1000},{n}\n" for n in range(99)),
    "states 1000 Hz but its times show 25600 Hz": f"fs = 1000\n{CLEAN}",
    "is in mm/s, and only acceleration": CLEAN.replace("[g]", "[mm/s]"),
    "no rows of numbers": "time,acc\n",
    "the file is empty": "",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_damaged_or_ambiguous_is_refused_with_its_cause(read, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(REFUSED[cause])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Köpfe [mm/s²]", "acc [mm/s²]"])
def test_windows_text_is_read_as_utf_8_is(tmp_path, samples, encoding, name):
    (tmp_path / "a.csv").write_text(f"t [s],{name}\n{ROWS}", encoding=encoding)
    (tmp_path / "log.csv").write_text("t [s],Öl [°C]\n0,80.1\n1,80.4\n2,80.2\n", encoding=encoding)
    [recording] = open_recordings([tmp_path])
    assert recording.channel == name and samples(recording) == pytest.approx(VALUES / 1000)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1250"])
def test_a_manifest_in_another_encoding_is_refused_with_the_fix(tmp_path, encoding):
    (tmp_path / "a.csv").write_text("path,engine\nb.wav,Łódź\n", encoding=encoding)
    with pytest.raises(InputError, match="save it as UTF-8"):
        open_recordings([tmp_path / "a.csv"])


@pytest.mark.parametrize("date", ["01.03.2026", "2026-03-01"])
def test_a_column_of_dates_beside_the_times_of_day_gives_the_start(read, date):
    rows = "".join(f"{date};08:00:00,{n:03};{value:.0f}\n" for n, value in enumerate(VALUES))
    [recording] = read(f"Datum;Uhrzeit;a [g]\n{rows}")
    assert (recording.start_us, recording.rate_hz) == (1_772_352_000 * 10**6, 1000)


@pytest.mark.parametrize("missing", ["", "n/a", "NaN"])
def test_a_missing_value_keeps_its_place(read, samples, missing):
    [recording] = read(with_line(2, f"0,{missing}"))
    assert np.isnan(samples(recording)).tolist() == [True] + [False] * 199
    for line in (2, 50):
        [recording] = read(with_line(line, f'"{missing}"', f"acc\n{COLUMN}"), rate_hz=1000)
        assert np.flatnonzero(np.isnan(samples(recording))).tolist() == [line - 2]


@pytest.mark.parametrize(
    ("name", "scale"), [("x_ms2", 1), ("x (Gs)", GRAVITY), ("x [g pk]", GRAVITY), ("x (g-force)", GRAVITY)]
)
def test_other_spellings_of_a_unit(read, name, scale):
    [recording] = read(f"t [s],{name}\n{ROWS}")
    assert (recording.scale, recording.notes) == (scale, ())


def test_a_dead_sensor_is_still_the_signal(read):
    [recording] = read("time,acc\n" + "".join(f"{n / 1000},0\n" for n in range(99)))
    assert recording.channel == "acc"


def test_chunks_join_up_and_a_late_line_is_named(read, samples, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK", 100)
    assert samples(read(with_line(90, CLEAN.splitlines()[89] + "\n "))[0]) == pytest.approx(VALUES * GRAVITY)
    with pytest.raises(InputError, match="line 180: "):
        read(with_line(180, "x,y"))


@pytest.mark.parametrize(
    "stamp",
    [
        lambda ms: f"2026-03-01T09:00:00.{ms:03}+01:00",
        lambda ms: f"2026-03-01 08:00:00.{ms:03}",
        lambda ms: f"1772352000.{ms:03}",
        lambda ms: f"1772352000{ms:03}",
        lambda ms: f"1772352000{ms:03}000000",
    ],
)
def test_dated_samples_give_start_and_rate(read, stamp):
    [recording] = read("timestamp,acc\n" + "".join(f"{stamp(2 * n)},{v}\n" for n, v in enumerate(VALUES)))
    assert (recording.start_us, recording.rate_hz) == (1_772_352_000 * 10**6, 500)


@pytest.mark.parametrize("zone", ["", "Z", "+00:00"])
def test_times_of_uneven_width_across_an_hour_beside_missing_samples(read, samples, zone):
    times = [datetime(2026, 3, 1, 9, 59, 59, 900_000) + timedelta(milliseconds=n) for n in range(200)]
    values = np.where(np.arange(200) == 7, "", VALUES.astype(str))
    rows = (f"{time.isoformat()}{zone},{value}\n" for time, value in zip(times, values, strict=True))
    [recording] = read("time,acc\n" + "".join(rows))
    assert (recording.start_us, recording.rate_hz, recording.duration_s) == (1_772_359_199_900_000, 1000, 0.2)
    assert np.flatnonzero(np.isnan(samples(recording))).tolist() == [7]


def test_a_gap_in_the_times_is_a_gap_in_the_frames(read):
    [recording] = read(
        "t,acc\n" + "".join(f"{n / 1000 + 600 * (n >= 150)},{v}\n" for n, v in enumerate(VALUES))
    )
    frames = [
        (frame.t_us - DEFAULT_START_US, frame.index, len(frame.samples)) for frame in recording.messages()
    ]
    assert frames == [(0, 0, 100), (100_000, 100, 50), (600_150_000, 600_150, 50)]
    assert (recording.rate_hz, recording.duration_s) == (1000, 600.2)


@pytest.mark.parametrize("size", [20, 100])
def test_packets_stamped_on_arrival_give_no_rate_and_no_gaps(read, size):
    times = [n // size * size / 1000 + n * 1e-6 for n in range(200)]
    packets = "t,acc\n" + "".join(f"{t:.6f},{v}\n" for t, v in zip(times, VALUES, strict=True))
    with pytest.raises(InputError, match="not evenly spaced: give --rate"):
        read(packets)
    assert read(packets, rate_hz=1000)[0].duration_s == 0.2


@settings(max_examples=20)
@given(st.sampled_from([1000, 5120, 12_000, 25_600, 26_667, 44_100]), st.integers(4, 9), st.floats(0, 50))
def test_rounded_times_give_the_rate_or_a_refusal(tmp_path_factory, rate_hz, decimals, first_s):
    path = tmp_path_factory.mktemp("rounded") / "a.csv"
    table = np.c_[first_s + np.arange(4000) / rate_hz, np.resize(VALUES, 4000)]
    np.savetxt(path, table, f"%.{decimals}f", ",", header="time,acc")
    try:
        [recording] = open_recordings([path])
    except InputError as error:
        assert "too coarse" in str(error) and decimals == 4
    else:
        assert recording.rate_hz == pytest.approx(rate_hz, rel=max(2e-3 * 10 ** (4 - decimals), 1e-9) * 1.5)
        assert recording.duration_s * recording.rate_hz == pytest.approx(4000)


@pytest.mark.parametrize(
    ("form", "start_s"),
    [
        ("%Y-%m-%dT%H:%M:%S,%fZ", 1_774_425_600),
        ("%d.%m.%Y %H:%M:%S.%f", 1_774_425_600),
        ("%Y/%m/%d %-H:%M:%S.%f", 1_774_425_600),
        ("%H:%M:%S,%f", DEFAULT_START_US // 10**6),
    ],
)
@pytest.mark.parametrize("odd", ["", ";"])
def test_each_plain_spelling_of_a_time_shows_the_rate_and_the_pause(read, form, start_s, odd):
    times = [datetime(2026, 3, 25, 8) + timedelta(seconds=n / 1000 + 600 * (n >= 500)) for n in range(1000)]
    rows = [f"{time:{form}};{n % 7},5{odd * (n == 700)}\n" for n, time in enumerate(times)]
    [recording] = read("time;acc\n" + "".join(rows))
    assert (recording.rate_hz, recording.start_us, recording.duration_s) == (1000, start_s * 10**6, 601)


@pytest.mark.parametrize(
    ("row", "named"),
    [("03/04/2026 08:00:00.{:03},1.{}", "holds '03/04"), ("0.{:03},1.{} g", "'1.0 g'")],
)
def test_a_column_that_cannot_be_read_is_not_passed_over(read, row, named):
    with pytest.raises(InputError, match=named):
        read("time,acc [g]\n" + "\n".join(row.format(n, n % 7) for n in range(200)), rate_hz=1000)


def test_more_channels_than_an_engine_may_have_are_refused(read):
    with pytest.raises(InputError, match=r"65 channels.*--channel"):
        read("\n".join(",".join([f"{value}"] * 65) for value in VALUES), rate_hz=1000)


@pytest.mark.parametrize(
    ("spell", "cause"),
    [
        (lambda s: f"{46_388.5 + s / 86_400:.10f}", "as Excel's dates do, it means about 1,000 Hz"),
        (lambda s: f"{s // 60 % 60:02.0f}:{s % 60 // 0.1 / 10:04.1f}", "too coarse"),
        (lambda s: f"{s // 60 % 60:.0f}:{s % 60 // 0.1 / 10:04.1f}".replace(".", ","), "too coarse"),
    ],
)
def test_the_times_of_excel_are_read_with_a_rate_and_keep_their_gaps(read, spell, cause):
    seconds = 3598.0005 + np.r_[0:3000, 8000:11_000] / 1000
    text = "Time;acc [g]\n" + "".join(f"{spell(s)};{n % 7 - 3}\n" for n, s in enumerate(seconds))
    with pytest.raises(InputError, match=f"{cause}.*give --rate"):
        read(text)
    [recording] = read(text, rate_hz=1000)
    assert recording.duration_s == pytest.approx(11, abs=0.1)
