from fastapi import APIRouter, Request, Response
from pydantic import Field

from kancha.core.params import Params
from kancha.server import openapi
from kancha.server.exchange import caller, json_reply, read_json, while_connected

router = APIRouter(prefix="/v1", tags=["knowledge"])


class QueryParams(Params):
    query: str
    knowledge: list[str] | None = Field(default=None, max_length=20)
    """Names or ids of vector stores; by default, all that the config declares."""
    top_k: int | None = Field(default=None, ge=1, le=50)


@router.post("/rag/query", openapi_extra=openapi.body(QueryParams))
async def query_knowledge(request: Request) -> Response:
    """The passages and the two sentences that best answer a question, with no chat model."""
    services, who = caller(request)
    params = QueryParams.read(await read_json(request))
    async with while_connected(request.receive):
        run_id, findings = await services.quote(who, params.query, params.knowledge or (), params.top_k)
    return json_reply(
        {"run_id": run_id, "relevant": findings.relevant, "quotes": findings.quotes, "sources": findings.sources}
    )


@router.post("/datasets/{name}/process")
async def process_dataset(request: Request, name: str) -> Response:
    """Bring a dataset's knowledge base in step with its folder, and report what changed."""
    async with while_connected(request.receive):
        return json_reply(await caller(request)[0].library.upkeep.process(name))
