from typing import Annotated, ClassVar, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from kancha.core.items import Json
from kancha.core.params import Metadata, Params
from kancha.knowledge.documents import Document
from kancha.knowledge.filters import Narrowing
from kancha.knowledge.library import Library
from kancha.knowledge.search import Passage
from kancha.knowledge.stores import Store
from kancha.server import openapi
from kancha.server.exchange import caller, json_reply, read_json, while_connected
from kancha.server.lists import Paging, listing

router = APIRouter(prefix="/v1/vector_stores", tags=["vector stores"])
STATUSES = ("in_progress", "completed", "failed", "cancelled")
ERROR_CODES: dict[str | None, str] = {"too_large": "invalid_file"}  # Ours, as the nearest of OpenAI's.
AUTOMATIC = {"type": "auto"}
Attributes = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)] | bool | int | float],
    Field(max_length=16),
]


class StoreParams(Params):
    UNSUPPORTED: ClassVar = {"chunking_strategy": AUTOMATIC, "expires_after": None}
    name: str | None = Field(default=None, max_length=256)
    description: str | None = Field(default=None, max_length=512)
    file_ids: list[str] | None = Field(default=None, max_length=500)
    metadata: Metadata | None = None


class StoreFileParams(Params):
    UNSUPPORTED: ClassVar = {"chunking_strategy": AUTOMATIC}
    file_id: str
    attributes: Attributes | None = None


class StoreSearchParams(Narrowing):
    HINTS: ClassVar = frozenset({"rewrite_query"})
    query: str | list[str]
    max_num_results: int | None = Field(default=None, ge=1, le=50)


@router.post("", openapi_extra=openapi.body(StoreParams))
async def create_vector_store(request: Request) -> Response:
    services, who = caller(request)
    library, params = services.library, StoreParams.read(await read_json(request))
    files = [await library.files.get(who, file_id) for file_id in params.file_ids or ()]
    store = await library.stores.create(who, params.name or "", params.description, params.metadata or {})
    await library.add(who, store, [file.id for file in files], {})
    return json_reply(await _store(library, store))


@router.get("")
async def list_vector_stores(request: Request, cursor: Paging) -> Response:
    services, who = caller(request)
    page = await services.library.stores.page(who, cursor)
    return json_reply(listing([await _store(services.library, store) for store in page.items], page.has_more))


@router.get("/{vector_store_id}")
async def retrieve_vector_store(request: Request, vector_store_id: str) -> Response:
    return json_reply(await _store(*await _find(request, vector_store_id)))


@router.delete("/{vector_store_id}")
async def delete_vector_store(request: Request, vector_store_id: str) -> Response:
    library, store = await _find(request, vector_store_id)
    await library.delete(store)
    return json_reply({"id": store.id, "object": "vector_store.deleted", "deleted": True})


@router.post("/{vector_store_id}/search", openapi_extra=openapi.body(StoreSearchParams))
async def search_vector_store(request: Request, vector_store_id: str) -> Response:
    services, who = caller(request)
    params = StoreSearchParams.read(await read_json(request))
    queries = [params.query] if isinstance(params.query, str) else params.query
    async with while_connected(request.receive):
        passages = await services.search(who, vector_store_id, "\n".join(queries), params.max_num_results or 10, params)
    data = [_result(passage) for passage in passages]
    page = {"object": "vector_store.search_results.page", "search_query": queries, "has_more": False, "next_page": None}
    return json_reply({**page, "data": data})


@router.post("/{vector_store_id}/files", openapi_extra=openapi.body(StoreFileParams))
async def create_vector_store_file(request: Request, vector_store_id: str) -> Response:
    params = StoreFileParams.read(await read_json(request))
    library, store = await _find(request, vector_store_id)
    await library.add(caller(request)[1], store, [params.file_id], params.attributes or {})
    return json_reply(_document(await library.documents.get(store, params.file_id)))


@router.get("/{vector_store_id}/files")
async def list_vector_store_files(
    request: Request,
    vector_store_id: str,
    cursor: Paging,
    status: Annotated[Literal["in_progress", "completed", "failed", "cancelled"] | None, Query(alias="filter")] = None,
) -> Response:
    library, store = await _find(request, vector_store_id)
    page = await library.documents.page(store, cursor, status)
    return json_reply(listing([_document(document) for document in page.items], page.has_more))


@router.get("/{vector_store_id}/files/{file_id}")
async def retrieve_vector_store_file(request: Request, vector_store_id: str, file_id: str) -> Response:
    library, store = await _find(request, vector_store_id)
    return json_reply(_document(await library.documents.get(store, file_id)))


@router.delete("/{vector_store_id}/files/{file_id}")
async def delete_vector_store_file(request: Request, vector_store_id: str, file_id: str) -> Response:
    library, store = await _find(request, vector_store_id)
    await library.documents.detach(store, file_id)
    return json_reply({"id": file_id, "object": "vector_store.file.deleted", "deleted": True})


async def _find(request: Request, reference: str) -> tuple[Library, Store]:
    services, who = caller(request)
    return services.library, await services.library.stores.get(who, reference)


async def _store(library: Library, store: Store) -> Json:
    contents = await library.stores.contents(store)
    counts = {status: contents.counts.get(status, 0) for status in STATUSES}
    return {
        "id": store.id,
        "object": "vector_store",
        "name": store.name,
        "description": store.description,
        "created_at": store.created_at,
        "last_active_at": None,
        "status": "in_progress" if counts["in_progress"] else "completed",
        "file_counts": {**counts, "total": sum(counts.values())},
        "usage_bytes": contents.usage_bytes,
        "metadata": store.metadata,
    }


def _document(document: Document) -> Json:
    return {
        "id": document.file_id,
        "object": "vector_store.file",
        "vector_store_id": document.store_id,
        "filename": document.filename,
        "created_at": document.created_at,
        "status": document.status,
        "last_error": document.error
        and {
            "code": ERROR_CODES.get(document.error_code, document.error_code),
            "message": f"{document.filename}: {document.error}",
        },
        "usage_bytes": document.usage_bytes,
        "attributes": document.attributes,
    }


def _result(passage: Passage) -> Json:
    return {
        "file_id": passage.file_id,
        "filename": passage.filename,
        "page": passage.page,
        "heading": passage.heading,
        "score": passage.score,
        "attributes": passage.attributes,
        "content": [{"type": "text", "text": passage.text}],
    }
