"""Loads the pipeline's models, and again whenever their files change."""

import logging
from pathlib import Path

from ..operators.pipeline import Pipeline
from ..schemas.errors import InputError
from ..schemas.model import load_model, save_model

log = logging.getLogger(__name__)

ARCHIVE = "model-files"


class ModelFiles:
    """`default` serves the engines whose type names no model. A copy of each is kept with the results."""

    def __init__(self, pipeline: Pipeline, default: Path | None, results: Path) -> None:
        self._pipeline, self._archive = pipeline, results / ARCHIVE
        self._paths: dict[str | None, Path] = {
            t.model: Path(t.model) for t in pipeline.fleet.types.values() if t.model
        }
        if default:
            self._paths[None] = default
        self._stamps = {file: _stamp(path) for file, path in self._paths.items()}
        for file in self._paths:
            self._load(file)

    def refresh(self) -> None:
        for file, path in self._paths.items():
            if (stamp := _stamp(path)) != self._stamps[file]:
                self._stamps[file] = stamp
                try:
                    log.info("now using model %s from %s", self._load(file), path)
                except (InputError, OSError) as error:
                    log.error("%s; going on with the model in use", error)

    def _load(self, file: str | None) -> str:
        model = load_model(self._paths[file])
        self._archive.mkdir(parents=True, exist_ok=True)
        if not (kept := self._archive / f"{model.id}.model").exists():
            save_model(model, kept)
        self._pipeline.diagnosers.use(model, file)
        return model.id


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
