"""The one error tree, sorted by who must act: the caller, the operator, an upstream service, or us.

A message is one line that names the thing, the bad value and the next step. Each class carries its HTTP status and
its exit code, so the server and the command line translate without knowing the cause.
"""

import difflib
import errno
from collections.abc import Iterable


class KanchaError(Exception):
    """Base of every error that Kancha raises on purpose."""

    status = 500
    type = "server_error"
    code: str | None = None
    exit_code = 3

    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code or self.code

    def describe(self) -> dict[str, str | None]:
        """The error object of OpenAI's API."""
        return {"message": self.message, "type": self.type, "param": self.param, "code": self.code}


class RequestError(KanchaError):
    """The caller must change the request."""

    status = 400
    type = "invalid_request_error"
    exit_code = 2


class ForbiddenError(RequestError):
    status = 403
    code = "forbidden"


class NotFoundError(RequestError):
    status = 404
    code = "not_found"


class ConflictError(RequestError):
    """The thing is there, but not in a state that allows this."""

    status = 409
    code = "conflict"


class OverloadedError(RequestError):
    status = 429
    type = "rate_limit_error"
    code = "overloaded"
    exit_code = 3


class TooLargeError(RequestError):
    status = 413
    code = "too_large"


class DocumentError(RequestError):
    """A file cannot be read. The message gives the cause and leaves naming the file to whoever reports it."""

    code = "invalid_file"


class ConfigError(KanchaError):
    """The operator must change the project's configuration."""

    code = "invalid_config"
    exit_code = 2


class UnavailableError(KanchaError):
    """The operator must mend something on this machine: a port, a library, a download, the database."""

    status = 503
    code = "unavailable"


class DiskFullError(UnavailableError):
    status = 507
    code = "disk_full"

    def __init__(self, place: object) -> None:
        super().__init__(f"The disk that holds {place} is full. Free some space and try again.")


class UpstreamError(KanchaError):
    """A model provider failed, or refused the request."""

    status = 502
    code = "upstream_error"

    def __init__(
        self, message: str, *, status: int = 502, code: str | None = None, retry_after: str | None = None
    ) -> None:
        super().__init__(message, code=code)
        self.status = status
        self.retry_after = retry_after
        if status < 500:
            self.type = "rate_limit_error" if status == 429 else RequestError.type


def from_os_error(error: OSError, place: object) -> UnavailableError:
    """Translate a failure to read or write our own files under `place`."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFullError(place)
    return UnavailableError(f"Cannot use {place}: {error.strerror or error}. Check the path and its permissions.")


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence, with a space before it, that points from a wrong name to the nearest right one or to all of them."""
    known = sorted(choices)
    if nearest := difflib.get_close_matches(name[:100].lower(), known, n=1):
        return f" Did you mean {nearest[0]!r}?"
    return f" Choose from: {', '.join(known[:20])}." if known else ""
