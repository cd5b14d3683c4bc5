import re
import tempfile
from typing import Annotated, ClassVar, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import WithJsonSchema
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from kancha.core.errors import RequestError, from_os_error
from kancha.core.items import Json
from kancha.core.params import Params, refuse_nul
from kancha.knowledge.files import MAX_FILE_BYTES, File
from kancha.server import openapi
from kancha.server.exchange import caller, json_reply, read_limited
from kancha.server.lists import listing
from kancha.storage.paging import Cursor

router = APIRouter(prefix="/v1/files", tags=["files"])
MAX_FORM_OVERHEAD = 2**16
MAX_NAME_LENGTH = 1024


class UploadParams(Params):
    UNSUPPORTED: ClassVar = {"expires_after[anchor]": None, "expires_after[seconds]": None}
    file: Annotated[object, WithJsonSchema({"type": "string", "format": "binary"})]
    purpose: Literal["assistants", "batch", "fine-tune", "vision", "user_data"]


@router.post("", openapi_extra=openapi.body(UploadParams, "multipart/form-data"))
async def create_file(request: Request) -> Response:
    services, who = caller(request)
    form = await _read_form(request)
    try:
        params = UploadParams.read(dict(form))
        upload = params.file
        if not (isinstance(upload, UploadFile) and 0 < len(upload.filename or "") <= MAX_NAME_LENGTH):
            raise RequestError(
                f"'file' must be a file, with a name of up to {MAX_NAME_LENGTH} characters.", param="file"
            )
        refuse_nul(upload.filename or "", "filename")
        name = re.sub(r"[\x00-\x1f\ud800-\udfff]", " ", upload.filename or "")
        return json_reply(_file(await services.library.files.add(who, upload.file, name, params.purpose)))
    finally:
        await form.close()


@router.get("")
async def list_files(
    request: Request,
    purpose: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 10_000,
    order: Literal["asc", "desc"] = "desc",
    after: str | None = None,
) -> Response:
    services, who = caller(request)
    page = await services.library.files.page(who, Cursor(limit, order, after), purpose)
    return json_reply(listing([_file(file) for file in page.items], page.has_more))


@router.get("/{file_id}")
async def retrieve_file(request: Request, file_id: str) -> Response:
    services, who = caller(request)
    return json_reply(_file(await services.library.files.get(who, file_id)))


@router.get("/{file_id}/content")
async def download_file(request: Request, file_id: str) -> Response:
    """Always a download: shown as a page, an uploaded file could act with this server's origin."""
    services, who = caller(request)
    file = await services.library.files.get(who, file_id)
    return FileResponse(
        services.library.files.path(file.sha256),
        media_type="application/octet-stream",
        filename=file.filename.rpartition("/")[2] or file.id,
        headers={"x-content-type-options": "nosniff"},
    )


@router.delete("/{file_id}")
async def delete_file(request: Request, file_id: str) -> Response:
    services, who = caller(request)
    await services.library.files.delete(who, file_id)
    return json_reply({"id": file_id, "object": "file", "deleted": True})


async def _read_form(request: Request) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise RequestError("An upload must be multipart/form-data, with the fields 'file' and 'purpose'.")
    body = read_limited(request, MAX_FILE_BYTES + MAX_FORM_OVERHEAD)
    try:
        return await MultiPartParser(request.headers, body, max_files=1, max_fields=16).parse()
    except (MultiPartException, ValueError) as error:
        raise RequestError(f"The upload is not a valid form with one file: {error}") from None
    except OSError as error:
        raise from_os_error(error, tempfile.gettempdir()) from None


def _file(file: File) -> Json:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.size,
        "created_at": file.created_at,
        "filename": file.filename,
        "purpose": file.purpose,
        "status": "processed",
    }
