"""Lists with named columns, as spreadsheets save them: manifests, asset lists and lists of users."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from .delimited import SUMMARY, open_text, split, visible
from .error_text import at, closest
from .errors import InputError

_DELIMITERS = "\t;|,"
_HEADER_WITHIN = 50  # lines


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
