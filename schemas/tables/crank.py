"""The tables of what happens within the working cycle."""

from typing import ClassVar

from .row import Float32, Floats, Row, Time


class CycleRow(Row):
    """One working cycle of the crank."""

    table: ClassVar[str] = "cycles"

    engine: str
    start: Time
    end: Time
    rpm: Float32
    phased: bool  # a cam mark fixed the crank angle, so cylinders have names
    contributions: Floats | None  # by cylinder number if phased; 1 is an even share; null if not judged
    misfire: bool
    cylinder: int | None  # the one that misfired, if phased
    ripple: Float32 | None = None  # rpm, peak to peak at the firing order


class EventRow(Row):
    """The timing and strength of one impact of the working cycle, averaged over some cycles of a channel."""

    table: ClassVar[str] = "events"

    engine: str
    channel: str
    time: Time
    cylinder: str | None  # null without a cam mark, and for an `impact`
    event: str  # combustion, intake_valve, exhaust_valve, or impact where its source is unknown
    number: int  # tells a channel's events apart, until its baseline is reset
    mode: Float32  # Hz: the centre of the mode in which it is measured
    repeats: bool  # false where it doesn't stand out in the same way in each cycle
    angle: Float32  # degrees after the cylinder's firing top dead centre, or after the start of the cycle
    angle_error: Float32  # one standard error
    angle_change: Float32 | None  # from the baseline; null until there is one
    strength: Float32  # dB re 1 (m/s²)²
    strength_error: Float32
    strength_change: Float32 | None
    rpm: Float32
    load: Float32 | None
