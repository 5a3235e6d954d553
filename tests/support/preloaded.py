"""What the fork server of `forked.py` holds: the worker's code and kernels, with short timers."""

import crankwatch.cli.main
import crankwatch.stream.run  # noqa: F401
from crankwatch.operators.monitor.detector import page_hinkley
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Fleet
from tests.support.timers import SHORT_TIMERS

Pipeline(Fleet()).warm_up()
page_hinkley()
for module, name, seconds in SHORT_TIMERS:
    setattr(module, name, seconds)
