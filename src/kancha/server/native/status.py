import asyncio
from collections import deque

from fastapi import APIRouter, Request, Response

from kancha.observability.activity import Notice, Progress
from kancha.server.exchange import EventStream, Write, caller, event, json_reply

router = APIRouter(prefix="/v1", tags=["status"])
MAX_UNSENT_REPORTS = 1000


@router.get("/health")
async def health(request: Request) -> Response:
    """The state of each component. The status is 503 when the project is unhealthy."""
    services, _ = caller(request)
    report = await services.health()
    return json_reply(report, 503 if report["status"] == "unhealthy" else 200)


@router.get("/health/live")
async def live() -> Response:
    return json_reply({"status": "healthy"})


@router.get("/project")
async def describe_project(request: Request) -> Response:
    """The names that the project's config declares, and which knowledge each agent and dataset uses."""
    config = caller(request)[0].config
    return json_reply(
        {
            "name": config.name,
            "namespace": config.namespace,
            "aliases": list(config.models),
            "knowledge": list(config.knowledge),
            "agents": {name: {"knowledge": agent.knowledge} for name, agent in config.agents.items()},
            "datasets": {name: {"knowledge": dataset.knowledge} for name, dataset in config.datasets.items()},
        }
    )


@router.get("/activity")
async def watch_activity(request: Request) -> Response:
    """Progress and notices from now on, as server-sent events. A slow reader misses the oldest."""
    loop, reports, arrived = (
        asyncio.get_running_loop(),
        deque[Progress | Notice](maxlen=MAX_UNSENT_REPORTS),
        asyncio.Event(),
    )

    def collect(report: Progress | Notice) -> None:
        reports.append(report)
        loop.call_soon_threadsafe(arrived.set)

    async def produce(write: Write) -> None:
        with caller(request)[0].activity.watch(collect):
            await write(b": watching\n\n")
            while await arrived.wait():
                arrived.clear()
                await write(b"".join([event(reports.popleft()) for _ in range(len(reports))]))

    return EventStream(produce)
