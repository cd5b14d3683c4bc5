import asyncio

import pytest

from kancha import ConflictError, NotFoundError, OverloadedError, RequestError, UnavailableError
from kancha.client import RemoteProject, RunError
from kancha.server.hosting import listen, url_of
from tests.cli.commands import serving, started
from tests.flows import Order, Verdict, write_flows
from tests.hosted import hosted, questions


@pytest.fixture
async def remote(tmp_path):
    async with hosted(tmp_path) as url, RemoteProject.open(url) as project:
        yield project


async def test_results_come_from_fields_or_events(remote):
    assert "shop" in await remote.workflows()
    assert await remote.workflow("echo").run(say=[1, None]) == [1, None]
    assert await remote.workflow("echo").run({"run_id": 7}) == {"run_id": 7}
    assert await remote.workflow("shop").run(Order(item="fig")) == {"item": "fig", "count": 1, "tags": []}


async def test_parallel_questions_are_answered_by_their_ids(remote):
    run = await remote.workflow("twice").start()
    ids = {wait["question"]["value"]["_data"]["prefix"]: wait["id"] for wait in await questions(run, 2)}
    await run.send(Verdict(approved=False, wait_id=ids["Second?"]))
    await run.send("Verdict", approved=True, wait_id=ids["First?"])
    assert await run.result() == [[True, ""], [False, ""]]


async def test_a_failed_run_raises_and_can_be_retried(remote, tmp_path):
    run = await remote.workflow("gated").start()
    with pytest.raises(RunError, match="The gate is shut") as raised:
        await run.result()
    assert (raised.value.code, raised.value.record["id"]) == ("failed", run.id)
    (tmp_path / "open").touch()
    await run.retry()
    assert await run.result() == "through"


async def test_a_run_is_forked_rewound_cancelled_and_deleted(remote):
    await questions(run := await remote.workflow("ask").start())
    position = (await run.journal())[-1]["position"]
    await run.send("Verdict", approved=True)
    assert await run.result() == [True, ""]

    await questions(fork := await run.fork(position, run_id="other"))
    await fork.send("Verdict", approved=False)
    assert (fork.id, await fork.result(), await run.result()) == ("other", [False, ""], [True, ""])

    await run.rewind(position)
    with pytest.raises(ConflictError, match="Cancel it first"):
        await run.delete()
    await run.cancel()
    with pytest.raises(RunError, match="was cancelled"):
        await run.result()
    await run.delete()
    assert [record["id"] async for record in remote.runs(name="ask")] == ["other"]


async def test_long_lists_are_read_to_their_end(remote):
    run = await remote.workflow("shop").start(item="fig", count=250)
    followed = [event async for event in run.events()]
    assert (len(followed), followed) == (251, [event async for event in run.events(follow=False)])


async def test_the_result_is_found_when_records_keep_no_content(tmp_path):
    async with hosted(tmp_path, runs={"content": False}) as url, RemoteProject.open(url) as project:
        run = await project.workflow("echo").start(say="hi", nap=0.1)
        assert [await run.result(), await run.result()] == ["hi", "hi"]


async def test_the_servers_errors_keep_their_kinds(tmp_path):
    async with hosted(tmp_path, runs={"max_active": 1, "max_queued": 0}) as url, RemoteProject.open(url) as project:
        for run_id in ("nobody", "..", "a/journal", "a?b#c"):
            with pytest.raises(NotFoundError, match="There is no run"):
                await project.run(run_id).result()
        with pytest.raises(RequestError, match="cannot be sent as JSON"):
            await project.workflow("echo").start(say=object())
        await project.workflow("gated").start(hold=True)
        with pytest.raises(OverloadedError):
            await project.workflow("echo").start()


async def test_a_server_that_never_answered_is_not_waited_for():
    with listen("127.0.0.1", 0) as closed:
        url = url_of(closed)
    async with RemoteProject.open(url, reconnect_seconds=float("inf")) as project:
        with pytest.raises(UnavailableError, match="No server answers"):
            await project.run("any").result()


async def test_events_and_result_go_on_across_a_killed_server(tmp_path):
    with serving(write_flows(tmp_path)) as (server, url):
        async with RemoteProject.open(url) as project, RemoteProject.open(url, reconnect_seconds=0.1) as hasty:
            run = await project.workflow("ask").start()
            stream, result = run.events(), asyncio.create_task(run.result())
            assert (await anext(stream))["type"] == "InputRequiredEvent"
            await anext(given_up := hasty.run(run.id).events())
            server.kill()
            server.wait()
            rest = asyncio.ensure_future(anext(stream))
            with pytest.raises(UnavailableError):
                await anext(given_up)
            with started("serve", "--project", tmp_path, "--port", url.split(":")[2].removesuffix("/v1")) as again:
                assert "Serving" in await asyncio.to_thread(again.stderr.readline)
                await run.send("Verdict", approved=True)
                assert ((await rest)["type"], await result) == ("StopEvent", [True, ""])
                assert [event async for event in stream] == []
