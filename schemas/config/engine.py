"""What kind of engine it is. Angles are crank degrees."""

import re
from functools import lru_cache
from typing import Annotated, Literal

import msgspec

MOST_CYLINDERS = 24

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
    cylinders: Annotated[int, msgspec.Meta(ge=1, le=MOST_CYLINDERS)] | None = None
    firing_order: tuple[int | str, ...] = ()  # numbers from 1, or names such as "A1"
    wheel: Wheel | None = None
    # From the first tooth at position 0 after the cam mark to the firing top dead centre of cylinder 1.
    tdc_deg: Degrees | None = None
    valves: Valves | None = None
    rated_kw: Annotated[float, msgspec.Meta(gt=0)] | None = None  # the power at a load of 1

    # For each entry of `firing_order`, its top dead centre after the first's. By default, firing is even.
    firing_angles_deg: tuple[Degrees, ...] = ()

    def __post_init__(self) -> None:
        order, angles = self.firing_order, self.firing_angles_deg
        count = self.cylinder_count or 0
        if any(isinstance(entry, str) for entry in order):
            if not len(order) == len(set(order)) == count <= MOST_CYLINDERS or not all(
                isinstance(entry, str) and entry.strip() for entry in order
            ):
                raise ValueError(
                    f"`firing_order` must give {min(count, MOST_CYLINDERS)} different names, all in quotes, "
                    'such as ["A1", "B1", "A2", "B2"]'
                )
        elif order and sorted(order) != list(range(1, count + 1)):
            raise ValueError(f"`firing_order` must name each cylinder from 1 to {count} once")
        if self.tdc_deg is not None and not order:
            raise ValueError("`tdc_deg` needs `firing_order`, such as [1, 3, 4, 2]")
        if angles and len(angles) != len(order):
            raise ValueError(
                f"`firing_angles_deg` needs one angle for each of the {len(order)} in `firing_order`"
            )
        if angles and (angles[0] != 0 or list(angles) != sorted(angles) or angles[-1] >= self.cycle_deg):
            raise ValueError(
                f"`firing_angles_deg` must rise from 0 to less than {self.cycle_deg}: give each cylinder's "
                "angle after the first one's, not the intervals between them"
            )

    @property
    def turns(self) -> int:
        """Crank revolutions in one working cycle."""
        return self.strokes // 2

    @property
    def cycle_deg(self) -> int:
        return 360 * self.turns

    @property
    def cylinder_count(self) -> int | None:
        return self.cylinders or len(self.firing_order) or None

    @property
    def cylinder_names(self) -> tuple[str, ...]:
        """By cylinder number. Names are numbered in their natural order: A1, A2, ... A10, B1."""
        return _names(self.firing_order)

    @property
    def firing_deg(self) -> tuple[float, ...]:
        """Each cylinder's firing top dead centre after that of cylinder 1, by cylinder number."""
        return _firing_deg(self.firing_order, self.firing_angles_deg, self.cycle_deg)


@lru_cache(maxsize=256)
def _names(order: tuple[int | str, ...]) -> tuple[str, ...]:
    return tuple(sorted(map(str, order), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name)))


@lru_cache(maxsize=256)
def _firing_deg(order: tuple[int | str, ...], angles: tuple[float, ...], cycle_deg: int) -> tuple[float, ...]:
    even = [place * cycle_deg / len(order) for place in range(len(order))]
    by_name, names = dict(zip(map(str, order), angles or even, strict=True)), _names(order)
    return tuple((by_name[name] - by_name[names[0]]) % cycle_deg for name in names)
