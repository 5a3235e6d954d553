"""The log of a long-running command: quiet while all is well."""

import logging


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    logging.getLogger("crankwatch").setLevel(logging.INFO)


class ErrorLog:
    """Logs an error once, however often it happens in a row."""

    def __init__(self, log: logging.Logger, level: int = logging.WARNING) -> None:
        self._log, self._level = log, level
        self._last: str | None = None

    def failed(self, message: str) -> None:
        if message != self._last:
            self._log.log(self._level, "%s", message)
        self._last = message

    def succeeded(self, message: str | None = None) -> None:
        """The message is logged only after an error."""
        if message and self._last:
            self._log.info("%s", message)
        self._last = None
