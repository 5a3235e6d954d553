"""How engines are watched: the settings of the alerts, and the user's limits on vibration."""

import runpy
from collections.abc import Callable
from functools import cache
from typing import Annotated, TypeVar

import msgspec

from ..signals import Samples

T = TypeVar("T", bound=msgspec.Struct)

Positive = Annotated[float, msgspec.Meta(gt=0)]


class Limit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    warning: Positive | None = None
    critical: Positive | None = None

    def __post_init__(self) -> None:
        if self.warning and self.critical and self.warning > self.critical:
            raise ValueError("the warning limit is above the critical one: swap them")


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Limits on RMS vibration from 2 to 1000 Hz. There are none unless the user sets them."""

    acceleration_m_s2: Limit | None = None
    velocity_mm_s: Limit | None = None
    displacement_um: Limit | None = None


class AlertSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    sensitivity: Annotated[float, msgspec.Meta(ge=0.1, le=10)] = 1.0  # divides every margin
    # The smallest sudden changes that matter.
    level_db: Positive = 3.0
    band_db: Positive = 4.0
    velocity_db: Positive = 4.0
    impulsiveness_db: Positive = 3.0
    spectrum_db: Positive = 1.0
    impact_db: Positive = 1.5
    balance_percent: Positive = 20.0  # a dead cylinder at full load makes roughly 100
    critical_factor: Annotated[float, msgspec.Meta(ge=1)] = 1.7  # times the smallest slow change, in dB
    start_s: Annotated[float, msgspec.Meta(ge=0)] = 10.0  # after a start, in which nothing is judged
    warm_up_minutes: Positive = 60.0
    run_in_hours: Annotated[float, msgspec.Meta(ge=0)] = 24.0  # of running, after a baseline began
    max_silence_minutes: Positive | None = None  # else it follows from the usual pauses
    has_vibration: bool = True  # false for an engine with only a crank sensor


# The same keys, each of which may be left out.
AlertOverrides = msgspec.defstruct(
    "AlertOverrides",
    [(field.name, field.type | None, None) for field in msgspec.structs.fields(AlertSettings)],
    frozen=True,
    forbid_unknown_fields=True,
)


class Overrides(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the fleet file sets for a channel."""

    alerts: AlertOverrides | None = None  # pyright: ignore[reportInvalidTypeForm]
    limits: Limits = Limits()


class CustomMeasure(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A user's function of a window's samples, its rate in Hz, and the rpm or None."""

    function: str  # FILE:NAME
    change: Positive  # the smallest that matters
    unit: str = ""

    def load(self) -> Callable[[Samples, float, float | None], float]:
        file, _, name = self.function.rpartition(":")
        return _names_in(file)[name]


_names_in = cache(runpy.run_path)


class WatchSettings(msgspec.Struct, frozen=True):
    """The settings that apply to one channel of one engine."""

    alerts: AlertSettings = AlertSettings()
    limits: Limits = Limits()
    channels: tuple[str, ...] = ()  # that the engine should send
    measures: dict[str, CustomMeasure] = {}

    def overridden(self, by: Overrides) -> "WatchSettings":
        alerts, limits = _merged(self.alerts, by.alerts), _merged(self.limits, by.limits)
        return msgspec.structs.replace(self, alerts=alerts, limits=limits)


def _merged(settings: T, overrides: msgspec.Struct | None) -> T:
    given = msgspec.structs.asdict(overrides).items() if overrides else ()
    return msgspec.structs.replace(settings, **{key: value for key, value in given if value is not None})
