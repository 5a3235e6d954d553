"""Numbers as people and spreadsheets write them. One that could be read in two ways is refused."""

import re
import unicodedata
from collections.abc import Iterable

from .errors import InputError

_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"
        r"|[-+]?(nan|inf|infinity)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


def readings(text: str) -> dict[str, float]:
    """What `text` is worth under each decimal mark that makes a number of it."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    return {
        mark: float(re.sub(rf"[^-+\w{mark}]", "", text).replace(",", "."))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The decimal mark that a table's cells prove, or None while a comma or point could be either."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    proven = [next(iter(found)) for found in map(readings, marked) if len(found) == 1]
    if proven:
        return max(".,", key=proven.count)
    # Those who separate fields with semicolons are those who write 1.500 for fifteen hundred.
    return "." if delimiter != ";" and marked and not any("," in cell for cell in marked) else None


def parse_number(text: str, mark: str | None) -> float:
    found = readings(text)
    if not found:
        raise InputError(f"{text!r} is not a number")
    if mark is None:
        low, high = min(found.values()), max(found.values())
        if low < high:
            raise InputError(
                f"{text!r} could mean {low:g} or {high:g}: write it without a thousands separator, "
                "or with another number of decimals"
            )
        return low
    if mark not in found:
        raise InputError(f"{text!r} has another decimal mark than the rest of the file, which uses {mark!r}")
    return found[mark]
