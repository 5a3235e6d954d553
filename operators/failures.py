"""Keeps a bug of ours from stopping the fleet: the broker would send the same message again at each start."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from ..common.batches import grouped

log = logging.getLogger(__name__)

FAILED = "Crankwatch failed on this engine's signal, and passed over some of it"

T = TypeVar("T")
R = TypeVar("R")


class Failures:
    def __init__(self) -> None:
        self._new: list[tuple[str, str]] = []
        self._logged: set[str] = set()

    def add(self, engine: str, error: Exception) -> None:
        if engine not in self._logged:
            log.error("%s: engine %r. Please report this", FAILED, engine, exc_info=error)
        self._logged.add(engine)
        self._new.append((engine, f"{FAILED} ({type(error).__name__})"))

    def take(self) -> list[tuple[str, str]]:
        """The engine and the reason of each failure since the last call."""
        new, self._new = self._new, []
        return new

    def for_each(self, step: Callable[[str], R], engines: Sequence[str]) -> list[R]:
        """The step's result for each engine on which it succeeds."""
        results = []
        for engine in engines:
            try:
                results.append(step(engine))
            except Exception as error:
                self.add(engine, error)
        return results

    def for_all(
        self, step: Callable[[list[T]], list[R]], items: list[T], engine_of: Callable[[T], str]
    ) -> list[R]:
        """Take a step for all engines at once or, if that fails, for each by itself."""
        with suppress(Exception):
            return step(items)
        own = grouped(items, engine_of)
        return [
            result for results in self.for_each(lambda name: step(own[name]), list(own)) for result in results
        ]
