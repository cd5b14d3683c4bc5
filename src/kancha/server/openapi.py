"""The OpenAPI document. Routes read their own bodies, for speed and for limits, so they name their models here."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter

from kancha.core.items import Json

_REFERENCE = "#/components/schemas/{model}"
JSON = "application/json"


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Error(BaseModel):
    error: ErrorDetail


class _Extra(dict[str, Any]):
    """An `openapi_extra` that remembers the models it refers to."""

    def __init__(self, models: list[type], **parts: Any) -> None:
        super().__init__(parts)
        self.models = models


def body(model: type[BaseModel], media_type: str = JSON) -> _Extra:
    return _Extra([model], requestBody={"required": True, "content": _content(model, media_type)})


def reply(model: type, *, to: type[BaseModel] | None = None, listed: bool = False, streamed: bool = False) -> _Extra:
    """The route answers the body `to` with a `model`, or a list of them, which may also come as server-sent events."""
    content = _content(model, JSON)
    if listed:
        page = {"data": {"type": "array", "items": content[JSON]["schema"]}, "has_more": {"type": "boolean"}}
        content = {JSON: {"schema": {"type": "object", "properties": page}}}
    if streamed:
        content |= _content(model, "text/event-stream")
    request = body(to) if to else _Extra([])
    return _Extra([model, *request.models], responses={"200": {"content": content}}, **request)


def document(app: FastAPI, routes: list[Any]) -> Json:
    import kancha

    api = get_openapi(title="Kancha", version=kancha.__version__, summary=app.summary, routes=routes)
    extras = [route.openapi_extra for route in routes if isinstance(route.openapi_extra, _Extra)]
    models = dict.fromkeys([Error, *(model for extra in extras for model in extra.models)])
    _, schemas = TypeAdapter.json_schemas(
        [(model, "validation", TypeAdapter(model)) for model in models], ref_template=_REFERENCE
    )
    api["components"] = {"schemas": schemas["$defs"]}
    for operation in (operation for path in api["paths"].values() for operation in path.values()):
        operation["responses"].pop("422", None)
        operation["responses"]["default"] = {"description": "An error", "content": _content(Error, JSON)}
    return api


def _content(model: type, media_type: str) -> Json:
    return {media_type: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}}
