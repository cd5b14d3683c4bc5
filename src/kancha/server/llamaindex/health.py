"""llama-agents-client raises on any health but `healthy` and `unhealthy`. To it, healthy means able to serve."""

from starlette.requests import Request

from kancha.core.items import Json
from kancha.project.services import Services


def health_for(request: Request, services: Services, report: Json) -> Json:
    """The client has no mark but httpx's default headers, so a caller that sets either header gets all three states."""
    is_bare_httpx = (
        request.headers.get("user-agent", "").startswith("python-httpx/") and request.headers.get("accept") == "*/*"
    )
    if report["status"] == "degraded" and is_bare_httpx and services.engine.workflows:
        return report | {"status": "healthy", "degraded": True}
    return report
