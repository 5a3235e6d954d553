"""The table of longer stretches of raw signal."""

from typing import ClassVar, Literal

from ..signals import Cut
from .row import Float32, Floats, Row, Time


class RecordRow(Row):
    """One window of a record. The windows of a record follow each other without a gap."""

    table: ClassVar[str] = "records"

    engine: str
    channel: str
    start: Time
    record: Time  # the start of the record's first window
    role: Literal["routine", "alert"]
    rate: float  # Hz
    rpm: Float32 | None
    load: Float32 | None
    cut: Cut
    samples: Floats  # m/s²
