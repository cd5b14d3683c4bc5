"""Images, files and references. Every URL here is of a server that the test starts."""

from base64 import b64encode
from types import SimpleNamespace

import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from kancha.testing import Call, Say
from tests.documents import docx_bytes, pdf_bytes, png_bytes, pptx_bytes, xlsx_bytes
from tests.server.streams import WEATHER, ask, heard, result_of

PNG = f"data:image/png;base64,{b64encode(png_bytes()).decode()}"
CODE = "def año():\n    return 'Ñandú'\n\n\nprint(año())\n"


@pytest.fixture
async def sites(stack, start_server):
    """The config allows `near`, and not `far`."""
    visits = []

    async def forbidden(request):
        visits.append(request.path)
        return web.Response(body=png_bytes())

    async def allowed(request):
        if request.path == "/away":
            return web.Response(status=307, headers={"Location": f"{far}/a.png"})
        if request.path == "/report":
            return web.Response(body=pdf_bytes(["Sales rose."]), content_type="application/pdf")
        return web.Response(body=png_bytes(), status=200 if request.path == "/a.png" else 404)

    ports = [(await stack.enter_async_context(RawTestServer(h, host="127.0.0.1"))).port for h in (allowed, forbidden)]
    near, far = (f"http://127.0.0.1:{port}" for port in ports)
    server = await start_server(network={"allow_private": [f"127.0.0.1:{ports[0]}"]})
    return SimpleNamespace(sdk=server.sdk, near=near, far=far, visits=visits)


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def attached(filename, data):
    return user({"type": "input_file", "filename": filename, "file_data": b64encode(data).decode()})


def chat_image(url):
    return user({"type": "image_url", "image_url": {"url": url}})


async def test_a_model_gets_an_image_as_data_however_it_came(sites, model):
    sdk, url = sites.sdk, f"{sites.near}/a.png"
    file = await sdk.files.create(file=("a.png", png_bytes()), purpose="vision")
    sources = [{"image_url": PNG}, {"image_url": url}, {"file_id": file.id, "detail": "original"}]
    model.add("Three.", "One.", "One.")
    response = await ask(sdk, user(*({"type": "input_image", **source} for source in sources)))
    assert [part["image_url"] for part in heard(model)[0][1]] == [
        {"url": PNG, "detail": detail} for detail in ("auto", "auto", "high")
    ]
    for include, first in ([], None), (["message.input_image.image_url"], PNG):
        [listed] = (await sdk.responses.input_items.list(response.id, include=include)).data
        assert [part.image_url or part.file_id for part in listed.content] == [first, url, file.id]
    for name in ("plain", "default"):
        await sdk.chat.completions.create(model=name, messages=chat_image(url))
        assert heard(model)[-1][1][0]["image_url"]["url"] == PNG


async def test_no_url_in_a_request_reaches_a_private_address_that_is_not_allowed(sites):
    sdk = sites.sdk
    for url in (f"{sites.far}/a.png", f"{sites.near}/away"):
        image, file = {"type": "input_image", "image_url": url}, {"type": "input_file", "file_url": url}
        output = {"type": "function_call_output", "call_id": "c", "output": [image]}
        for attempt in [
            ask(sdk, user(image)),
            ask(sdk, user(file), background=True),
            ask(sdk, [output]),
            sdk.responses.input_tokens.count(model="default", input=user(file)),
            sdk.conversations.create(items=user(image)),
            sdk.chat.completions.create(model="plain", messages=chat_image(url)),
            sdk.chat.completions.create(model="default", messages=chat_image(url), stream=True),
        ]:
            with pytest.raises(openai.BadRequestError, match="is a private address"):
                await attempt
    tools = [{"type": "mcp", "server_label": "far", "server_url": f"{sites.far}/mcp"}]
    with pytest.raises(openai.BadRequestError, match="is a private address"):
        await ask(sdk, tools=tools)
    with pytest.raises(openai.APIStatusError):
        await sdk.responses.create(model="default", input="Go", tools=[tools[0] | {"server_url": f"{sites.near}/away"}])
    assert sites.visits == []


async def test_files_are_read_whatever_their_kind_and_encoding(sites, model):
    sdk, rows = sites.sdk, [["City", "Height"], ["Cusco", 3399]]
    for filename, data, expected in [
        ("a.pdf", pdf_bytes(["# Sales", "Sales rose."]), "# Sales\nSales rose."),
        ("a.docx", docx_bytes("Sales rose."), "Sales rose."),
        ("a.pptx", pptx_bytes(["# Sales", "Sales rose."]), "Sales rose."),
        ("a.xlsx", xlsx_bytes(Cities=rows), "Cusco | 3399"),
        ("a.csv", "City;Height\r\nJunín;4105\r\n".encode("cp1252"), "begins.\nCity | Height\nJunín | 4105"),
        ("README.MD", b"See [this](b.md).\n\n```\nx\n```", "See [this](b.md).\n\n```\nx\n```"),
        ("__init__.py", b"", "begins.\n\nThe file"),
        *(("a.py", CODE.encode(encoding), CODE) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
    ]:
        model.add(Say("Read.", expect=expected))
        await sdk.responses.create(model="default", input=attached(filename, data))

    file = await sdk.files.create(file=("notes.txt", b"Buy maize."), purpose="user_data")
    parts = [{"file_id": file.id}, {"file_url": f"{sites.near}/report"}, {"file_data": "data:text/plain,Sell%20wool."}]
    model.add("Read.", "Again.")
    first = await ask(sdk, user(*({"type": "input_file", **part} for part in parts)))
    await sdk.files.delete(file.id)
    await ask(sdk, previous_response_id=first.id)
    assert all(text in heard(model)[0][1] for text in ("notes.txt", "Buy maize.", "Sales rose.", "Sell wool."))


async def test_what_cannot_be_read_is_refused_with_its_cause(sites):
    for given, cause in [
        (attached("a.pdf", b"nonsense"), "a.pdf was not read"),
        (attached("a.bin", bytes(range(256)) * 4), "a.bin was not read"),
        (user({"type": "input_file", "file_data": "not base64!"}), "not valid base64"),
        (user({"type": "input_file"}), "exactly one of"),
        (user({"type": "input_file", "file_id": "file-0"}), "file-0"),
        (user({"type": "input_image", "image_url": f"{sites.near}/report"}), "not a PNG"),
        (user({"type": "input_image", "image_url": f"{sites.near}/gone"}), "404"),
        (user({"type": "input_audio"}), "type is not supported"),
        (user(*[{"type": "input_file", "file_data": "YQ=="}] * 101), "may point to 100"),
        ([{"type": "item_reference", "id": "msg_0"}], "no stored item"),
        ([{"id": "msg_0"}, {"id": "msg_0"}], "one item twice"),
        ([{"type": "compaction", "encrypted_content": "gAAAA"}], "not made by Kancha"),
    ]:
        with pytest.raises(openai.APIStatusError, match=cause) as raised:
            await ask(sites.sdk, given)
        assert raised.value.status_code < 500


async def test_a_tools_image_follows_all_the_results(sdk, model):
    model.add([Call("weather"), Call("weather")], "A map.")
    first = await ask(sdk, tools=[WEATHER])
    parts = [{"type": "input_text", "text": "See."}, {"type": "input_image", "image_url": PNG}]
    await ask(sdk, [result_of(first.output[0], parts), result_of(first.output[1])], previous_response_id=first.id)
    *_, seen, warm, (role, content) = heard(model)
    assert (seen, warm, role, content[1]["image_url"]["url"]) == (("tool", "See."), ("tool", "warm"), "user", PNG)


async def test_input_items_are_paged_and_any_item_can_be_referred_to(sdk, model):
    model.add("1", "2", "3")
    first = await ask(sdk, "one")
    second = await ask(sdk, [{"role": "developer", "content": "two"}], previous_response_id=first.id)
    items = [item async for item in sdk.responses.input_items.list(second.id, limit=1, order="asc")]
    assert [item.content[0].text for item in items] == ["one", "1", "two"]
    assert (await sdk.responses.input_items.list(second.id)).data == items[::-1]
    await ask(sdk, [{"id": items[0].id}, {"type": "item_reference", "id": second.output[0].id}], store=False)
    assert heard(model) == [("user", "one"), ("assistant", "2")]


async def test_with_store_false_nothing_is_kept(server, sdk, model):
    model.add("Secret answer.")
    response = await ask(sdk, "Secret question", store=False)
    assert "Secret" not in str(await server.get(f"/runs/{response.id}"))
    for attempt in (sdk.responses.retrieve(response.id), ask(sdk, previous_response_id=response.id)):
        with pytest.raises(openai.NotFoundError):
            await attempt
    for extra in ({"background": True}, {"conversation": "conv_0"}):
        with pytest.raises(openai.BadRequestError, match="store: false"):
            await ask(sdk, store=False, **extra)


async def test_input_tokens_count_all_that_the_model_would_get(sdk, model):
    model.add("Hello there.")
    first = await ask(sdk)

    async def count(**request):
        return (await sdk.responses.input_tokens.count(**{"model": "default", "input": "Go"} | request)).input_tokens

    least = await count()
    more = ({"instructions": "Be kind."}, {"tools": [WEATHER]}, {"previous_response_id": first.id}, {"model": "plain"})
    assert 0 < least < min([await count(**extra) for extra in more])
