"""Joins a Ray cluster."""

import logging
import os
import re
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from .errors import InputError


@contextmanager
def joined(address: str) -> Iterator[ModuleType]:
    """Join the running cluster at `address`, and give the `ray` module."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
        import ray.exceptions
    except ImportError:
        raise InputError("--ray needs the extra `ray`, as in pip install '.[ray]'") from None
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if port := re.fullmatch(r"(?:ray://)?\[?(.+?)]?:(\d+)", address):  # Ray would keep trying for minutes
            socket.create_connection((port[1], int(port[2])), 10).close()
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, OverflowError, ValueError, RuntimeError) as error:
        raise InputError(f"can't join a Ray cluster at {address}: {str(error).splitlines()[0]}") from None
    signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler would exit with no last commit
    try:
        yield ray
    except ray.exceptions.RayError as error:
        if isinstance(error, ray.exceptions.RayTaskError):  # a fault of ours, whose traceback matters
            raise
        raise InputError(f"lost the Ray cluster at {address}: {str(error).splitlines()[0]}") from None
    finally:
        ray.shutdown()
