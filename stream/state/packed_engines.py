"""The pipeline's engines as a checkpoint holds them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from ...operators.engine_state import EngineState
from ...storage.engine_states import pack_engine, unpack_engine
from ...storage.state_files import damaged
from .checkpoint import Checkpoint


def restore(checkpoint: Checkpoint, path: Path) -> dict[str, EngineState]:
    try:
        return {name: unpack_engine(state) for name, state in checkpoint.engines.items()}
    except msgspec.DecodeError as error:
        raise damaged(path, error) from None


class PackedEngines(Mapping[str, bytes]):
    """Packs an engine when it is read."""

    def __init__(self, engines: Mapping[str, EngineState]) -> None:
        self._engines = engines

    def __len__(self) -> int:
        return len(self._engines)

    def __iter__(self) -> Iterator[str]:
        return iter(self._engines)

    def __getitem__(self, name: str) -> bytes:
        return pack_engine(self._engines[name])
