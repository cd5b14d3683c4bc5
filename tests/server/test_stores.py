import aiohttp
import openai
import pytest

from kancha.server.openai import files
from tests.documents import docx_bytes, scanned_pdf_bytes


def upload(sdk, name, data):
    return sdk.files.create(file=(name, data), purpose="assistants")


def blobs(tmp_path):
    return [path for path in (tmp_path / "demo/.kancha/blobs").rglob("*") if path.is_file() and path.name != "lock"]


async def test_equal_files_share_a_blob_until_the_last_is_deleted(sdk, tmp_path):
    first, second = await upload(sdk, "año 1.txt", b"same"), await upload(sdk, "../../b.txt", b"same")
    assert (first.filename, first.bytes, len(blobs(tmp_path))) == ("año 1.txt", 4, 1)
    assert [file.id async for file in sdk.files.list(limit=1)] == [second.id, first.id]
    assert (await sdk.files.list(purpose="batch")).data == []
    await sdk.files.delete(first.id)
    assert (await sdk.files.content(second.id)).content == b"same"
    await sdk.files.delete(second.id)
    assert blobs(tmp_path) == []
    with pytest.raises(openai.NotFoundError):
        await sdk.files.retrieve(first.id)


async def test_an_uploaded_page_is_only_ever_a_download(sdk):
    headers = (await sdk.files.content((await upload(sdk, "x.html", b"<script></script>")).id)).response.headers
    assert (headers["content-type"], headers["content-disposition"]) == (
        "application/octet-stream",
        'attachment; filename="x.html"',
    )


async def test_bad_uploads_are_refused_and_leave_nothing(server, tmp_path, monkeypatch):
    def form(**fields):
        return aiohttp.FormData(fields, default_to_multipart=True)

    cut_short = b'--b\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nassistants\r\n'
    cut_short += b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\nhalf'
    for request in (
        {"json": {}},
        {"data": form(purpose="assistants")},
        {"data": form(purpose="assistants", file="text")},
        {"data": cut_short, "headers": {"Content-Type": "multipart/form-data; boundary=b"}},
    ):
        async with server.http.post("/v1/files", **request) as reply:
            assert (reply.status, (await reply.json())["error"]["type"]) == (400, "invalid_request_error")
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 0)
    with pytest.raises(openai.APIStatusError) as raised:
        await upload(server.sdk, "big.txt", b"x" * 100_000)
    assert (raised.value.status_code, blobs(tmp_path)) == (413, [])


async def test_a_store_is_filled_searched_and_emptied(sdk):
    birds = await upload(sdk, "birds.docx", docx_bytes("# Birds", "The condor has a wingspan of three metres."))
    scan, cats = (
        await upload(sdk, "scan.pdf", scanned_pdf_bytes()),
        await upload(sdk, "cats.txt", b"The puma hunts at dusk."),
    )
    store = await sdk.vector_stores.create(name="wildlife", file_ids=[birds.id, scan.id], metadata={"a": "b"})
    assert (store.status, store.file_counts.completed, store.file_counts.failed) == ("completed", 1, 1)
    [failed] = (await sdk.vector_stores.files.list(store.id, filter="failed")).data
    assert (failed.last_error.code, failed.last_error.message[:29]) == ("invalid_file", "scan.pdf: The PDF has no text")

    for kind in ("cat", "feline"):
        added = await sdk.vector_stores.files.create_and_poll(
            cats.id, vector_store_id=store.id, attributes={"kind": kind}
        )
        best, other = (await sdk.vector_stores.search(store.id, query="When do big cats hunt?")).data
        assert (added.status, best.content[0].text, best.attributes) == (
            "completed",
            "The puma hunts at dusk.",
            {"kind": kind},
        )
        found = await sdk.vector_stores.search(
            store.id, query="condor", max_num_results=1, filters={"type": "eq", "key": "kind", "value": kind}
        )
        assert [result.file_id for result in found.data] == [cats.id]
    strict = await sdk.vector_stores.search(
        store.id, query="When do big cats hunt?", ranking_options={"score_threshold": other.score + 0.01}
    )
    assert [result.file_id for result in strict.data] == [cats.id]

    await sdk.vector_stores.files.delete(cats.id, vector_store_id=store.id)
    await sdk.files.delete(birds.id)
    assert (await sdk.vector_stores.search(store.id, query="puma condor")).data == []
    await sdk.vector_stores.delete(store.id)
    assert [found.name async for found in sdk.vector_stores.list()] == ["handbook"]


async def test_declared_knowledge_is_a_store_by_name_or_id(sdk):
    store = await sdk.vector_stores.retrieve("handbook")
    for reference in ("handbook", store.id):
        [result] = (await sdk.vector_stores.search(reference, query="parental leave", max_num_results=1)).data
        assert (result.filename, result.page) == ("leave.pdf", 2)
    with pytest.raises(openai.BadRequestError, match=r"declared in kancha\.yaml"):
        await sdk.vector_stores.delete("handbook")


async def test_unknown_things_and_unsupported_options_are_named(sdk):
    with pytest.raises(openai.NotFoundError, match="Did you mean 'handbook'"):
        await sdk.vector_stores.search("handbok", query="x")
    with pytest.raises(openai.NotFoundError, match="file-0"):
        await sdk.vector_stores.create(file_ids=["file-0"])
    with pytest.raises(openai.BadRequestError, match="filters"):
        await sdk.vector_stores.search("handbook", query="x", filters={"type": "in", "key": "a", "value": 1})
    assert len((await sdk.vector_stores.list()).data) == 1


async def test_embeddings_are_the_same_as_floats_and_as_base64(sdk, server):
    request = {"model": "local/all-MiniLM-L6-v2", "input": ["A dog barks.", "Tax law."]}
    floats = await sdk.embeddings.create(**request, encoding_format="float")
    async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none") as default:
        packed = await default.embeddings.create(**request)
    assert [len(row.embedding) for row in floats.data] == [384, 384]
    assert packed.data[1].embedding == pytest.approx(floats.data[1].embedding)
    with pytest.raises(openai.BadRequestError, match="nothing to embed"):
        await sdk.embeddings.create(model=request["model"], input=[])
