import asyncio
import base64

import openai
import pytest

from kancha.runs.engine import Engine

PNG = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()


@pytest.fixture
def call(server):
    async def call(method, path="", status=200, **body):
        async with server.http.request(method, f"/v1/prompts{path}", json=body or None) as reply:
            assert reply.status == status, await reply.text()
            return await reply.json()

    return call


def system(model):
    return model.requests[-1]["messages"][0]["content"]


async def test_a_prompt_has_versions_and_a_default(call):
    first, other = await call("POST", prompt="Hi {{name}}, {{ name }}."), await call("POST", prompt="Other")
    path = f"/{first['id']}"
    assert (first["version"], first["variables"], first["is_default"]) == (1, ["name"], True)
    assert (await call("PUT", path, prompt="Two", version=1))["is_default"]
    assert not (await call("POST", path, prompt="Three", version=2, set_as_default=False))["is_default"]
    assert [(await call("GET", path + query))["prompt"] for query in ("", "?version=3")] == ["Two", "Three"]
    await call("PUT", f"{path}/set-default-version", version=1)
    assert [(p["id"], p["version"]) for p in (await call("GET"))["data"]] == [(other["id"], 1), (first["id"], 1)]
    page = await call("GET", f"{path}/versions?limit=2")
    rest = await call("GET", f"{path}/versions?after={page['last_id']}")
    assert ([p["version"] for p in page["data"] + rest["data"]], page["has_more"]) == ([3, 2, 1], True)

    await call("GET", f"{path}?version=4", 404)
    await call("GET", f"{path}?version={2**70}", 400)
    await call("GET", f"{path}/versions?after=x", 400)
    await call("POST", f"{path}/set-default-version", 404, version=4)
    await call("POST", "", 400, prompt="a\0")
    assert "'b'" in (await call("POST", "", 400, prompt="{{a}} {{b}}", variables=["a"]))["error"]["message"]
    assert (await call("DELETE", path))["deleted"]
    for method, tail in (("GET", ""), ("GET", "/versions"), ("DELETE", "")):
        await call(method, path + tail, 404)
    await call("POST", path, 404, prompt="Four", version=3)


async def test_of_updates_from_one_version_only_one_is_taken(server, call):
    url = f"/v1/prompts/{(await call('POST', prompt='One'))['id']}"
    replies = await asyncio.gather(*(server.http.post(url, json={"prompt": f"{n}", "version": 1}) for n in range(5)))
    assert sorted(reply.status for reply in replies) == [200, 409, 409, 409, 409]
    for reply in replies:
        reply.release()


async def test_a_response_fills_its_prompt_once(sdk, call, model):
    made = await call("POST", prompt="{{ a }} and {{b}}; {{ a | upper }} {% x %}", variables=["a", "b", "spare"])
    await call("POST", f"/{made['id']}", prompt="Later.", version=1)
    prompt = {
        "id": made["id"],
        "version": "1",
        "variables": {"a": r"{{b}} \1", "b": {"type": "input_text", "text": "B"}},
    }
    filled = r"{{b}} \1 and B; {{ a | upper }} {% x %}"
    model.add(*["Fine."] * 4)
    response = await sdk.responses.create(model="plain", input="Hi", instructions="Mine.", prompt=prompt)
    assert (system(model), response.instructions) == (f"Be brief.\n\n{filled}\n\nMine.", "Mine.")
    assert response.prompt.to_dict() == (await sdk.responses.retrieve(response.id)).prompt.to_dict() == prompt

    stream = await sdk.responses.create(model="default", input="Hi", prompt={"id": made["id"]}, stream=True)
    versions = {event.response.prompt.version async for event in stream if hasattr(event, "response")}
    assert (versions, system(model)) == ({"2"}, "Later.")
    async with sdk.responses.connect() as connection:
        await connection.response.create(model="default", prompt=prompt)
        while (await connection.recv()).type not in ("response.completed", "error"):
            pass
    assert system(model) == filled
    await sdk.responses.create(model="default", input="More", previous_response_id=response.id)
    assert system(model) == "Hi"
    counts = [
        (await sdk.responses.input_tokens.count(model="default", input="Hi", extra_body=body)).input_tokens
        for body in ({"prompt": prompt}, {"instructions": filled}, {})
    ]
    assert counts[0] == counts[1] > counts[2]

    for variables, name in [({"a": "A"}, "b"), ({"a": "A", "b": "B", "c": "C"}, "c")]:
        with pytest.raises(openai.BadRequestError, match=f"'{name}'") as caught:
            await sdk.responses.create(model="plain", input="Hi", prompt=prompt | {"variables": variables})
        assert caught.value.param == f"prompt.variables.{name}"
    with pytest.raises(openai.NotFoundError, match="no version 9"):
        await sdk.responses.create(model="plain", input="Hi", prompt=prompt | {"version": "9"})
    swelling = {"id": (await call("POST", prompt="{{a}}" * 100_000))["id"], "variables": {"a": "x" * 2**20}}
    with pytest.raises(openai.APIStatusError, match="413"):
        await sdk.responses.create(model="plain", input="Hi", prompt=swelling)


async def test_images_and_files_reach_the_model_once_in_a_conversation(sdk, call, model):
    made = await call("POST", prompt="Compare {{photo}} with {{notes}}.")
    file = await sdk.files.create(file=("notes.txt", b"The door is red."), purpose="user_data")
    variables = {
        "photo": {"type": "input_image", "image_url": PNG},
        "notes": {"type": "input_file", "file_id": file.id},
    }
    body = {"model": "default", "prompt": {"id": made["id"], "variables": variables}}
    model.add("One.", "Two.")
    first = await sdk.responses.create(**body, input="Well?")
    await sdk.responses.create(**body, input="And?", previous_response_id=first.id)
    instructions, media, *rest = (message["content"] for message in model.requests[-1]["messages"])
    assert (instructions, rest) == ("Compare [Image: photo] with [File: notes].", ["Well?", "One.", "And?"])
    assert (media[0]["text"], media[1]["image_url"]["url"]) == ("[Image: photo]", PNG)
    assert "The door is red." in media[3]["text"]
    assert (first.prompt.variables["photo"].image_url, first.prompt.variables["notes"].file_id) == (None, file.id)


async def test_a_background_response_keeps_the_prompt_that_it_was_created_with(sdk, call, model, monkeypatch):
    made, start = await call("POST", prompt="Be {{how}}."), Engine.start

    async def start_once_the_prompt_is_gone(*arguments):
        await call("DELETE", f"/{made['id']}")
        return await start(*arguments)

    monkeypatch.setattr(Engine, "start", start_once_the_prompt_is_gone)
    model.add("Fine.")
    prompt = {"id": made["id"], "variables": {"how": "kind"}}
    stream = await sdk.responses.create(model="default", input="Hi", prompt=prompt, background=True, stream=True)
    response = await sdk.responses.retrieve([event async for event in stream][-1].response.id)
    assert (response.status, response.prompt.version, system(model)) == ("completed", "1", "Be kind.")
