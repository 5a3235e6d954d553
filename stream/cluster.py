"""Joins a Ray cluster."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from ..schemas.errors import InputError


@contextmanager
def joined(address: str) -> Iterator[ModuleType]:
    """Join the running cluster at `address`, and give the `ray` module."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs the extra `ray`, as in pip install '.[ray]'") from None
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(f"can't join a Ray cluster at {address}: {str(error).splitlines()[0]}") from None
    signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler would exit with no last commit
    try:
        yield ray
    finally:
        ray.shutdown()
