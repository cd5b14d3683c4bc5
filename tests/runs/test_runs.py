import asyncio
import json
import time

import pytest

from kancha import ConflictError, NotFoundError, Project, RequestError
from kancha.runs import member, retention, tables
from kancha.testing import Say
from kancha.workflows.errors import ContextSerdeError, WorkflowCancelledByUser, WorkflowRuntimeError
from tests.runs import flows
from tests.runs.watching import asleep, children, reaches, rows, until


async def ticks(run, after=0):
    return [(event["sequence"], event["value"]["n"]) async for event in run.events(after) if event["type"] == "Tick"]


async def test_the_record_follows_a_run_from_start_to_end(project):
    run = await project.workflow("count").start(to=3, hold=2)
    await until(lambda: 2 in flows.log)

    async def halfway():
        return (await run.record())["progress"] == {"done": 2, "total": 3, "unit": "steps", "steps": ["count"]}

    await until(halfway)
    record = await run.record()
    assert (record["kind"], record["name"], record["status"], record["ended_at"]) == (
        "workflow", "count", "in_progress", None,
    )  # fmt: skip
    flows.door.set()
    assert await run.result() == 3
    record = await run.record()
    assert (record["status"], record["output"]["value"], record["progress"]["done"]) == ("completed", {"result": 3}, 4)
    assert record["input"]["value"] == {"_data": {"to": 3, "hold": 2}}


async def test_an_agent_that_a_step_calls_is_its_child_and_adds_to_its_usage(write_project, model):
    model.add(Say("Four."))
    async with Project.open(write_project(workflows={"manager": "tests.runs.flows:Manager"})) as project:
        run = await project.workflow("manager").start(text="Two and two?")
        assert await run.result() == "Four."
        [child] = await children(project, run)
        [response] = await children(project, project.run(child["id"]))
        assert (child["name"], response["kind"], response["name"]) == ("Consult", "response", "plain")
        for key in ("input_tokens", "output_tokens"):
            assert (await run.record())[key] == child[key] == response[key] > 0


async def test_many_readers_get_the_whole_stream_and_any_can_resume(project):
    run = await project.workflow("count").start(to=150, hold=75)
    readers = asyncio.gather(*(ticks(run) for _ in range(5)))
    await until(lambda: 75 in flows.log)
    flows.door.set()
    first, *others = await readers
    assert [n for _, n in first] == list(range(1, 151))
    assert all(other == first for other in others)
    assert await ticks(run, after=first[99][0]) == first[100:]
    everything = [event async for event in run.events(internal=True)]
    assert [event["sequence"] for event in everything] == list(range(1, len(everything) + 1))
    assert (everything[0]["type"], everything[-1]["type"]) == ("StepStateChanged", "StopEvent")


async def test_bad_input_is_refused_and_leaves_the_run_unharmed(project):
    with pytest.raises(RequestError, match=r"not a valid Order.*amount"):
        await project.workflow("refund").start(amount="much")
    with pytest.raises(RequestError, match="object cannot be stored"):
        await project.workflow("count").start(to=object())
    with pytest.raises(RequestError, match="ASCII letters"):
        await project.workflow("count").start(run_id="a b")
    assert await rows(project, tables.runs) == []

    run = await project.workflow("refund").start(amount=5)
    await asleep(project, run)
    for event, fields, error, cause in [
        ("Verdikt", {}, RequestError, r"declares no event 'Verdikt'.*Verdict"),
        ("os.system", {}, RequestError, "declares no event"),
        ("Verdict", {"ok": "perhaps"}, RequestError, "not a valid Verdict"),
        ("Verdict", {"ok": True, "step": "ask"}, RequestError, "does not take a Verdict"),
        ("Verdict", {"ok": True, "wait_id": "wait_0_1"}, ConflictError, "no open wait"),
        ("Tick", {"n": 1}, ConflictError, "no open step or wait"),
    ]:
        with pytest.raises(error, match=cause):
            await run.send(event, **fields)
    await run.send(flows.Verdict(ok=True))
    assert await run.result() == 5
    with pytest.raises(ConflictError, match="has completed"):
        await run.send("Verdict", ok=True)


async def test_a_result_that_cannot_be_stored_fails_its_step(project):
    with pytest.raises(ContextSerdeError, match="object cannot be stored"):
        await project.workflow("unstorable").run()


async def test_a_run_that_can_never_be_written_is_set_aside_rather_than_tried_for_ever(project):
    run = await project.workflow("unstorable").start(progress=True)
    with pytest.raises(WorkflowRuntimeError, match=r"set aside. What it did cannot be stored"):
        await run.result()
    flows.door.set()
    await run.retry()
    assert await run.result() is None


async def test_a_caller_that_changes_its_event_afterwards_does_not_change_the_run(opened):
    async with opened(max_active=1) as project:
        await project.workflow("count").start(to=1, hold=1)
        run = await project.workflow("count").start(event := flows.StartEvent(to=2))
        event["to"] = 5
        flows.door.set()
        assert await run.result() == 2


@pytest.mark.parametrize("in_memory", [True, False])
async def test_cancel_reaches_every_descendant_and_retry_brings_them_back(project, in_memory):
    inner = {"of": "count", "each": [{"to": 2, "hold": 2}]} if in_memory else {"of": "ask", "each": [{}]}
    run = await project.workflow("parent").start(of="parent", each=[inner])
    await (until(lambda: 2 in flows.log) if in_memory else asleep(project, run, 1))
    await asyncio.gather(run.cancel(), run.cancel())
    with pytest.raises(WorkflowCancelledByUser):
        await run.result()
    assert [row.status for row in await rows(project, tables.runs)] == ["cancelled"] * 3
    assert [event["type"] async for event in run.events()][-1] == "WorkflowCancelledEvent"

    flows.door.set()
    await run.retry()
    if not in_memory:
        await run.send("HumanResponseEvent", response=2)
    assert await run.result() == [[2]]
    assert flows.log == ([1, 2, 2] if in_memory else ["charge None"])
    assert [row.status for row in await rows(project, tables.runs)] == ["completed"] * 3


async def test_cancelling_a_child_raises_in_the_step_that_waits_for_it(project):
    run = await project.workflow("parent").start(of="ask", each=[{}, {}])
    await asleep(project, run, 2)
    child = project.run((await children(project, run))[0]["id"])
    with pytest.raises(ConflictError, match="is part of the run"):
        await child.retry()
    await child.cancel()
    assert "cancelled" in (await reaches(run, "failed"))["error"]
    assert [child["status"] for child in await children(project, run)] == ["cancelled"] * 2


async def test_a_run_that_ends_as_it_wakes_cancels_children_that_it_had_not_yet_loaded(project):
    run = await project.workflow("impatient").start()
    await asleep(project, run, 2)
    await run.send("Verdict", ok=True)
    assert await run.result() is True
    assert sorted(row.status for row in await rows(project, tables.runs)) == ["cancelled", "cancelled", "completed"]


async def test_cancel_reaches_a_run_that_a_step_started(project):
    run = await project.workflow("commission").start()
    await until(lambda: 2 in flows.log)
    await run.cancel()
    record = await project.run("job").record()
    assert (record["status"], record["parent_id"]) == ("cancelled", run.id)


async def test_a_failed_run_is_retried_from_the_step_that_failed(project):
    run = await project.workflow("count").start(to=3, fail=2, hold=3)
    with pytest.raises(ConnectionError, match="No line"):
        await run.result()
    assert (await run.record())["error"] == "Step 'count' failed: ConnectionError: No line."
    flows.door.set()
    await run.retry()
    assert (await run.result(), flows.log, (await run.record())["error"]) == (3, [1, 2, 2, 3], None)
    with pytest.raises(ConflictError, match="has completed"):
        await run.retry()


async def test_a_run_that_has_not_ended_is_neither_retried_nor_deleted(project):
    run = await project.workflow("ask").start()
    for _ in range(2):
        for action in (run.retry, run.delete):
            with pytest.raises(ConflictError, match="has not ended"):
                await action()
        await asleep(project, run)
    await run.cancel()
    await run.delete()
    with pytest.raises(NotFoundError):
        await run.record()
    assert await rows(project, tables.journal) == []


async def test_a_fork_at_any_position_counts_on_from_there(project):
    run = await project.workflow("count").start(to=3)
    await run.result()
    journal = await run.journal()
    for entry in journal[:-1]:
        flows.log.clear()
        fork = await run.fork(entry["position"])
        assert await fork.result() == 3
        finished = [
            each for each in journal[: entry["position"]] if (each["type"], each["step"]) == ("returned", "count")
        ]
        assert flows.log == [1, 2, 3][len(finished) :]
    assert await run.journal() == journal
    for position, cause in [
        (0, "positions 1 to"),
        (len(journal) + 1, "positions 1 to"),
        (len(journal), "has completed"),
    ]:
        with pytest.raises(RequestError, match=cause):
            await run.fork(position)


async def test_one_id_forks_once(project):
    run = await project.workflow("ask").start()
    await asleep(project, run)
    for fork in await asyncio.gather(*(run.fork(1, run_id="twin") for _ in range(3))):
        await asleep(project, fork)
    assert len(flows.log) == 2


async def test_a_rewind_forgets_the_answer_and_waits_again(project):
    run = await project.workflow("ask").start()
    await asleep(project, run)
    await run.send("HumanResponseEvent", response="no")
    assert await run.result() == "no"
    waited = next(entry["position"] for entry in await run.journal() if entry["type"] == "waited")
    for _ in ("when it has ended", "when it is in memory"):
        await run.rewind(waited)
    await run.send("HumanResponseEvent", response="yes")
    assert (await run.result(), flows.log) == ("yes", ["charge None"])


async def test_a_large_value_is_stored_once(project):
    run = await project.workflow("carry").start(cargo=(cargo := "llama " * 20_000))
    await asleep(project, run)
    assert [json.loads(row.data) for row in await rows(project, tables.values)] == [cargo]
    assert sum(len(row.entries) for row in await rows(project, tables.journal)) < 10_000
    for each in (await run.fork(len(await run.journal())), run):
        await each.send("Verdict", ok=True)
        assert await each.result() is True


async def test_a_long_run_comes_back_from_its_snapshot(opened, monkeypatch):
    monkeypatch.setattr(member, "BYTES_BETWEEN_SNAPSHOTS", 2000)
    async with opened() as project:
        run = await project.workflow("count").start(to=60, fail=50)
        await reaches(run, "failed")
        [head] = await rows(project, tables.heads)
        assert head.snapshot_at > 150
        old = tables.journal.delete().where(tables.journal.c.last <= head.snapshot_at - 10)
        await project._services.database.write(lambda db: db.execute(old))
        flows.door.set()
        await run.retry()
        assert await run.result() == 60


async def sweep(project, days):
    services = project._services
    await retention.sweep(services.database, services.operator, services.config.runs, time.time() + days * 86400)


async def test_ended_runs_are_deleted_after_thirty_days_with_all_that_is_theirs(project):
    await project.workflow("parent").run(of="count", each=[{"to": 1, "cargo": "x" * 20_000}])
    waiting = await project.workflow("parent").start(of="ask", each=[{}, {}])
    await waiting.send("HumanResponseEvent", response=1, wait_id=(await asleep(project, waiting, 2))["waits"][0]["id"])
    await asleep(project, waiting, 1)
    await sweep(project, 29)
    assert len(await rows(project, tables.runs)) == 5
    await sweep(project, 31)
    kept = {waiting.id, *(child["id"] for child in await children(project, waiting))}
    assert len(kept) == 3
    for table in (tables.heads, tables.journal, tables.events):
        assert {row.run_id for row in await rows(project, table)} == kept
    assert (await rows(project, tables.values), len(await rows(project, tables.runs))) == ([], 3)


async def test_a_server_deletes_them_unasked(opened):
    async with opened() as project:
        await project.workflow("count").run(to=1)

    async def is_empty():
        return not await rows(project, tables.runs)

    await asyncio.sleep(0.01)
    async with opened(serve=True, retention_days=1e-8) as project:
        await until(is_empty)


async def test_without_content_only_the_record_outlasts_the_hour(opened):
    async with opened(content=False) as project:
        run = await project.workflow("parent").start(of="ask", each=[{"name": "secret"}])
        assert "secret" not in str(await asleep(project, run, 1))
        await run.send("HumanResponseEvent", response="secret")
        assert await run.result() == ["secret"]
        await sweep(project, 0.05)
        assert (await run.record())["status"] == "completed"
        everything = [
            await rows(project, table) for table in (tables.runs, tables.heads, tables.journal, tables.events)
        ]
        assert "secret" not in str(everything)
        with pytest.raises(ConflictError, match="journal has been erased"):
            await run.result()


async def test_a_caller_may_import_its_events_from_the_file_that_the_config_names(folder):
    (folder / "kancha.yaml").write_text(f"{{version: 1, name: demo, workflows: {{refund: '{flows.__file__}:Refund'}}}}")
    async with Project.open(folder, on_activity=lambda _: None) as project:
        run = await project.workflow("refund").start(flows.Order(amount=40))
        await reaches(run, "waiting")
        await run.send(flows.Verdict(ok=True))
        assert await run.result() == 40
