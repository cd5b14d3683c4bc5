"""The OpenAPI document. Routes read their own bodies, for speed and for limits, so they name their models here."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from kancha.core.items import Json
from kancha.core.params import Shape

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


class _Described(GenerateJsonSchema):
    """Adds the docstrings of fields. pydantic can do that as each class is made, but it adds a tenth to every start."""

    def model_schema(self, schema: ModelSchema) -> Json:
        described, model = super().model_schema(schema), schema["cls"]
        for base in (base for base in model.__mro__ if issubclass(base, Shape)):
            for name, text in _docstrings(base).items():
                described["properties"][model.model_fields[name].alias or name].setdefault("description", text)
        return described


@cache
def _docstrings(model: type) -> dict[str, str]:
    found = {}
    for pair in pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(model)).body[0])):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found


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
        [(model, "validation", TypeAdapter(model)) for model in models],
        ref_template=_REFERENCE,
        schema_generator=_Described,
    )
    api["components"] = {"schemas": schemas["$defs"]}
    for operation in (operation for path in api["paths"].values() for operation in path.values()):
        operation["responses"].pop("422", None)
        operation["responses"]["default"] = {"description": "An error", "content": _content(Error, JSON)}
    return api


def _content(model: type, media_type: str) -> Json:
    return {media_type: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}}
