"""Which reader takes which file, and one kind of error from all of them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ....common.error_text import at
from ....common.errors import InputError
from ....common.progress import OnProgress, silent
from ..series import Series
from .audio import read_audio
from .lvm import is_lvm, read_lvm
from .mat import read_mat
from .mdf import read_mdf
from .npy import read_npy, read_npz
from .parquet import read_parquet
from .tdms import read_tdms
from .uff import read_uff

TEXT = (".csv", ".tsv", ".txt", ".lvm")


def _read_text(path: Path, progress: OnProgress = silent) -> list[Series]:
    if is_lvm(path):
        return read_lvm(path)
    from ..text.reader import read_text  # polars is slow to import

    return read_text(path, progress)


READERS = {
    **dict.fromkeys((".wav", ".flac", ".w64", ".rf64"), read_audio),
    **dict.fromkeys(TEXT, _read_text),
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_mat,
    ".parquet": read_parquet,
    ".tdms": read_tdms,
    **dict.fromkeys((".mf4", ".mdf"), read_mdf),
    **dict.fromkeys((".uff", ".unv", ".uff58"), read_uff),
}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Each library has its own errors for a damaged file, down to bare `Exception`."""
    with at(path):
        try:
            yield
        except InputError:
            raise
        except ModuleNotFoundError as error:
            raise InputError(
                f"reading it needs {error.name}: install the extra `formats`, as in pip install '.[formats]'"
            ) from None
        except Exception as error:
            cause = " ".join(str(error).split()) or type(error).__name__
            raise InputError(f"can't be read as {path.suffix}: {cause}") from error


def read_series(path: Path, progress: OnProgress = silent) -> list[Series]:
    """Every series in a file, each with a name of its own."""
    reader = READERS.get(path.suffix.lower())
    if not path.is_file():
        raise InputError("there is no such file")
    if reader is None:
        raise InputError(
            f"its name ends in none of {' '.join(READERS)}: rename it, or export it as one of those"
        )
    if not path.stat().st_size:
        raise InputError("the file is empty")
    found = _read_text(path, progress) if reader is _read_text else reader(path)
    uses = Counter(series.name for series in found)
    return [
        replace(series, name=f"{place}: {series.name}") if uses[series.name] > 1 else series
        for place, series in enumerate(found, 1)
    ]
