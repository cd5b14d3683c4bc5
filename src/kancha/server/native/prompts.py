from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, field_validator

from kancha.agents.params.prompt import Version
from kancha.agents.prompts import Prompt
from kancha.agents.templates import MAX_VARIABLES
from kancha.core.items import Json
from kancha.core.params import Params, refuse_nul
from kancha.server import openapi
from kancha.server.exchange import caller, json_reply, read_json
from kancha.server.lists import Paging, listing

router = APIRouter(prefix="/v1/prompts", tags=["prompts"])
MAX_CHARACTERS = 2**20


class NewPrompt(Params):
    prompt: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    """The text, with `{{ name }}` where a variable goes."""
    variables: list[Annotated[str, Field(max_length=256)]] | None = Field(default=None, max_length=MAX_VARIABLES)
    """By default, those that the text uses."""

    @field_validator("prompt")
    @classmethod
    def _has_no_nul(cls, value: str) -> str:
        refuse_nul(value, "prompt")
        return value


class PromptChange(NewPrompt):
    version: Version
    """The latest version, which the new one is to follow."""
    set_as_default: bool | None = None
    """With false, the default version stays as it is."""


class DefaultVersion(Params):
    version: Version


@router.post("", openapi_extra=openapi.body(NewPrompt))
async def create_prompt(request: Request) -> Response:
    services, who = caller(request)
    params = NewPrompt.read(await read_json(request))
    return json_reply(_shown(await services.prompts.create(who, params.prompt, params.variables)))


@router.get("")
async def list_prompts(request: Request, cursor: Paging) -> Response:
    services, who = caller(request)
    page = await services.prompts.page(who, cursor)
    return json_reply(listing(list(map(_shown, page.items)), page.has_more))


@router.get("/{prompt_id}")
async def retrieve_prompt(
    request: Request, prompt_id: str, version: Annotated[Version | None, Query()] = None
) -> Response:
    services, who = caller(request)
    return json_reply(_shown(await services.prompts.get(who, prompt_id, version)))


@router.post("/{prompt_id}", openapi_extra=openapi.body(PromptChange))
@router.put("/{prompt_id}", openapi_extra=openapi.body(PromptChange))
async def update_prompt(request: Request, prompt_id: str) -> Response:
    services, who = caller(request)
    params = PromptChange.read(await read_json(request))
    prompt = await services.prompts.update(
        who, prompt_id, params.version, params.prompt, params.variables, as_default=params.set_as_default is not False
    )
    return json_reply(_shown(prompt))


@router.get("/{prompt_id}/versions")
async def list_prompt_versions(request: Request, prompt_id: str, cursor: Paging) -> Response:
    services, who = caller(request)
    page = await services.prompts.history(who, prompt_id, cursor)
    return json_reply(listing(list(map(_shown, page.items)), page.has_more, "version"))


@router.post("/{prompt_id}/set-default-version", openapi_extra=openapi.body(DefaultVersion))
@router.put("/{prompt_id}/set-default-version", openapi_extra=openapi.body(DefaultVersion))
async def set_default_prompt_version(request: Request, prompt_id: str) -> Response:
    services, who = caller(request)
    version = DefaultVersion.read(await read_json(request)).version
    return json_reply(_shown(await services.prompts.set_default(who, prompt_id, version)))


@router.delete("/{prompt_id}")
async def delete_prompt(request: Request, prompt_id: str) -> Response:
    services, who = caller(request)
    await services.prompts.delete(who, prompt_id)
    return json_reply({"id": prompt_id, "object": "prompt.deleted", "deleted": True})


def _shown(prompt: Prompt) -> Json:
    """Llama Stack's clients look for the id in `prompt_id`."""
    is_default = prompt.version == prompt.default_version
    return {"object": "prompt", **asdict(prompt), "prompt_id": prompt.id, "is_default": is_default}
