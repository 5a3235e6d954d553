"""Tables of what arrived and what was made of it."""

from typing import ClassVar

from ..signals import Cut, Quality
from .row import Float32, Floats, Row, Time


class WindowRow(Row):
    table: ClassVar[str] = "windows"

    engine: str
    channel: str
    start: Time
    duration: Float32  # s
    cut: Cut
    rpm: Float32 | None
    load: Float32 | None
    rms: Float32 | None  # m/s², about the mean
    quality: Quality
    health: Float32 | None
    label: str | None
    confidence: Float32 | None
    reason: str | None
    model: str | None


class FeatureRow(Row):
    table: ClassVar[str] = "features"

    engine: str
    channel: str
    start: Time
    model: str  # names the row of `models` that holds the features' names
    values: Floats


class ModelRow(Row):
    """A model came into use."""

    table: ClassVar[str] = "models"

    model: str
    time: Time
    method: str
    classes: list[str]
    features: list[str]
    simulated: bool


class EngineRow(Row):
    """An engine was first heard from, or its settings changed."""

    table: ClassVar[str] = "engines"

    engine: str
    time: Time
    type: str | None
    site: str | None


class SimulatedRow(Row):
    """An engine first sent signal that is marked as simulated."""

    table: ClassVar[str] = "simulated"

    engine: str
    time: Time


class GapRow(Row):
    """No signal arrived for this span."""

    table: ClassVar[str] = "gaps"

    engine: str
    channel: str
    start: Time
    end: Time
    lost_samples: int | None  # by the sensor's counter: 0 for a pause between bursts, null without a counter


class ContextRow(Row):
    """One reading of an engine's controller."""

    table: ClassVar[str] = "context"

    engine: str
    time: Time
    name: str
    value: float


class FilledGapRow(Row):
    """Signal for this span arrived late, so the rows of `gaps` no longer hold there."""

    table: ClassVar[str] = "filled_gaps"

    engine: str
    channel: str
    start: Time
    end: Time


class RejectRow(Row):
    table: ClassVar[str] = "rejects"

    topic: str
    time: Time
    reason: str
    count: int = 1
