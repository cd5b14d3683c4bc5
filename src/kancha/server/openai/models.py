from fastapi import APIRouter, Request, Response

from kancha.core.items import Json
from kancha.server.exchange import caller, json_reply

router = APIRouter(prefix="/v1/models", tags=["models"])


@router.get("")
async def list_models(request: Request) -> Response:
    """Agents, aliases, and the models of each provider that answers."""
    services, _ = caller(request)
    return json_reply({"object": "list", "data": [_model(name) for name in await services.catalog.names()]})


@router.get("/{model:path}")
async def retrieve_model(request: Request, model: str) -> Response:
    services, _ = caller(request)
    await services.catalog.confirm(model)
    return json_reply(_model(model))


def _model(name: str) -> Json:
    provider, slash, _ = name.partition("/")
    return {"id": name, "object": "model", "created": 0, "owned_by": provider if slash else "kancha"}
