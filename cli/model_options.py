"""Options that the commands for models share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..common.errors import InputError

if TYPE_CHECKING:
    from ..schemas.model import Decomposition
    from ..schemas.signals import Window

Labelled = Annotated[
    list[Path],
    typer.Argument(
        metavar="MANIFEST...", help="Manifests, folders with a subfolder per label, or results with findings."
    ),
]
MethodName = Literal["hybrid", "ivmd-rf", "wavelet-mlp"]
Top = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="ivmd-rf: keep the N most important features.")
]
ByLevel = Annotated[bool, typer.Option("--by-level", help="wavelet-mlp: an energy for each wavelet level.")]
Centers = Annotated[
    str | None, typer.Option(metavar="HZ,HZ,...", help="Starting centres, in place of calibration.")
]
Alpha = Annotated[
    float | None, typer.Option(metavar="X", min=1, max=1e6, help="α for --centers, or else 6800.")
]
Healthy = Annotated[
    list[str] | None, typer.Option(metavar="LABEL", help="A label of yours that means a healthy engine.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def preset(windows: Sequence["Window"], centers: str | None, alpha: float | None) -> "Decomposition | None":
    from ..lab.calibration.ivmd import common_rate_hz
    from ..schemas.model import Decomposition

    if centers is None:
        if alpha:
            raise InputError("--alpha goes with --centers: give both, or neither to calibrate")
        return None
    rate_hz = common_rate_hz(windows)
    try:
        centers_hz = tuple(sorted(map(float, centers.split(","))))
    except ValueError:
        centers_hz = ()
    if not 1 <= len(centers_hz) <= 32 or not all(0 <= hz < rate_hz / 2 for hz in centers_hz):
        raise InputError(
            f"--centers must be up to 32 frequencies below {rate_hz / 2:g} Hz, as in 150,1450,1950"
        )
    return Decomposition(rate_hz, centers_hz, alpha or 6800.0)
