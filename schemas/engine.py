"""What kind of engine it is."""

from typing import Literal

import msgspec


class Wheel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A toothed crank wheel."""

    teeth: int  # positions around the wheel, the missing ones included
    missing: tuple[int, ...] = ()  # positions with no tooth


class EngineType(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    strokes: Literal[2, 4] = 4
    cylinders: int | None = None
    firing_order: tuple[int, ...] = ()
    wheel: Wheel | None = None

    @property
    def turns(self) -> int:
        """Crank revolutions in one working cycle."""
        return self.strokes // 2
