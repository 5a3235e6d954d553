"""Per-minute summaries, which reports read in place of every window."""

from typing import ClassVar

from .row import Float32, Row, Time


class MinuteRow(Row):
    """The windows of one channel that start in one minute and share a label and a model.

    A stream that falls idle is summarised at once, so a minute can come in parts. Every window is in one row.
    A row with no windows takes back the running time of a pause that a backlog has filled.
    """

    table: ClassVar[str] = "minutes"

    engine: str
    channel: str
    minute: Time
    start: Time  # of the first window
    end: Time  # of the last window
    label: str | None
    model: str | None
    windows: int
    impaired: int  # windows that were clipped, flat or invalid
    analysed: Float32  # s
    running: Float32  # s, with the pauses between bursts
    rpm: Float32 | None
    load: Float32 | None
    rms: Float32 | None
    rms_max: Float32 | None
    health: Float32 | None
    confidence: Float32 | None


class CrankMinuteRow(Row):
    """The cycles that start in one minute, of an engine that sends no vibration. It too can come in parts."""

    table: ClassVar[str] = "crank_minutes"

    engine: str
    start: Time  # of the first cycle
    end: Time  # of the last cycle
    running: Float32  # s in those cycles
