"""Logs, as an event and its keys and values, on standard error."""

import sys
from typing import Any


class Log:
    """A logger of our own, so that an application's structlog settings are left alone."""

    def warning(self, event: str, **values: Any) -> None:
        self._logger.warning(event, **values)

    def error(self, event: str, **values: Any) -> None:
        self._logger.error(event, **values)

    @property
    def _logger(self) -> Any:
        import structlog  # A tenth of a second, which a start with nothing to say need not pay.

        steps: list[Any] = [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback),
        ]
        return structlog.wrap_logger(structlog.PrintLogger(sys.stderr), steps, structlog.BoundLogger)


log = Log()
