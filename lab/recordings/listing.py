"""The files that an input stands for: itself, the rows of a manifest, or the recordings in a folder."""

import re
from pathlib import Path

from ...common.error_text import at
from ...common.errors import InputError
from ...common.lists import find_header, require_one_spelling
from .entry import Entry, ListedFile
from .formats.lvm import is_lvm
from .formats.readers import READERS, TEXT

_PAPERWORK = re.compile(r"(readme|licen[cs]e|notes?)\b.*", re.IGNORECASE)


def _is_manifest(path: Path) -> bool:
    with at(path):
        return (
            path.suffix.lower() in TEXT
            and path.is_file()
            and not is_lvm(path)
            and bool(find_header(path, "path"))
        )


def is_results_folder(path: Path) -> bool:
    return any(any(path.glob(f"{table}/date=*")) for table in ("windows", "actions"))


def list_files(path: Path) -> list[ListedFile]:
    if is_results_folder(path):
        raise InputError(
            f"{path} is a results folder, which only `analyze`, `inspect`, `train` and `evaluate` take"
        )
    if path.is_dir():
        return _read_folder(path)
    if _is_manifest(path):
        from .manifest import read_manifest  # polars is slow to import

        return read_manifest(path)
    return [ListedFile(path, path.name, Entry())]


def _read_folder(folder: Path) -> list[ListedFile]:
    """A folder's own manifest if it has one, or else its recordings, labelled by their subfolders."""
    files = sorted(
        (path for path in folder.rglob("*") if _is_recording(path, folder)),
        key=lambda path: [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))],
    )
    manifests = [path for path in files if _is_manifest(path)]
    if len(manifests) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in manifests[:5])
        raise InputError(f"{folder}: it holds several manifests ({names}): name the one you mean")
    if manifests:
        return list_files(manifests[0])
    if not files:
        raise InputError(f"{folder}: it holds no file whose name ends in one of {' '.join(READERS)}")
    names = [path.relative_to(folder) for path in files]
    listed = [
        ListedFile(
            folder / name,
            name.as_posix(),
            Entry(label=name.parts[0] if name.parent.name else None),
            in_folder=True,
        )
        for name in names
    ]
    with at(folder):
        require_one_spelling("subfolder", (row.entry.label for row in listed))
    return listed


def _is_recording(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    return (
        path.suffix.lower() in READERS and path.is_file() and not (hidden or _PAPERWORK.fullmatch(path.name))
    )
