"""The model file: how windows become features, and features a label. One MessagePack file, no pickle."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..common.errors import InputError
from ..common.files import atomic_write
from .packing import pack, unpack

FORMAT = 2  # format 1 lacks the fields that have a default in Coverage and Model
UNKNOWN = "unknown"
HEALTHY = "healthy"
_HEALTHY_LABELS = {HEALTHY, "normal", "ok", "okay", "good", "baseline", "nominal", "nofault", "faultfree"}
_SEPARATORS = str.maketrans("", "", " _-")

Method = Literal["hybrid", "ivmd-rf", "wavelet-mlp"]
Split = Literal["recording", "engine", "speed", "time", "paper"]
Across = Literal["speeds", "loads", "engines"]
Matrix = NDArray[np.float32]
Mask = NDArray[np.bool_]


class Decomposition(msgspec.Struct, frozen=True):
    """Where VMD starts. `alpha` holds at `rate_hz`, and is converted for windows of another rate."""

    rate_hz: float
    centers_hz: tuple[float, ...]
    alpha: float


class HybridFeatures(Decomposition, frozen=True, tag=True):
    """Band levels, and the level and envelope of each mode."""

    cycle_s: float | None = None  # the shortest in training. None where windows are not working cycles.


class HybridOrderFeatures(HybridFeatures, frozen=True, tag=True):
    """The same, and the levels of the low engine orders. The default method has had them since format 2."""


class PaperFeatures(Decomposition, frozen=True, tag=True):
    """Seven statistics of each mode and four of the signal."""


class WaveletFeatures(msgspec.Struct, frozen=True, tag=True):
    """Energy below 100 Hz, in all or by wavelet level."""

    rate_hz: float
    by_level: bool = False


Features = HybridFeatures | HybridOrderFeatures | PaperFeatures | WaveletFeatures


class Prototypes(msgspec.Struct):
    """The mean features of each class at each operating point, and the axes that best tell them apart."""

    offset: Matrix  # (features,)
    scale: Matrix  # (features,): one over the spread about a prototype
    means: Matrix  # (prototypes, features), offset and scaled
    axes: Matrix  # (axes, features)
    places: Matrix  # (prototypes, axes): the means along the axes
    classes: NDArray[np.int32]  # (prototypes,)


class Forest(msgspec.Struct, tag=True):
    """Trees as one array of nodes. A link below 0 is the complement of a row of `leaves`."""

    roots: NDArray[np.int32]
    columns: NDArray[np.int32]  # the input that each node tests
    thresholds: Matrix
    links: NDArray[np.int32]  # (nodes, 2): where to go when at most the threshold, and when above it
    leaves: Matrix  # (distinct leaves, classes)


class Network(msgspec.Struct, tag=True):
    """One hidden layer of tanh units, then softmax."""

    hidden_weights: Matrix  # (inputs, units)
    hidden_bias: Matrix
    output_weights: Matrix  # (units, classes)
    output_bias: Matrix


class Linear(msgspec.Struct, tag=True):
    """A linear discriminant, then softmax."""

    weights: Matrix  # (inputs, classes)
    bias: Matrix


class OperatingPoint(msgspec.Struct, frozen=True):
    duration_s: float
    rpm: float | None
    load: float | None


class Coverage(msgspec.Struct, omit_defaults=True):
    """What the training data covered. Outside it, only a Transfer can give a label."""

    points: list[OperatingPoint]
    distance_limits: Matrix  # for each distance from the nearest prototype
    present: Mask | None = None  # (points, classes): which classes were recorded at each point
    confusable: Mask | None = None  # (classes, classes): one could pass for the other where it is missing


class Ensemble(msgspec.Struct):
    """Classifiers of portable features, which are averaged, and what validation showed of them."""

    inputs: list[str]  # the groups of features that they read
    voters: list[Forest | Linear]
    across: Across | None  # what validation held out. None if the data had only stretches of time to offer.
    accuracy: float  # on the held-out windows: the mean over classes
    least_leads: Matrix  # (classes,): how far a class must lead the next likeliest to be given as the label


class Transfer(msgspec.Struct):
    """The part of a model that judges engines, speeds and loads that training did not cover."""

    means: Matrix  # (classes, portable features)
    scale: Matrix  # (portable features,): one over the standard deviation within a class
    distance_limits: Matrix  # for each of the distances from a class
    change_limits: Matrix  # for each of the distances of a healthy window from its reference
    absolute: Ensemble
    relative: Ensemble | None  # reads the changes from the engine's healthy reference


class Training(msgspec.Struct):
    """How the model was made."""

    windows: dict[str, int]  # by class
    engines: list[str]
    fingerprints: NDArray[np.uint64]  # of the windows, to notice when a model is scored on its own data
    simulated: bool
    seed: int
    versions: dict[str, str]
    importances: dict[str, float]  # of the classifier's inputs, largest first
    figures: dict[str, float]  # particular to the method


class Model(msgspec.Struct, omit_defaults=True):
    method: Method
    classes: list[str]
    features: Features
    prototypes: Prototypes
    classifier: Forest | Network
    coverage: Coverage
    training: Training
    transfer: Transfer | None = None
    healthy_names: list[str] | None = None  # the user's labels that became HEALTHY. None in format 1.
    alerting: bool = True  # false if no class is healthy, unless the user confirmed that all are faults

    @property
    def id(self) -> str:
        """A name that follows from the content."""
        simulated = "-simulated" if self.training.simulated else ""
        return f"{self.method}{simulated}-{hashlib.sha256(pack(self)).hexdigest()[:10]}"


class _File(msgspec.Struct):
    crankwatch_model: int  # the format
    sha256: bytes = b""
    model: bytes = b""


def save_model(model: Model, path: Path | str) -> None:
    """Write the file whole or not at all: a running pipeline may be watching it."""
    content, path = pack(model), Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(pack(_File(FORMAT, hashlib.sha256(content).digest(), content)))


def load_model(path: Path | str) -> Model:
    try:
        file = unpack(Path(path).read_bytes(), _File)
        if not 1 <= file.crankwatch_model <= FORMAT:
            raise InputError(
                f"{path} has model format {file.crankwatch_model}, and this version of Crankwatch reads "
                f"formats 1 to {FORMAT}: train the model again, or use the version that made it"
            )
        if hashlib.sha256(file.model).digest() == file.sha256:
            return unpack(file.model, Model)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    raise InputError(f"{path} is damaged or not a model: copy it again, or make one with `crankwatch train`")


def label_parts(label: str) -> list[str]:
    """The faults that a label such as `misfire+valve_clearance` names, in a fixed order."""
    return sorted({part.strip() for part in label.split("+")} - {""})


@lru_cache(1024)
def is_fault(label: str) -> bool:
    name = label.casefold()
    return name != UNKNOWN and name.translate(_SEPARATORS) not in _HEALTHY_LABELS
