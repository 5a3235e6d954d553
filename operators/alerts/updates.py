"""What a channel or the crank tells its engine's monitor."""

from ...schemas.packing import State
from ...schemas.tables.alerts import StateName, WaveformRow


class Shift(State):
    measure: str
    unit: str
    baseline: float
    value: float


class Cause(State):
    """A possible cause of an alert, which becomes a row of `causes`."""

    cylinder: str | None
    part: str
    certain: bool
    evidence: str
    advice: str


class AlertUpdate(State, tag=0):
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
    worse: bool = False  # announce it as an escalation, though its level is the same
    cleared_by: str = "No longer seen"


class Status(State, tag=1):
    """This source's view of the engine, alerts aside."""

    state: StateName | None = None
    verdict: str | None = None
    evidence: str | None = None
    reason: str | None = None  # why the state is not `healthy`


class Note(State):
    time_us: int
    channel: str | None  # None for the crank
    news: AlertUpdate | Status
    late: bool = False  # it comes from a backlog
