"""The engines' states after `analyze`, from which the next `analyze` or `run` goes on."""

import zlib
from collections.abc import Mapping
from pathlib import Path

from .checkpoints import CHECKPOINT, CheckpointWriter, Commit, load_checkpoint
from .commits import Store
from .locks import PRIVATE
from .state_files import STATE

ANALYSIS = f"{PRIVATE}/analysis"


class Analysis(Commit):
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
        CheckpointWriter(fresh).save(Analysis())
        fresh.rename(folder)
    return Store(results, folder, Analysis)


def live_engines(results: Path) -> Commit:
    """What the workers of `run` have last committed, if any ever ran on this folder."""
    files = sorted((results / STATE).glob(f"*/{CHECKPOINT}"))
    checkpoints = [load_checkpoint(file.parent, Commit) for file in files]
    return Commit(
        actions={action for checkpoint in checkpoints for action in checkpoint.actions},
        engines={name: state for checkpoint in checkpoints for name, state in checkpoint.engines.items()},
    )
