"""What kind of engine it is. Angles are crank degrees."""

from typing import Annotated, Literal

import msgspec

Degrees = Annotated[float, msgspec.Meta(ge=-720, le=720)]


class Wheel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A toothed crank wheel."""

    teeth: Annotated[int, msgspec.Meta(ge=1, le=1024)]  # positions around it, the missing ones included
    missing: tuple[int, ...] = ()  # positions with no tooth, counted from 0 in the order that they pass

    def __post_init__(self) -> None:
        if len(set(self.missing)) < len(self.missing) or not all(0 < at < self.teeth for at in self.missing):
            raise ValueError(
                f"`missing` must list distinct positions from 1 to {self.teeth - 1}, as position 0 has a "
                "tooth: a 60-2 wheel is teeth = 60, missing = [58, 59]"
            )

    @property
    def present(self) -> list[int]:
        return sorted(set(range(self.teeth)) - set(self.missing))


class Valves(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """When a cylinder's valves move, after its own firing top dead centre."""

    exhaust_opens_deg: Degrees
    exhaust_closes_deg: Degrees
    intake_opens_deg: Degrees
    intake_closes_deg: Degrees


class EngineType(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    strokes: Literal[2, 4] = 4
    cylinders: Annotated[int, msgspec.Meta(ge=1, le=24)] | None = None
    firing_order: tuple[int, ...] = ()  # evenly spaced
    wheel: Wheel | None = None
    # From the first tooth at position 0 after the cam mark to the firing top dead centre of cylinder 1.
    tdc_deg: Degrees | None = None
    valves: Valves | None = None
    rated_kw: Annotated[float, msgspec.Meta(gt=0)] | None = None  # the power at a load of 1

    def __post_init__(self) -> None:
        count = self.cylinders or len(self.firing_order)
        if self.firing_order and sorted(self.firing_order) != list(range(1, count + 1)):
            raise ValueError(f"`firing_order` must name each cylinder from 1 to {count} once")
        if self.tdc_deg is not None and not self.firing_order:
            raise ValueError("`tdc_deg` needs `firing_order`, such as [1, 3, 4, 2]")

    @property
    def turns(self) -> int:
        """Crank revolutions in one working cycle."""
        return self.strokes // 2

    @property
    def cycle_deg(self) -> int:
        return 360 * self.turns

    @property
    def firing_deg(self) -> list[float]:
        """Each cylinder's firing top dead centre after that of cylinder 1, by cylinder number."""
        order = self.firing_order
        step = self.cycle_deg / len(order)
        return [(order.index(number) - order.index(1)) % len(order) * step for number in sorted(order)]
