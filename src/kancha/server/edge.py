"""What every request passes first: who may call, which project is meant, and how an error is told."""

import ipaddress
import re
from functools import lru_cache

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from kancha.agents.responder import UnrepeatableError
from kancha.core.errors import ForbiddenError, KanchaError, NotFoundError, OverloadedError, UpstreamError
from kancha.core.params import refuse_nul
from kancha.project.services import Services
from kancha.server.exchange import foreseen, json_reply

_AUTHORITY = re.compile(rb"(?:\[(?P<ipv6>[0-9a-f:]+)\]|(?P<name>[a-z0-9.-]+))(?::(?P<port>\d{1,5}))?", re.IGNORECASE)
_PROJECT_PREFIX = re.compile(r"/v1/projects/([^/]+)/([^/]+)(?:/v1)?(/.+)")
LLAMAINDEX_PATHS = ("/v1/workflows", "/v1/handlers", "/v1/events", "/v1/results")
RETRY_AFTER_OVERLOAD = "1"


class Edge:
    """With no keys, being on this machine is the only credential. A web page in the user's browser is on this machine
    too: `Origin` gives away one that calls us directly, and `Host` one that has pointed its own name at loopback."""

    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app = app
        self._caller = (services, services.operator)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            await self._app(scope, receive, send)
            return
        try:
            _check_source(scope)
            if b"%00" in scope["raw_path"] or b"%00" in scope["query_string"]:
                refuse_nul("\0", "url")
            self._choose_project(scope)
            await self._app(scope, receive, send)
        except ClientDisconnect:
            await Response(status_code=499)(scope, receive, send)  # Nobody reads it, but an exchange must end.
        except Exception as error:
            await error_reply(foreseen(error), scope["path"])(scope, receive, send)

    def _choose_project(self, scope: Scope) -> None:
        if match := _PROJECT_PREFIX.fullmatch(scope["path"]):
            who = self._caller[1]
            if (match[1], match[2]) != (who.namespace, who.project):
                raise NotFoundError(
                    f"This server has no project {match[1]}/{match[2]}. Use {who.namespace}/{who.project}."
                )
            scope["path"] = f"/v1{match[3]}"
        scope["kancha.caller"] = self._caller


def error_reply(error: KanchaError, path: str) -> Response:
    """Callers of the LlamaIndex routes look for the message in `detail`."""
    detail = {"detail": error.message} if path.startswith(LLAMAINDEX_PATHS) else {}
    return json_reply({**detail, "error": error.describe()}, error.status, retry_headers(error))


def retry_headers(error: KanchaError) -> dict[str, str] | None:
    if isinstance(error, UnrepeatableError):
        return {**(retry_headers(error.cause) or {}), "x-should-retry": "false"}
    retry_after = error.retry_after if isinstance(error, UpstreamError) else None
    retry_after = RETRY_AFTER_OVERLOAD if isinstance(error, OverloadedError) else retry_after
    return {"retry-after": retry_after} if retry_after and retry_after.isascii() else None


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _check_source(scope: Scope) -> None:
    headers = dict(scope["headers"])
    port = _loopback_port(headers.get(b"host", b""))
    if port is None:
        raise ForbiddenError("The Host header does not name this machine. Call 127.0.0.1 or localhost.")
    if (origin := headers.get(b"origin")) is not None:
        scheme, _, authority = origin.partition(b"://")
        if scheme != b"http" or _loopback_port(authority) != port:
            raise ForbiddenError("Pages from other origins may not call this server. Call it from a program instead.")


@lru_cache(maxsize=32)
def _loopback_port(authority: bytes) -> int | None:
    match = _AUTHORITY.fullmatch(authority)
    return int(match["port"] or 80) if match and is_loopback((match["ipv6"] or match["name"]).decode()) else None
