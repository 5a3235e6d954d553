"""Delimited text as spreadsheets and instruments write it."""

import codecs
import csv
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .errors import InputError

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
