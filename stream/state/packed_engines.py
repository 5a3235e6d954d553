"""The pipeline's engines as a checkpoint holds them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from ...operators.engine_state import EngineState
from ...operators.pipeline import Pipeline
from ...storage.engine_states import pack_engine, unpack_engine
from ...storage.state_files import damaged
from .checkpoint import Checkpoint

_KEPT_BYTES = 64 * 1024


def restore(checkpoint: Checkpoint, path: Path) -> dict[str, EngineState]:
    try:
        return {name: unpack_engine(state) for name, state in checkpoint.engines.items()}
    except msgspec.DecodeError as error:
        raise damaged(path, error) from None


class PackedEngines(Mapping[str, bytes]):
    """Packs an engine when it is read, unless it is unchanged.

    Large states are not kept. They hold waiting signal, which a second copy would double.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._kept: dict[str, bytes] = {}

    def __len__(self) -> int:
        return len(self._pipeline.engines)

    def __iter__(self) -> Iterator[str]:
        return iter(self._pipeline.engines)

    def __getitem__(self, name: str) -> bytes:
        packed = self._kept.pop(name, None)
        if packed is None or name in self._pipeline.changed:
            packed = pack_engine(self._pipeline.engines[name])
        if len(packed) <= _KEPT_BYTES:
            self._kept[name] = packed
        return packed
