"""What a channel or the crank tells its engine's monitor."""

import msgspec

from ...schemas.tables.alerts import State, WaveformRow


class Shift(msgspec.Struct, array_like=True):
    measure: str
    unit: str
    baseline: float
    value: float


class Claim(msgspec.Struct, tag=True):
    """This source now sees trouble of this kind and cause at this level, which may be none."""

    kind: str
    cause: str
    level: int
    message: str
    since_us: int
    shifts: list[Shift] = []
    waveform: WaveformRow | None = None
    baseline_us: int | None = None


class Condition(msgspec.Struct, tag=True):
    """This source's view of the engine, alerts aside."""

    state: State | None = None
    verdict: str | None = None
    evidence: str | None = None


class Note(msgspec.Struct):
    time_us: int
    channel: str | None  # None for the crank
    news: Claim | Condition
