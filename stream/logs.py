"""The log of a long-running command: quiet while all is well."""

import logging


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    logging.getLogger("crankwatch").setLevel(logging.INFO)
