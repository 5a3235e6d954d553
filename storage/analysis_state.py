"""The engines' states after `analyze`, from which the next `analyze` or `run` goes on."""

import zlib
from collections.abc import Mapping
from pathlib import Path

from .commits import CHECKPOINT, Commit, Store
from .locks import PRIVATE
from .state_files import STATE, load, save

ANALYSIS = f"{PRIVATE}/analysis"


class SavedEngines(Commit):
    """The part of a checkpoint that `run` and `analyze` have in common."""

    actions: set[str] = set()  # the ids of those that have been applied
    engines: Mapping[str, bytes] = {}  # packed states


class Analysis(SavedEngines):
    origins: dict[str, int] = {}  # for each engine, the checksum of the worker's state that it went on from
    job: str = ""  # identifies the recordings of this commit
    overview: list[str] = []  # what was found in them

    def newer_than(self, live: Mapping[str, bytes]) -> dict[str, bytes]:
        """The states of those engines that no worker has changed since they were analysed."""
        return {
            name: state for name, state in self.engines.items() if self.origins[name] == origin(live, name)
        }


def origin(live: Mapping[str, bytes], engine: str) -> int:
    return zlib.crc32(live.get(engine, b""))


def analysis_store(results: Path) -> Store[Analysis]:
    """Hold the lock `only_one("analyze")` meanwhile."""
    if not (folder := results / ANALYSIS).exists():
        (fresh := folder.with_suffix(".new")).mkdir(exist_ok=True)
        save(Analysis(), fresh / CHECKPOINT)
        fresh.rename(folder)
    return Store(results, folder, Analysis)


def live_engines(results: Path) -> SavedEngines:
    """What the workers of `run` have last committed, if any ever ran on this folder."""
    checkpoints = [load(path, SavedEngines) for path in sorted((results / STATE).glob(f"*/{CHECKPOINT}"))]
    return SavedEngines(
        actions={action for checkpoint in checkpoints for action in checkpoint.actions},
        engines={name: state for checkpoint in checkpoints for name, state in checkpoint.engines.items()},
    )
