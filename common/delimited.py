"""Delimited text as spreadsheets save it, and lists with named columns: manifests and asset lists."""

import codecs
import csv
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from .error_text import at, closest
from .errors import InputError

_DELIMITERS = "\t;|,"
_HEADER_WITHIN = 50  # lines
_ENCODING_WITHIN = 1 << 16  # bytes
SUMMARY = r"(?i)^((grand )?totals?:?|sum|mean|average|```.*)$"


def encoding_of(path: Path) -> str:
    """Instruments write UTF-8 or, on Windows, UTF-16 or code page 1252.

    Guessing libraries take some valid UTF-8 for code page 1252, which would spoil a unit such as m/s².
    """
    with path.open("rb") as file:
        top = file.read(_ENCODING_WITHIN)
    if top.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(top)  # the last character may be cut
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding or encoding_of(path)) as file:
            yield file
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text: save it as UTF-8 (in Excel, 'CSV UTF-8')") from None


def visible(text: str) -> str:
    """One form for texts that look alike: accents composed, no-break spaces plain, zero-width ones gone."""
    return unicodedata.normalize("NFC", text).translate({0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None})


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line. A space for a delimiter stands for any run of blanks."""
    if delimiter == " ":
        line = " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"this is not delimited text ({error})") from None
    return [cell.strip() for cell in cells]


def find_header(path: Path, key: str) -> tuple[int, str] | None:
    """The index of the line that names the column `key`, and its delimiter. Titles may stand above it."""
    with open_text(path) as file:
        lines = [file.readline(100_000) for _ in range(_HEADER_WITHIN)]
    # Below a title such as "Engine,gensets" stands the real header, which is the wider line.
    found = [
        (sum(map(bool, cells)), -index, delimiter)
        for index, line in enumerate(lines)
        if key in line.lower()
        for delimiter in _DELIMITERS
        if key in (cells := split(line.lower(), delimiter))
    ]
    return (-max(found)[1], max(found)[2]) if found else None


@dataclass(frozen=True)
class Record:
    """One row of a list. Empty cells are left out."""

    line: int
    cells: dict[str, str]
    delimiter: str

    def text(self, column: str) -> str | None:
        return visible(self.cells[column]) if column in self.cells else None


def read_records(path: Path, key: str, columns: Collection[str]) -> list[Record]:
    """The rows of a list in which each has a `key`. Columns of the user's own are ignored."""
    header = find_header(path, key)
    if header is None:
        raise InputError(f"no header with a column {key!r}")
    above, delimiter = header
    with open_text(path, "utf-8-sig") as file:  # another code page would silently change an engine's name
        reader = csv.reader(file.readlines()[above:], delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(above + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"line {above + reader.line_num}: {error}: is a quote left open?") from None
    names = _column_names(rows[0][1], [key, *columns])
    found = {}
    for line, cells in rows[1:]:
        if any(cells):
            with at(f"line {line}"):
                found[line] = _named_cells(names, cells, key)
    if not found:
        raise InputError("there are no rows below the header")
    return [Record(line, cells, delimiter) for line, cells in found.items()]


def _column_names(header: list[str], known: list[str]) -> list[str | None]:
    names = [re.sub(r"\s*[(\[](hz|s|rpm|1/min|utc)[)\]]$", "", cell.lower()) for cell in header]
    for name, cell in zip(names, header, strict=True):
        if name in known and names.count(name) > 1:
            raise InputError(f"two columns are named {name!r}: keep one")
        meant = closest(re.split(r"\s*[(\[]", name)[0], set(known) - set(names), likeness=0.79)
        if meant and name not in known:
            raise InputError(f"column {cell!r} looks like {meant!r}: name it that, or something unlike it")
    return [name if name in known else None for name in names]


def _named_cells(names: list[str | None], cells: list[str], key: str) -> dict[str, str]:
    if any(cells[len(names) :]):
        raise InputError("more cells than the header has: put quotes around any that holds the delimiter")
    named = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
    if key not in named or re.match(SUMMARY, named[key]):
        raise InputError(f"this row has no {key}: fill it in, or delete the row if it holds units or totals")
    for name, cell in named.items():
        if re.search(r"[\x00-\x1f]", cell):
            raise InputError(f"{name} {cell!r} holds a line break or control character: remove it")
    return named


def require_one_spelling(kind: str, names: Iterable[str | None]) -> None:
    """Refuse names such as `Rich` and `rich.`, which would count as two things where one was meant."""
    seen: dict[str, str] = {}
    for name in filter(None, names):
        other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name:
            raise InputError(f"the {kind}s {other!r} and {name!r} look like one: spell them alike")
