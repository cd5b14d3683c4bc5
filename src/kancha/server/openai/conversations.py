from dataclasses import asdict
from typing import ClassVar

from fastapi import APIRouter, Request, Response
from pydantic import Field

from kancha.agents.conversations import Conversation
from kancha.agents.params.items import ItemParam
from kancha.core.items import Item
from kancha.core.params import Metadata, Params
from kancha.server import openapi
from kancha.server.exchange import caller, json_reply, read_json
from kancha.server.lists import Paging
from kancha.server.openai.items_format import listed_item
from kancha.server.openai.responses import Include, item_listing

router = APIRouter(prefix="/v1/conversations", tags=["conversations"])
MAX_ITEMS_AT_ONCE = 1000


class ConversationParams(Params):
    HINTS: ClassVar = frozenset({"safety_identifier"})
    items: list[ItemParam] | None = Field(default=None, max_length=MAX_ITEMS_AT_ONCE)
    metadata: Metadata | None = None


class ConversationChange(Params):
    metadata: Metadata | None


class ItemsParams(Params):
    items: list[ItemParam] = Field(max_length=MAX_ITEMS_AT_ONCE)


@router.post("", openapi_extra=openapi.body(ConversationParams))
async def create_conversation(request: Request) -> Response:
    services, who = caller(request)
    params = ConversationParams.read(await read_json(request))
    return _shown(await services.conversations.create(who, params.metadata or {}, await _items(request, params.items)))


@router.get("/{conversation_id}")
async def retrieve_conversation(request: Request, conversation_id: str) -> Response:
    services, who = caller(request)
    return _shown(await services.conversations.get(who, conversation_id))


@router.post("/{conversation_id}", openapi_extra=openapi.body(ConversationChange))
async def update_conversation(request: Request, conversation_id: str) -> Response:
    services, who = caller(request)
    params = ConversationChange.read(await read_json(request))
    return _shown(await services.conversations.update(who, conversation_id, params.metadata or {}))


@router.delete("/{conversation_id}")
async def delete_conversation(request: Request, conversation_id: str) -> Response:
    services, who = caller(request)
    await services.conversations.delete(who, conversation_id)
    return json_reply({"id": conversation_id, "object": "conversation.deleted", "deleted": True})


@router.post("/{conversation_id}/items", openapi_extra=openapi.body(ItemsParams))
async def add_conversation_items(request: Request, conversation_id: str, include: Include = None) -> Response:
    services, who = caller(request)
    items = await _items(request, ItemsParams.read(await read_json(request)).items)
    return json_reply(item_listing(await services.conversations.add(who, conversation_id, items), False, include))


@router.get("/{conversation_id}/items")
async def list_conversation_items(
    request: Request, conversation_id: str, cursor: Paging, include: Include = None
) -> Response:
    services, who = caller(request)
    page = await services.conversations.page(who, conversation_id, cursor)
    return json_reply(item_listing(page.items, page.has_more, include))


@router.get("/{conversation_id}/items/{item_id}")
async def retrieve_conversation_item(
    request: Request, conversation_id: str, item_id: str, include: Include = None
) -> Response:
    services, who = caller(request)
    return json_reply(listed_item(await services.conversations.item(who, conversation_id, item_id), include or ()))


@router.delete("/{conversation_id}/items/{item_id}")
async def delete_conversation_item(request: Request, conversation_id: str, item_id: str) -> Response:
    services, who = caller(request)
    return _shown(await services.conversations.remove(who, conversation_id, item_id))


async def _items(request: Request, given: list[ItemParam] | None) -> list[Item]:
    services, who = caller(request)
    return await services.responder.inputs.resolve(who, [entry.item() for entry in given or ()])


def _shown(conversation: Conversation) -> Response:
    return json_reply({"object": "conversation", **asdict(conversation)})
