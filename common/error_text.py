"""Parts of error messages: where a mistake is, and what was probably meant."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .errors import InputError

_LISTED = 20


@contextmanager
def at(place: object) -> Iterator[None]:
    """Put a place in front of any InputError raised within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def listing(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(repr, names[:_LISTED])) + more


def closest(name: str, known: Iterable[str], likeness: float = 0.7) -> str | None:
    folded = {choice.casefold(): choice for choice in known}
    return next(map(folded.get, difflib.get_close_matches(name.casefold(), folded, 1, likeness)), None)


def suggestion(name: str, known: Iterable[str]) -> str:
    known = list(known)
    if match := closest(name, known):
        return f"did you mean {match!r}?"
    return f"choose from {listing(known)}" if known else "none is defined"
