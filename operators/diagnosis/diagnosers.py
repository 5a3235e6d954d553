"""Gives each window to the model of its engine's type."""

from collections.abc import Callable, Sequence
from functools import partial

from ...common.batches import grouped
from ...schemas.config.fleet_file import Fleet
from ...schemas.model import Matrix, Model, is_fault
from ...schemas.signals import SECOND, Diagnosis, Piece, Window
from ...schemas.tables import Row
from ...schemas.tables.signal import FeatureRow
from .diagnoser import Diagnoser
from .features import levels
from .portable import portable_features
from .reference import Reference
from .survey import Survey

Diagnosed = tuple[Window, Diagnosis | None]
References = dict[str, Reference]  # of one engine, by channel

_BATCH = 512  # windows. More would take memory and save no time.
_LEARNING_GAP_US = SECOND // 4  # between the windows that a reference is offered


class Diagnosers:
    def __init__(self, fleet: Fleet, model: Model | None) -> None:
        self._fleet = fleet
        self._survey = Survey()
        self._by_file: dict[str | None, Diagnoser] = {}
        self.replaced: dict[str | None, str] = {}  # by engine type: a file to use in place of its own
        self.described: set[str] = set()  # the models that the results already name
        self._new: list[Row] = []
        if model:
            self.use(model)

    def use(self, model: Model, file: str | None = None) -> None:
        """Use `model` from now on for the types that name `file`, or for the engines with no model."""
        self._by_file[file] = Diagnoser(model)

    def warm_up_copy(self) -> "Diagnosers":
        """One of our models for every engine, with no effect on us."""
        other = Diagnosers(Fleet(), None)
        other._by_file = dict(zip([None], self._by_file.values(), strict=False))
        return other

    def diagnose(
        self, pieces: Sequence[Piece], references_of: Callable[[str], References]
    ) -> list[tuple[Piece, Diagnosis | None]]:
        """Each piece with its diagnosis, if it is a window and has a model."""
        diagnoses: dict[int, Diagnosis] = {}
        asked: list[Window] = []  # for their references
        windows = [piece for piece in pieces if isinstance(piece, Window)]
        for file, alike in grouped(windows, self._file_of).items():
            if diagnoser := self._by_file.get(file):
                self._describe(diagnoser, alike[0])
                reference_of = partial(_reference, references_of, diagnoser.model, asked)
                for first in range(0, len(alike), _BATCH):
                    batch = alike[first : first + _BATCH]
                    diagnoses.update(
                        zip(map(id, batch), diagnoser.diagnose(batch, reference_of), strict=True)
                    )
        for window in asked:
            diagnoses[id(window)].by_reference = True
        return [(piece, diagnoses.get(id(piece))) for piece in pieces]

    def revise(
        self, diagnosed: list[tuple[Piece, Diagnosis | None]], references: References
    ) -> list[tuple[Piece, Diagnosis | None]]:
        """Diagnose again the windows of one engine that depend on its references, which have changed."""
        stale = [piece for piece, diagnosis in diagnosed if diagnosis and diagnosis.by_reference]
        revised = {id(pair[0]): pair for pair in self.diagnose(stale, lambda _: references)}
        return [revised.get(id(pair[0]), pair) for pair in diagnosed]

    def learn(self, references: References, window: Window, diagnosis: Diagnosis) -> bool:
        """Offer a window that the monitor found normal, and tell whether that changes later diagnoses."""
        reference = references.get(window.channel)
        if reference and abs(window.start_us - reference.learned_us) < _LEARNING_GAP_US:
            return False
        model = self._by_file[self._file_of(window)].model
        if (
            not model.transfer
            or diagnosis.features is None
            or window.quality != "ok"
            or is_fault(diagnosis.label)
        ):
            return False
        if not (reference and _suits(reference, model)):
            reference = references[window.channel] = Reference(model.features.rate_hz)
        reference.learned_us = window.start_us
        return reference.wants(window) and reference.learn(
            window, portable_features(levels(diagnosis.features[None]))[0]
        )

    def feature_rows(self, kept: Sequence[Diagnosed]) -> list[Row]:
        features = [(window, diagnosis.model, diagnosis.features) for window, diagnosis in kept if diagnosis]
        if plain := [window for window, diagnosis in kept if not diagnosis]:
            self._describe(self._survey, plain[0])
            features += zip(plain, [self._survey.id] * len(plain), self._survey.features(plain), strict=True)
        return [
            FeatureRow(w.engine, w.channel, w.start_us, model, values.copy())  # a view would keep its batch
            for w, model, values in features
            if values is not None
        ]

    def new_models(self) -> list[Row]:
        """A row for each model that has come into use since the last call."""
        new, self._new = self._new, []
        return new

    def _file_of(self, window: Window) -> str | None:
        engine = self._fleet.engines.get(window.engine)
        return self.replaced.get(engine and engine.type) or self._fleet.type_of(window.engine).model

    def _describe(self, diagnoser: Diagnoser | Survey, first: Window) -> None:
        if diagnoser.id not in self.described:
            self.described.add(diagnoser.id)
            self._new.append(diagnoser.describe(first.start_us))


def _reference(
    references_of: Callable[[str], References], model: Model, asked: list[Window], window: Window
) -> Matrix | None:
    asked.append(window)
    reference = references_of(window.engine).get(window.channel)
    return reference.at(window) if reference and _suits(reference, model) else None


def _suits(reference: Reference, model: Model) -> bool:
    """A model's bands follow from its sample rate."""
    return abs(reference.rate_hz / model.features.rate_hz - 1) < 0.01
