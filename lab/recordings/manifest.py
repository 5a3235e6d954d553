"""A manifest: a CSV file with a row for each recording."""

import re
from pathlib import Path

import polars as pl

from ...common.error_text import at
from ...common.errors import InputError
from ...common.lists import Record, read_records, require_one_spelling
from ...schemas.times import from_unix
from .entry import Entry, ListedFile
from .series import DAY_S
from .text.cells import MISSING, as_seconds, find_decimal_mark, read_numbers

_TEXTS = ("label", "engine", "channel", "unit", "start", "crank", "tacho", "cam", "simulated")
_NUMBERS = ("rpm", "rate", "scale", "window", "load", "pulses")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119


def read_manifest(path: Path) -> list[ListedFile]:
    with at(path):
        records, listed = read_records(path, "path", _TEXTS + _NUMBERS), []
        numbers = [record.cells[name] for record in records for name in _NUMBERS if name in record.cells]
        decimal_mark = find_decimal_mark(numbers, records[0].delimiter)
        for record in records:
            with at(f"line {record.line}"):
                name = record.cells["path"].replace("\\", "/")
                entry = _entry(record, path.parent, decimal_mark)
                listed.append(ListedFile(path.parent / name, name, entry, f"{path}: line {record.line}"))
        require_one_spelling("label", (row.entry.label for row in listed))
        require_one_spelling("engine", (row.entry.engine for row in listed))
    return listed


def _entry(record: Record, folder: Path, decimal_mark: str | None) -> Entry:
    def number(column: str) -> float | None:
        with at(column):
            text = record.cells.get(column)
            return (
                float(read_numbers(pl.Series([text]), decimal_mark)[0])
                if text and text.lower() not in MISSING
                else None
            )

    channel, crank, simulated = record.text("channel"), record.cells.get("crank"), record.text("simulated")
    if simulated and simulated.lower() not in _TRUTH:
        raise InputError(f"simulated is {simulated!r}, and must be true or false")
    return Entry(
        label=record.text("label"),
        engine=record.text("engine"),
        channel=(channel,) if channel else None,
        rpm=number("rpm"),
        rate_hz=number("rate"),
        unit=record.text("unit"),
        scale=number("scale"),
        start_us=_start_us(start) if (start := record.text("start")) else None,
        window_s=number("window"),
        load=number("load"),
        crank=folder / crank.replace("\\", "/") if crank else None,
        tacho=record.text("tacho"),
        cam=record.text("cam"),
        pulses=number("pulses"),
        simulated=_TRUTH[simulated.lower()] if simulated else None,
    )


def _start_us(text: str) -> int:
    wanted = "write it like 2026-03-01T08:00:00Z, or as Unix seconds"
    if re.fullmatch(r"\d+([.,]\d*)?([eE]\+?\d+)?", text):
        stamp = float(text.replace(",", "."))
        if _SPREADSHEET_DAYS[0] < stamp < _SPREADSHEET_DAYS[1] or re.fullmatch(r"20\d{6}|.*[eE].*", text):
            raise InputError(
                f"start {text!r} looks like a date or time that a spreadsheet made a number: {wanted}"
            )
        return from_unix(stamp)
    seconds = as_seconds(pl.Series([text]))[0]
    if seconds is None or (seconds < DAY_S and not text.startswith("1970")):
        raise InputError(f"start {text!r} is not a date and time, or one that reads in two ways: {wanted}")
    return from_unix(seconds, "s")
