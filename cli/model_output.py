"""Options and wording that the commands for models share."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..common.errors import InputError

if TYPE_CHECKING:
    from ..schemas.model import Decomposition, Model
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


def describe_decomposition(settings: "Decomposition") -> str:
    centers = ", ".join(f"{hz:.0f}" for hz in settings.centers_hz)
    penalty = f"α = {settings.alpha:g} at {settings.rate_hz:.0f} Hz"
    return f"{len(settings.centers_hz)} modes from {centers} Hz, {penalty}"


def describe(model: "Model") -> Iterator[str]:
    from ..schemas.model import Decomposition

    training = model.training
    source = "simulated windows" if training.simulated else "windows"
    yield f"Model {model.id}, trained on {sum(training.windows.values()):,} {source}"
    yield from (f"{count:>9,}  {label}" for label, count in training.windows.items())
    if isinstance(model.features, Decomposition):
        yield describe_decomposition(model.features)
    if speeds := sorted(point.rpm for point in model.coverage.points if point.rpm):
        yield f"Speeds: about {', '.join(_stretches(speeds))} rpm."
    yield from _describe_transfer(model)
    if training.importances:
        best = ", ".join(list(training.importances)[:5])
        yield f"Most important of {len(training.importances)} inputs: {best}"
    if training.figures:
        yield ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in training.figures.items())


def _describe_transfer(model: "Model") -> Iterator[str]:
    if not (transfer := model.transfer):
        yield "Other speeds, loads and machines get the label unknown."
        return
    for ensemble, how in (transfer.absolute, "alone"), (transfer.relative, "with a healthy reference"):
        if ensemble and ensemble.across:
            named = sum(map(math.isfinite, ensemble.least_leads))
            yield (
                f"On held-out {ensemble.across}, {how}: {ensemble.accuracy:.0%} right from "
                f"{', '.join(ensemble.inputs)}. {named} of {len(model.classes)} labels carry over."
            )
    if not transfer.absolute.across:
        yield (
            "Not every label was recorded at two speeds, loads or engines. Elsewhere the label is unknown, "
            "unless the model recognises that engine's healthy reference."
        )


def _stretches(speeds: list[float]) -> Iterator[str]:
    """Ascending speeds as "1500" or "1500 to 1800", parted wherever a model would not bridge the gap."""
    from ..operators.diagnosis.coverage import SPEED_MARGIN

    low = speeds[0]
    for high, following in pairwise([*speeds, math.inf]):
        if following > high * (1 + 2 * SPEED_MARGIN):
            yield " to ".join(dict.fromkeys(f"{float(f'{rpm:.2g}'):.0f}" for rpm in (low, high)))
            low = following
