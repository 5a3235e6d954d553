"""Loads the pipeline's models, and again whenever their files change."""

import logging
from pathlib import Path

from ..common.errors import InputError
from ..operators.pipeline import Pipeline
from ..schemas.model import load_model, save_model
from .file_change import FileChange

log = logging.getLogger(__name__)

ARCHIVE = "model-files"


class ModelFiles:
    """`default` serves the engines whose type names no model. A copy of each is kept with the results."""

    def __init__(self, pipeline: Pipeline, default: Path | None, results: Path) -> None:
        self._pipeline, self._archive = pipeline, results / ARCHIVE
        files = {kind.model for kind in pipeline.fleet.types.values() if kind.model}
        self._files: dict[str | None, FileChange] = {file: FileChange(Path(file)) for file in files}
        if default:
            self._files[None] = FileChange(default)
        for file in self._files:
            self._load(file)

    def refresh(self) -> None:
        for file, watched in self._files.items():
            if watched.changed():
                try:
                    log.info("now using model %s from %s", self._load(file), watched.path)
                except (InputError, OSError) as error:
                    log.error("%s; going on with the model in use", error)

    def _load(self, file: str | None) -> str:
        model = load_model(self._files[file].path)
        self._archive.mkdir(parents=True, exist_ok=True)
        if not (kept := self._archive / f"{model.id}.model").exists():
            save_model(model, kept)
        self._pipeline.diagnosers.use(model, file)
        return model.id
