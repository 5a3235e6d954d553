"""What a channel or the crank tells its engine's monitor."""

import msgspec

from ...schemas.tables.alerts import State, WaveformRow


class Shift(msgspec.Struct, array_like=True):
    measure: str
    unit: str
    baseline: float
    value: float


class Cause(msgspec.Struct, array_like=True):
    """A possible cause of an alert, which becomes a row of `causes`."""

    cylinder: str | None
    part: str
    certain: bool
    evidence: str
    advice: str


class AlertUpdate(msgspec.Struct, tag="Claim"):
    """This source now sees trouble of this kind and cause at this level, which may be none."""

    kind: str
    cause: str
    level: int
    message: str
    since_us: int
    shifts: list[Shift] = []
    waveform: WaveformRow | None = None
    baseline_us: int | None = None
    causes: list[Cause] = []


class Condition(msgspec.Struct, tag=True):
    """This source's view of the engine, alerts aside."""

    state: State | None = None
    verdict: str | None = None
    evidence: str | None = None


class Note(msgspec.Struct):
    time_us: int
    channel: str | None  # None for the crank
    news: AlertUpdate | Condition
