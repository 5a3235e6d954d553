import numpy as np
import pytest

from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.schemas.signals import Frame


@pytest.fixture(scope="session")
def samples():
    """All the samples of a recording."""
    return lambda recording: np.concatenate([m.samples for m in recording.messages() if isinstance(m, Frame)])


@pytest.fixture
def read(tmp_path):
    """Open text as a CSV file."""

    def read(text, name="a.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return open_recordings([tmp_path / name], **options)

    return read
