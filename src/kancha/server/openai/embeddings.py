import base64
from typing import Annotated, ClassVar, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from kancha.core.items import Json
from kancha.core.params import Params
from kancha.core.principal import Principal
from kancha.project.services import Services
from kancha.server import openapi
from kancha.server.exchange import caller, json_reply, read_json, while_connected

router = APIRouter(prefix="/v1/embeddings", tags=["embeddings"])
Text = Annotated[str, Field(max_length=200_000)]


class EmbeddingParams(Params):
    HINTS: ClassVar = frozenset({"user"})
    UNSUPPORTED: ClassVar = {"dimensions": None}
    model: str = Field(min_length=1, max_length=256)
    input: Text | Annotated[list[Text], Field(max_length=2048)]
    encoding_format: Literal["float", "base64"] | None = None


@router.post("", openapi_extra=openapi.body(EmbeddingParams))
async def create_embeddings(request: Request) -> Response:
    body = await read_json(request)
    async with while_connected(request.receive):
        return json_reply(await embed(*caller(request), body))


async def embed(services: Services, who: Principal, body: Json) -> Json:
    """The reply to a request for embeddings. Vectors of floats are arrays, which need `orjson.OPT_SERIALIZE_NUMPY`."""
    params = EmbeddingParams.read(body)
    texts = [params.input] if isinstance(params.input, str) else params.input
    model, made = await services.embed(who, params.model, texts)
    packed = params.encoding_format == "base64"
    data = [
        {
            "object": "embedding",
            "index": index,
            "embedding": base64.b64encode(row.tobytes()).decode() if packed else row,
        }
        for index, row in enumerate(made.vectors.astype("<f4", order="C"))
    ]
    usage = {"prompt_tokens": made.tokens, "total_tokens": made.tokens}
    return {"object": "list", "model": model, "data": data, "usage": usage}
