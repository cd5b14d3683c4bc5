from functools import cache

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from kancha.core.errors import RequestError
from kancha.project.services import Services
from kancha.server import openapi
from kancha.server.edge import Edge, error_reply
from kancha.server.llamaindex import handlers, workflows
from kancha.server.native import connectors, knowledge, prompts, runs, status
from kancha.server.openai import (
    chat,
    conversations,
    embeddings,
    files,
    models,
    responses,
    responses_socket,
    vector_stores,
)

# Routes are tried in order, so the busiest come first.
MODULES = (
    *(chat, responses, embeddings, conversations, models, files, vector_stores),
    *(knowledge, prompts, connectors, runs, workflows, handlers, status),
)


def create_app(services: Services) -> FastAPI:
    routes = [route for module in MODULES for route in module.router.routes]
    app = FastAPI(
        summary="Agents that answer from your documents, behind the OpenAI API.",
        routes=[*routes, *responses_socket.router.routes],
        docs_url=None,  # Both pages would load their scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _no_such_route, RequestValidationError: _wrong_parameter},
    )
    app.add_middleware(Edge, services=services)
    app.openapi = cache(lambda: openapi.document(app, routes))  # type: ignore[method-assign]
    return app


async def _no_such_route(request: Request, cause: HTTPException) -> Response:
    error = RequestError(f"{cause.detail}: {request.method} {request.scope['path']}. /openapi.json lists the routes.")
    error.status = cause.status_code
    reply = error_reply(error, request.scope["path"])
    reply.headers.update(cause.headers or {})
    return reply


async def _wrong_parameter(request: Request, cause: RequestValidationError) -> Response:
    problem = cause.errors()[0]
    name = str(problem["loc"][1])
    error = RequestError(f"The parameter {name!r} is invalid: {problem['msg']}.", param=name, code="invalid_value")
    return error_reply(error, request.scope["path"])
