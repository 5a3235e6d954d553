"""What `train` and `calibrate` print about a model."""

import math
from collections.abc import Iterator
from itertools import compress, pairwise

from ..common.error_text import listing
from ..operators.diagnosis.coverage import SPEED_MARGIN
from ..schemas.model import Decomposition, Model


def describe_decomposition(settings: Decomposition) -> str:
    centers = ", ".join(f"{hz:.0f}" for hz in settings.centers_hz)
    penalty = f"α = {settings.alpha:g} at {settings.rate_hz:.0f} Hz"
    return f"IVMD starts {len(settings.centers_hz)} modes at {centers} Hz, with {penalty}."


def describe(model: Model) -> Iterator[str]:
    training = model.training
    source = "simulated windows" if training.simulated else "windows"
    yield f"Model {model.id}, trained on {sum(training.windows.values()):,} {source}"
    yield from (f"{count:>9,}  {label}" for label, count in training.windows.items())
    if speeds := sorted(point.rpm for point in model.coverage.points if point.rpm):
        yield f"Speeds: about {', '.join(_stretches(speeds))} rpm."
    if isinstance(model.features, Decomposition):
        yield describe_decomposition(model.features)
    if model.method == "ivmd-rf":
        best = ", ".join(list(training.importances)[:5])
        yield f"The most important of its {len(training.importances)} features are {best}."
    if model.method == "wavelet-mlp":
        yield (
            "The network has {hidden_units:.0f} hidden units. On {test_windows:.0f} windows that were set "
            "aside at random: accuracy {test_accuracy:.1%}, MSE {test_mse:.3g}, RMSE {test_rmse:.3g}, "
            "R² {test_r2:.3g}."
        ).format(**training.figures)
    yield from _describe_transfer(model)


def _describe_transfer(model: Model) -> Iterator[str]:
    if not (transfer := model.transfer):
        yield "At other speeds and loads, and on other machines, it says unknown."
        return
    for ensemble, how in (transfer.absolute, ""), (transfer.relative, ", beside their healthy signal"):
        if ensemble and ensemble.across:
            given = list(compress(model.classes, map(math.isfinite, ensemble.least_leads)))
            labels = "every label" if given == model.classes else f"only {listing(given)}"
            yield (
                f"In a trial on {ensemble.across} that were left out of training{how}, "
                f"{ensemble.accuracy:.0%} of best guesses were right."
            )
            yield f"  So beyond what training covered, it can give {labels if given else 'no label'}."
    if not transfer.absolute.across:
        yield (
            "Not every label was recorded at two speeds, loads or engines. Elsewhere it says unknown, "
            "unless it recognises that engine's healthy signal."
        )


def _stretches(speeds: list[float]) -> Iterator[str]:
    """Ascending speeds as "1500" or "1500 to 1800", split wherever a model would not bridge the gap."""
    low = speeds[0]
    for high, following in pairwise([*speeds, math.inf]):
        if following > high * (1 + 2 * SPEED_MARGIN):
            yield " to ".join(dict.fromkeys(f"{float(f'{rpm:.2g}'):.0f}" for rpm in (low, high)))
            low = following
