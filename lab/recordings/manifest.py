"""Lists of recordings: a manifest, or a folder with a subfolder for each label."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ...common.delimited import Record, find_header, read_records, require_one_spelling
from ...common.error_text import at
from ...common.errors import InputError
from ...common.numerals import readings
from ...schemas.signals import SECOND
from ...schemas.units import SECONDS, unix_unit
from .dates import as_iso
from .entry import Entry
from .formats import READERS, TEXT
from .source import microseconds

_TEXTS = ("label", "engine", "channel", "unit", "start", "crank", "tacho", "cam", "simulated")
_NUMBERS = ("rpm", "rate", "scale", "window", "load", "pulses")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
_PAPERWORK = re.compile(r"(readme|licen[cs]e|notes?)\b.*", re.IGNORECASE)


@dataclass(frozen=True)
class Listed:
    path: Path
    name: str  # the path as it was listed, which names an engine that has no other name
    entry: Entry
    place: str | None = None  # the manifest and line


def is_manifest(path: Path) -> bool:
    with at(path):
        return path.suffix.lower() in TEXT and path.is_file() and find_header(path, "path") is not None


def read_manifest(path: Path) -> list[Listed]:
    with at(path):
        listed = []
        for record in read_records(path, "path", _TEXTS, _NUMBERS):
            with at(f"line {record.line}"):
                name = record.cells["path"].replace("\\", "/")
                entry = _entry(record, path.parent)
                listed.append(Listed(path.parent / name, name, entry, f"{path}: line {record.line}"))
        require_one_spelling("label", (row.entry.label for row in listed))
        require_one_spelling("engine", (row.entry.engine for row in listed))
    return listed


def _entry(record: Record, folder: Path) -> Entry:
    channel, crank, simulated = record.text("channel"), record.cells.get("crank"), record.text("simulated")
    if simulated and simulated.lower() not in _TRUTH:
        raise InputError(f"simulated is {simulated!r}, and must be true or false")
    return Entry(
        label=record.text("label"),
        engine=record.text("engine"),
        channel=(channel,) if channel else None,
        rpm=record.number("rpm"),
        rate_hz=record.number("rate"),
        unit=record.text("unit"),
        scale=record.number("scale"),
        start_us=_start_us(record),
        window_s=record.number("window"),
        load=record.number("load"),
        crank=folder / crank.replace("\\", "/") if crank else None,
        tacho=record.text("tacho"),
        cam=record.text("cam"),
        pulses=record.number("pulses"),
        simulated=_TRUTH[simulated.lower()] if simulated else None,
    )


def _start_us(record: Record) -> int | None:
    text = record.text("start")
    if text is None:
        return None
    wanted = "write it like 2026-03-01T08:00:00Z, or as Unix seconds"
    try:
        if not readings(text):
            return microseconds(datetime.fromisoformat(as_iso(text)))
        stamp = record.number("start") or 0.0
        start_us = round(stamp * SECONDS[unix_unit(stamp)] * SECOND)
    except (ValueError, OverflowError):
        raise InputError(f"start {text!r} is not a time, or one that reads in two ways: {wanted}") from None
    if _SPREADSHEET_DAYS[0] < stamp < _SPREADSHEET_DAYS[1] or re.fullmatch(r"20\d{6}|.*[eE].*", text):
        raise InputError(
            f"start {text!r} looks like a date or time that a spreadsheet made a number: {wanted}"
        )
    return start_us


def read_folder(folder: Path) -> list[Listed]:
    """A folder's own manifest if it has one, or else its recordings, labelled by their subfolders."""
    files = sorted(
        (path for path in folder.rglob("*") if _is_recording(path, folder)),
        key=lambda path: [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))],
    )
    manifests = [path for path in files if is_manifest(path)]
    if len(manifests) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in manifests[:5])
        raise InputError(f"{folder}: it holds several manifests ({names}): name the one you mean")
    if manifests:
        return read_manifest(manifests[0])
    if not files:
        raise InputError(f"{folder}: it holds no file whose name ends in one of {' '.join(READERS)}")
    names = [path.relative_to(folder) for path in files]
    listed = [
        Listed(folder / name, name.as_posix(), Entry(label=name.parts[0] if name.parent.name else None))
        for name in names
    ]
    with at(folder):
        require_one_spelling("subfolder", (row.entry.label for row in listed))
    return listed


def _is_recording(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    return (
        path.suffix.lower() in READERS and path.is_file() and not (hidden or _PAPERWORK.fullmatch(path.name))
    )
