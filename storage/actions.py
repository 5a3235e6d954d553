"""Reads what users have done, such as acknowledging an alert."""

import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..schemas.tables import schema_of
from ..schemas.tables.alerts import ActionRow

log = logging.getLogger(__name__)


class Actions:
    def __init__(self, results: Path) -> None:
        self._folder = results / ActionRow.table
        self._read: set[Path] = set()

    def new(self) -> list[ActionRow]:
        """Those in files that no earlier call has read, oldest first."""
        plain = pa.schema(
            [
                field.with_type(pa.int64()) if pa.types.is_timestamp(field.type) else field
                for field in schema_of(ActionRow)
            ]
        )
        actions = []
        for path in set(self._folder.glob("*/*.parquet")) - self._read:
            self._read.add(path)
            try:
                actions += [ActionRow(**row) for row in pq.ParquetFile(path).read().cast(plain).to_pylist()]
            except (OSError, ValueError) as error:
                log.error("passing over the actions in %s: %s", path, error)
        return sorted(actions, key=lambda action: action.time)
