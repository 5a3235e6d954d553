"""The table of what tooth times show."""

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
