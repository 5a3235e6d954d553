"""Splitting a batch."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K")


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items that share each key, in their order."""
    groups: dict[K, list[T]] = defaultdict(list)
    for shared, run in groupby(items, key):
        groups[shared] += run
    return groups


def without(items: list[T], item: T) -> list[T]:
    """All but this very item. Others may be equal to it."""
    return [other for other in items if other is not item]
