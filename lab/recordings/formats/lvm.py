"""LabVIEW's measurement files in text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import TextIO

import numpy as np

from ....common.delimited import encoding_of
from ....common.errors import InputError
from ....schemas.signals import SECOND
from ....schemas.times import to_microseconds
from ..column_store import ColumnStore, Piece
from ..file_cache import cached
from ..series import BLOCK, Series, rate_from, regroup

# A row of samples starts with a number or an empty cell.
_HEADER_LINES = re.compile(r"(\n[*A-Za-z].*(?:\n[*A-Za-z].*)*)")
_CHUNK = 1 << 21  # characters parsed at a time
_ROUNDING_S = 5e-7  # Delta_X has six decimals

_Header = dict[str, list[str]]  # each line's cells, by the first of them


@dataclass
class _Column:
    """The cells of one column below one header."""

    pieces: list[Piece] = field(default_factory=list)
    rows: int = 0
    length: int = 0  # up to its last number, as shorter channels end in empty cells
    has_fractions: bool = False

    def add(self, numbers: np.ndarray, store: ColumnStore) -> None:
        if (known := ~np.isnan(numbers)).any():
            self.length = self.rows + len(numbers) - int(known[::-1].argmax())
        self.has_fractions = self.has_fractions or bool(np.any(numbers != np.floor(numbers)))
        self.pieces.append(store.add(numbers))
        self.rows += len(numbers)

    def first(self, rows: int) -> list[Piece]:
        starts = accumulate((piece.rows for piece in self.pieces), initial=0)
        pairs = zip(self.pieces, starts, strict=False)
        return [Piece(piece.offset, min(piece.rows, rows - start)) for piece, start in pairs if start < rows]


@dataclass(frozen=True)
class _Segment:
    """One channel's samples below one header."""

    length: int
    samples: list[Piece]
    times: list[Piece]
    unit: str | None
    step_s: float | None
    start_us: int | None


def is_lvm(path: Path) -> bool:
    with path.open("rb") as file:
        return b"LabVIEW Measurement" in file.read(25)


def read_lvm(path: Path) -> list[Series]:
    _, channels = cached(path, _parse)
    if not channels:
        raise InputError("it holds no samples")
    return [_series(path, name, segments) for (_, name), segments in channels.items()]


def _parse(path: Path) -> tuple[ColumnStore, dict[tuple[int, str], list[_Segment]]]:
    """The numbers, and the segments of each channel by its place and name."""
    store, channels = ColumnStore(), defaultdict(list)
    for header, columns in _tables(path, store):
        times = columns[0]
        for place, name in enumerate(header["X_Value"], 1):
            if name == "X_Value":
                times = columns[place]
            elif name != "Comment" and columns[place].length:
                channels[place, name].append(_segment(header, place, columns[place], times))
    return store, channels


def _tables(path: Path, store: ColumnStore) -> list[tuple[_Header, dict[int, _Column]]]:
    """Each header, with the columns below it."""
    tables, header = [], None
    with path.open(encoding=encoding_of(path), errors="replace") as file:
        separator = "," if "," in file.readline() else "\t"
        for is_header, parts in groupby(_parts(file, separator), lambda part: isinstance(part, str)):
            if is_header:
                header = _read_header("".join(map(str, parts)), separator) or header
            elif header:
                tables.append((header, columns := defaultdict(_Column)))
                for part in parts:
                    for place, name in enumerate(["X_Value", *header["X_Value"]]):
                        if name != "Comment":
                            columns[place].add(np.asarray(part)[:, place], store)
    return tables


def _parts(file: TextIO, separator: str) -> Iterator[str | np.ndarray]:
    """The lines of headers as text, and the rows between them as numbers."""
    width = 1
    while chunk := file.read(_CHUNK) + file.readline():
        texts = _HEADER_LINES.split("\n" + chunk)
        names = re.findall(r"\nX_Value.*", "".join(texts[1::2]))
        width = max([width, *(line.count(separator) + 1 for line in names)])
        # One call reads all the rows, as a file may have a header for every few of them.
        rows, is_filled = _read_rows("".join(texts[::2]), separator, width)
        ends = accumulate((text.count("\n") for text in texts[::2]), initial=0)
        for (start, end), header in zip(pairwise(ends), [*texts[1::2], ""], strict=True):
            table, filled = rows[start:end], is_filled[start:end]
            yield from filter(len, [table if filled.all() else table[filled], header])


def _read_rows(text: str, separator: str, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for the line after each line break, and whether it holds a number. Other cells become NaN."""
    import polars as pl

    text = text.replace(",", ".") if separator == "\t" else text
    rows = pl.read_csv(
        f"0{text}\n".encode(),  # polars would skip blank lines at the start
        has_header=False,
        separator=separator,
        quote_char=None,
        schema={str(place): pl.Float64 for place in range(width)},
        ignore_errors=True,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )[1:]
    is_filled = rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return rows.to_numpy(), is_filled.to_numpy()


def _read_header(text: str, separator: str) -> _Header | None:
    """The last segment header in the text. There is none in a special block between rows."""
    _, channels, segment = text.rpartition(f"\nChannels{separator}")
    header = {name: cells for name, *cells in (line.split(separator) for line in segment.split("\n"))}
    return header if channels and "X_Value" in header else None


def _segment(header: _Header, place: int, samples: _Column, times: _Column) -> _Segment:
    stated = {key: cells[place - 1].replace(",", ".") for key, cells in header.items() if place <= len(cells)}
    start_us = None
    with suppress(KeyError, ValueError):
        start_us = to_microseconds(
            datetime.fromisoformat(f"{stated['Date'].replace('/', '-')}T{stated['Time']}")
        )
    step_s, length = float(stated.get("Delta_X") or 0), samples.length
    is_count = step_s == 1 and not times.has_fractions  # LabVIEW writes a step of 1 if it knows none
    return _Segment(
        length,
        samples.first(length),
        [] if is_count else times.first(length),
        stated.get("Y_Unit_Label") or None,
        step_s if 0 < step_s != 1 else None,
        start_us,
    )


def _series(path: Path, name: str, segments: list[_Segment]) -> Series:
    first, length = segments[0], sum(segment.length for segment in segments)
    samples = partial(_blocks, path, [piece for segment in segments for piece in segment.samples])
    times = [piece for segment in segments for piece in segment.times]
    series = partial(Series, name, length, samples, first.unit, start_us=first.start_us)
    if len({(segment.step_s, segment.unit) for segment in segments}) > 1:
        return series(
            unusable=f"the segments of {name!r} differ in Delta_X or unit: save each kind in its own file"
        )
    if length > 1 and all(segment.times for segment in segments) and _never_falls(_blocks(path, times)):
        first_s = float(next(_blocks(path, times[:1]))[0])
        return series(time=Series("X_Value", length, partial(_blocks, path, times, first_s), "s"))
    # Where X_Value is empty or starts again, only the headers' times can show the pauses.
    rows = accumulate((segment.length for segment in segments), initial=0)
    starts_s = (((segment.start_us or 0) - (first.start_us or 0)) / SECOND for segment in segments)
    return series(
        rate_hz=rate_from(first.step_s),
        rate_error=_ROUNDING_S / (first.step_s or 1),
        records=tuple(zip(rows, starts_s, strict=False)),
    )


def _never_falls(blocks: Iterable[np.ndarray]) -> bool:
    last = -np.inf
    for block in blocks:
        if not (np.diff(block, prepend=last) >= 0).all():
            return False
        last = block[-1]
    return True


def _blocks(path: Path, pieces: list[Piece], origin: float = 0) -> Iterator[np.ndarray]:
    store, _ = cached(path, _parse)
    return (block - origin for block in regroup(store.read(pieces), BLOCK))
