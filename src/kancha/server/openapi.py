"""The OpenAPI document. Routes read their own bodies, for speed and for limits, so they name the body's model here."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from kancha.core.items import Json

_REFERENCE = "#/components/schemas/{model}"


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Error(BaseModel):
    error: ErrorDetail


class _Body(dict[str, Any]):
    """An `openapi_extra` that remembers the model it refers to."""

    def __init__(self, model: type[BaseModel], media_type: str) -> None:
        super().__init__(requestBody={"required": True, "content": _content(model, media_type)})
        self.model = model


def body(model: type[BaseModel], media_type: str = "application/json") -> Json:
    return _Body(model, media_type)


def document(app: FastAPI, routes: list[Any]) -> Json:
    import kancha

    api = get_openapi(title="Kancha", version=kancha.__version__, summary=app.summary, routes=routes)
    bodies = [route.openapi_extra for route in routes if isinstance(route.openapi_extra, _Body)]
    models: list[type[BaseModel]] = [Error, *(extra.model for extra in bodies)]
    _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)
    api["components"] = {"schemas": schemas["$defs"]}
    for operation in (operation for path in api["paths"].values() for operation in path.values()):
        operation["responses"].pop("422", None)
        operation["responses"]["default"] = {"description": "An error", "content": _content(Error, "application/json")}
    return api


def _content(model: type[BaseModel], media_type: str) -> Json:
    return {media_type: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}}
