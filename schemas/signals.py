"""Decoded messages, and the windows cut from them. Times are microseconds since 1970, UTC.

Code that runs for each of them asks `type(message) is Frame`, as `isinstance` is slow to say no to a Struct.
"""

from typing import Literal, final

import msgspec
import numpy as np
from numpy.typing import NDArray

from .packing import State

SECOND = 1_000_000
SIMULATOR = "Crankwatch simulator"  # how its audio files name the software that made them
GRAVITY = 9.80665  # m/s² in one g

Samples = NDArray[np.float32]
Array = NDArray[np.float64]
Cut = Literal["angle", "cycle", "fixed"]
Quality = Literal["ok", "clipped", "flat", "invalid"]


@final
class Frame(State, tag="frame"):
    """Consecutive samples of one channel, in m/s²."""

    engine: str
    channel: str
    t_us: int
    rate_hz: float
    samples: Samples
    index: int | None = None  # running count of the first sample
    rpm: float | None = None
    window_s: float | None = None  # length of this channel's windows while there is no speed
    simulated: bool = False
    is_backlog: bool = False  # it had no time and was dated in a pause, so no clock has gone back


@final
class Crank(State, tag="crank"):
    """A speed reading, the edges that the crank and cam sensors saw since the last one, or both."""

    engine: str
    t_us: int
    rpm: float | None = None
    load: float | None = None
    teeth_s: Array | None = None  # one edge a tooth, in seconds after t_us, ascending
    cam_s: Array | None = None  # cam marks, likewise


@final
class Context(State, tag="context"):
    """Readings of the engine's controller."""

    engine: str
    t_us: int
    rpm: float | None = None
    load: float | None = None
    kw: float | None = None
    coolant_c: float | None = None
    exhaust_c: dict[str, float] = {}  # by cylinder name
    values: dict[str, float] = {}


Message = Frame | Crank | Context


@final
class Window(msgspec.Struct, gc=False):
    """Unbroken signal of one channel: a working cycle, or a fixed length where there is no speed.

    `cut` is `angle` when the window starts at a known crank angle, `cycle` when it is one cycle long but
    starts anywhere, and `fixed` when `rpm` is None. `invalid` windows hold NaN or infinity and have no `rms`.
    """

    engine: str
    channel: str
    start_us: int
    rate_hz: float  # measured, where the sensor's clock is off
    samples: Samples
    rpm: float | None = None
    load: float | None = None
    cut: Cut = "cycle"
    rms: float | None = None
    quality: Quality = "ok"
    stated_rate_hz: float | None = None  # what the sensor claims
    coolant_c: float | None = None

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate_hz


class Stopped(msgspec.Struct, gc=False):
    """The speed says that the engine stood still at this time.

    If signal arrives meanwhile, each channel gives one a second, with a `fixed` window of that signal.
    """

    engine: str
    t_us: int
    window: Window | None = None


class ClockStep(msgspec.Struct, gc=False):
    """A clock was set back from `from_us` to `t_us`. What follows is the newest signal, and no backlog."""

    engine: str
    channel: str | None  # None for the clock of the tooth times
    t_us: int
    from_us: int


Piece = Window | Stopped | ClockStep  # of an engine's timeline


class SensorProblem(msgspec.Struct, gc=False):
    """Raises the `sensor` alert of this cause or, with no message, clears it."""

    engine: str
    channel: str | None
    t_us: int
    cause: str
    message: str | None


class Diagnosis(msgspec.Struct, gc=False):
    """What a model makes of one window."""

    label: str  # a class, several joined by "+", or "unknown"
    confidence: float | None
    reason: str | None  # why the label is "unknown"
    features: Samples | None  # None where the window could not be decomposed
    model: str
    simulated: bool  # the model was trained on simulated engines
    alerting: bool = True  # false if the model's labels must raise no alert
    by_reference: bool = False  # it would change with the channel's healthy reference

    def __repr__(self) -> str:
        return f"Diagnosis(label={self.label!r}, confidence={self.confidence}, reason={self.reason!r})"
