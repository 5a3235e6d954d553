"""Tables that the monitor writes, and the users' actions that it reads."""

from typing import ClassVar, Literal

from ..signals import Cut
from .row import Float32, Floats, Row, Time

StateName = Literal["stopped", "starting", "learning", "healthy", "alerting", "offline", "bad_sensor"]
Severity = Literal["warning", "critical"]
AlertEvent = Literal["raised", "escalated", "updated", "acknowledged", "shelved", "unshelved", "cleared"]


class AlertRow(Row):
    """A change of an alert. All changes of one alert share its `id`."""

    table: ClassVar[str] = "alerts"

    engine: str
    time: Time
    id: str
    kind: str  # drift, fault, sensor, limit, offline
    cause: str
    event: AlertEvent
    severity: Severity
    message: str
    since: Time
    channel: str | None = None
    until: Time | None = None  # the end of shelving
    baseline: Time | None = None  # the start of the baseline's row in `waveforms`


class CauseRow(Row):
    """A possible cause of an alert."""

    table: ClassVar[str] = "causes"

    engine: str
    alert: str
    time: Time
    cylinder: str | None
    part: str
    certain: bool  # false where another cause fits too
    evidence: str
    advice: str


class MeasureRow(Row):
    """One measure of a channel over a span of time, beside what its baseline expects."""

    table: ClassVar[str] = "measures"

    engine: str
    channel: str
    time: Time
    measure: str
    unit: str
    value: Float32
    expected: Float32 | None  # null until there is a baseline
    margin: Float32 | None
    rpm: Float32 | None
    load: Float32 | None


STANDS = "The engine is stopped"  # begins the evidence of a state that goes before `stopped`


class StatusRow(Row):
    """An engine's state or verdict changed."""

    table: ClassVar[str] = "status"

    engine: str
    time: Time
    state: StateName
    verdict: str | None
    evidence: str | None


class ShiftRow(Row):
    """How far one measure stood from its baseline when an alert was raised or escalated."""

    table: ClassVar[str] = "shifts"

    engine: str
    channel: str
    time: Time
    alert: str
    measure: str
    unit: str
    baseline: Float32
    value: Float32


class WaveformRow(Row):
    """One raw window, in m/s²."""

    table: ClassVar[str] = "waveforms"

    engine: str
    channel: str
    start: Time
    role: Literal["baseline", "alert", "sample"]
    alert: str | None
    rate: float  # Hz
    rpm: Float32 | None
    load: Float32 | None
    samples: Floats
    cut: Cut = "cycle"


class BroadbandRow(Row):
    """RMS vibration from 2 to 1000 Hz, over the signal since the previous row."""

    table: ClassVar[str] = "broadband"

    engine: str
    channel: str
    time: Time
    acceleration: Float32  # m/s²
    velocity: Float32  # mm/s
    displacement: Float32  # µm


class ActionRow(Row):
    """Something that a user did."""

    table: ClassVar[str] = "actions"

    engine: str
    time: Time
    id: str
    action: Literal["acknowledge", "shelve", "finding", "withdraw", "reset", "forget"]
    alert: str | None = None  # or the finding that is withdrawn
    start: Time | None = None  # of a finding
    end: Time | None = None  # of a finding or of shelving
    label: str | None = None  # of a finding, or the one channel that is reset
    note: str | None = None
    severity: Severity | None = None  # of the alert, as the user saw it
