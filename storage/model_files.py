"""Loads the pipeline's models, and again whenever their files change."""

import logging
from pathlib import Path

from ..common.errors import InputError
from ..operators.pipeline import Pipeline
from ..schemas.model import load_model, save_model
from .file_change import FileChange
from .received_models import ReceivedModels

log = logging.getLogger(__name__)

ARCHIVE = "model-files"


class ModelFiles:
    """`default` serves the engines whose type names no model. A copy of each is kept with the results.

    A model from head office goes before one of the site's own for the same type, or for the same lack of one.
    """

    def __init__(self, pipeline: Pipeline, default: Path | None, results: Path) -> None:
        self._pipeline, self._results = pipeline, results
        files = {kind.model for kind in pipeline.fleet.types.values() if kind.model}
        self._files: dict[str | None, FileChange] = {file: FileChange(Path(file)) for file in files}
        if default:
            self._files[None] = FileChange(default)
        for file, watched in self._files.items():
            self._load(file, watched.path)
        self._received = ReceivedModels(results)
        self._received_index = FileChange(self._received.index)
        self._load_received()

    def refresh(self) -> None:
        for file, watched in self._files.items():
            if watched.changed():
                try:
                    log.info("now using model %s from %s", self._load(file, watched.path), watched.path)
                except (InputError, OSError) as error:
                    log.error("%s; going on with the model in use", error)
        if self._received_index.changed():
            self._load_received()

    def _load(self, file: str | None, path: Path) -> str:
        model = load_model(path)
        if not (kept := self._results / ARCHIVE / f"{model.id}.model").exists():
            save_model(model, kept)
        self._pipeline.diagnosers.use(model, file)
        if not model.alerting:
            log.warning(
                "%s knows no healthy label, so its verdicts raise no alert: see `train --healthy`", path
            )
        return model.id

    def _load_received(self) -> None:
        try:
            offer = self._received.in_use() if self._pipeline.fleet.head_office else {}
            for name, digest in offer.items():
                model_id = self._load(f"received:{name}", self._received.path_of(digest))
                log.info("now using model %s from head office", model_id)
        except (ValueError, OSError) as error:
            return log.error("%s; going on with the models in use", error)
        if self._pipeline.diagnosers.replaced and not offer:
            log.info("head office offers no model now, so going back to this site's own")
        without_model = [None, *(name for name, kind in self._pipeline.fleet.types.items() if not kind.model)]
        sources = [*((name, "") for name in without_model if "" in offer), *zip(offer, offer, strict=True)]
        self._pipeline.diagnosers.replaced = {name: f"received:{source}" for name, source in sources}
