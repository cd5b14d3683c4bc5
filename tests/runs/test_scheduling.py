import asyncio
import gc
import os
from datetime import date

import pytest

from kancha import ConflictError, UnavailableError
from kancha.core.errors import DiskFullError, OverloadedError, RequestError
from kancha.runs import tables
from kancha.runs.family import Family
from kancha.workflows.engine.runner import Runner
from kancha.workflows.errors import WorkflowCancelledByUser, WorkflowRuntimeError, WorkflowTimeoutError
from tests.runs import flows
from tests.runs.watching import asleep, children, in_memory, reaches, rows, until


async def test_a_waiting_run_leaves_memory_and_wakes_on_its_event_after_a_restart(opened):
    async with opened() as project:
        run = await project.workflow("ask").start(name="ana")
        [wait] = (await asleep(project, run))["waits"]
    assert (wait["step"], wait["expects"], wait["until"]) == ("ask", ["HumanResponseEvent"], None)
    async with opened() as project:
        run = project.run(run.id)
        await run.send("HumanResponseEvent", response="yes", wait_id=wait["id"])
        assert (await run.result(), flows.log) == ("yes", ["charge ana"])
        assert [event["type"] async for event in run.events()] == ["InputRequiredEvent", "StopEvent"]


async def test_reported_progress_outlasts_leaving_memory(project):
    run = await project.workflow("refund").start(amount=1)
    await asleep(project, run)
    await run.send("Verdict", ok=True)
    assert (await reaches(run, "completed"))["progress"] == {"done": 1, "total": 2, "unit": "forms", "steps": []}


@pytest.mark.parametrize("start", [("panel", {}), ("parent", {"of": "ask", "each": [{"name": "ana"}, {"name": "bo"}]})])
async def test_parallel_questions_leave_memory_and_are_not_mixed_up(project, start):
    run = await project.workflow(start[0]).start(**start[1])
    await asleep(project, run, 2)
    with pytest.raises(ConflictError, match="several open questions"):
        await run.send("HumanResponseEvent", response="whose?")
    for left in (2, 1):
        wait = (await asleep(project, run, left))["waits"][-1]
        await run.send("HumanResponseEvent", response=wait["question"]["value"]["_data"]["name"], wait_id=wait["id"])
    assert await run.result() in ({"ana": "ana", "bo": "bo"}, ["ana", "bo"])


@pytest.mark.parametrize("serve", [True, False])
async def test_a_sleeping_run_leaves_memory_and_wakes_on_time_with_nobody_waiting(opened, serve):
    async with opened(serve=serve) as project:
        run = await project.workflow("nap").start(seconds=0.6)
        [wait] = (await asleep(project, run))["waits"]
        assert (await reaches(run, "completed"))["ended_at"] >= wait["until"] - 0.01
        assert flows.log == ["nap", "nap"]


async def test_only_a_server_takes_up_the_runs_that_nobody_waits_for(opened):
    async with opened() as project:
        awaited, other = [(await project.workflow("count").start(to=1, hold=1)).id for _ in range(2)]
    flows.door.set()
    async with opened() as project:
        assert await project.run(awaited).result() == 1
        assert (await project.run(other).record())["status"] == "queued"
        project._services.serve()
        await reaches(project.run(other), "completed")


async def test_a_wait_with_a_timeout_expires_out_of_memory(project):
    run = await project.workflow("ask").start(options={"timeout": 0.5})
    await asleep(project, run)
    with pytest.raises(TimeoutError, match=r"within 0\.5 seconds"):
        await run.result()


async def test_work_uses_up_the_timeout_and_waiting_for_a_person_does_not(opened):
    async with opened(workflows={"ask": "hasty_ask", "count": "hasty_count"}) as project:
        waiting = await project.workflow("ask").start()
        for _ in range(2):
            with pytest.raises(WorkflowTimeoutError, match="at work on count"):
                await (working := await project.workflow("count").start(to=1, hold=1)).result()
        await waiting.send("HumanResponseEvent", response="in time")
        assert await waiting.result() == "in time"
        flows.door.set()
        await working.retry()
        assert await working.result() == 1


@pytest.mark.parametrize(
    "limits",
    [{"max_active": 1, "max_queued": 2}, {"max_active": 2, "max_queued": 1, "workflows": {"count": "one_at_a_time"}}],
)
async def test_runs_past_a_limit_queue_and_past_the_queue_are_refused(opened, limits):
    async with opened(**limits) as project:
        await reaches(await project.workflow("ask").start(), "waiting")
        runs = [await project.workflow("count").start(to=1, hold=1) for _ in range(3)]
        assert [(await run.record())["status"] for run in runs] == ["in_progress", "queued", "queued"]
        with pytest.raises(OverloadedError, match=r"raise runs\.max_queued"):
            await project.workflow("count").start(to=1)
        await runs.pop(1).cancel()
        assert flows.log[1:] == [1]
        flows.door.set()
        assert [await run.result() for run in runs] == [1, 1]
        assert await project.workflow("count").run(to=1) == 1


async def test_a_run_that_a_step_waits_for_needs_no_place_even_after_a_restart(opened):
    async with opened(max_active=1) as project:
        run = await project.workflow("commission").start()
        await until(lambda: 2 in flows.log)
    flows.door.set()
    async with opened(max_active=1) as project:
        assert await asyncio.wait_for(project.run(run.id).result(), 20) == 2


async def test_one_id_starts_once(opened):
    async with opened() as one, opened() as other:
        calls = [project.workflow("count").run(run_id="same", to=2) for project in (one, other) * 4]
        assert await asyncio.gather(*calls) == [2] * 8
        assert await one.workflow("count").run(run_id="same", to=9) == 2
        assert flows.log == [1, 2]
        starts = [one.workflow(name).start(run_id="contested", to=1) for name in ("count", "ask")]
        outcomes = await asyncio.gather(*starts, return_exceptions=True)
        assert sum(isinstance(outcome, ConflictError) for outcome in outcomes) == 1
        with pytest.raises(ConflictError, match="Another run has the id"):
            await one.workflow("ask").start(run_id="same")


async def test_a_run_that_another_holds_can_be_followed_sent_to_rewound_and_cancelled(opened, monkeypatch):
    monkeypatch.setattr("kancha.runs.residents.SECONDS_TO_LINGER", 60)
    async with opened() as holder, opened() as other:
        asked, cancelled, rewound = [other.run((await holder.workflow("ask").start()).id) for _ in range(3)]
        events = asked.events()
        wait_id = (await anext(events))["value"]["_data"]["wait_id"]
        with pytest.raises(ConflictError, match="no open step or wait"):
            await asked.send("Tick", n=1)
        await asked.send(flows.HumanResponseEvent(response="yes", wait_id=wait_id))
        assert [event["value"] async for event in events] == [{"result": "yes"}]
        await cancelled.cancel()
        with pytest.raises(WorkflowCancelledByUser):
            await holder.run(cancelled.id).result()
        assert not in_memory(other)
        await rewound.rewind(1)
        await until(lambda: len(flows.log) == 4)
        assert await rows(other, tables.requests) == []


async def test_an_event_reaches_a_run_that_another_holds_as_it_was_sent(opened, monkeypatch):
    monkeypatch.setattr("kancha.runs.residents.SECONDS_TO_LINGER", 60)
    response = {"scan": b"\xff\x00", "day": date(2026, 1, 2), "pair": (1, 2**70)}
    async with opened() as holder, opened() as other:
        run = other.run((await holder.workflow("ask").start()).id)
        await reaches(run, "waiting")
        with pytest.raises(RequestError, match="object"):
            await run.send(flows.HumanResponseEvent(response=object()))
        await run.send(flows.HumanResponseEvent(response=response))
        assert await run.result() == response


@pytest.mark.parametrize(("code", "result"), [("Old", ("old", True)), ("New", "new")])
async def test_changed_code_sets_a_run_aside_and_a_retry_keeps_what_fits(opened, code, result):
    async with opened() as project:
        await asleep(project, run := await project.workflow("old").start())
    async with opened(workflows={"old": "New"}) as project:
        with pytest.raises(ConflictError, match=r"no longer fits.*'second', which is gone. Put the code back"):
            await project.run(run.id).send("Verdict", ok=True)
        with pytest.raises(WorkflowRuntimeError, match="was set aside"):
            await project.run(run.id).result()
    async with opened(workflows={"old": code}) as project:
        await (run := project.run(run.id)).retry()
        if code == "Old":
            await run.send("Verdict", ok=True)
        assert (await run.result(), flows.log) == (result, ["first"])


async def test_the_retry_of_a_run_that_was_not_set_aside_never_cuts_its_journal_unasked(opened):
    async with opened() as project:
        await asleep(project, run := await project.workflow("old").start())
        await run.cancel()
        journal = await run.journal()
    async with opened(workflows={"old": "New"}) as project:
        with pytest.raises(ConflictError, match="was set aside"):
            await (run := project.run(run.id)).retry()
        assert ((await run.record())["status"], await run.journal()) == ("set_aside", journal)
        await run.retry()
        assert await run.result() == "new"


async def test_a_step_that_takes_another_path_on_its_rerun_sets_the_run_aside(project):
    await asleep(project, run := await project.workflow("fickle").start())
    flows.door.set()
    await run.send("Verdict", ok=True)
    assert "set 'shut' in the store, but on running again" in (await reaches(run, "set_aside"))["error"]
    await run.retry()
    assert await run.result() is True


async def test_a_run_whose_workflow_is_gone_is_set_aside_and_can_be_cancelled(opened, folder):
    async with opened(workflows={"extra": "Count"}) as project:
        run = await project.workflow("extra").start(to=1, hold=1)
    async with opened(serve=True) as project:
        run = project.run(run.id)
        assert "no longer has a workflow 'extra'" in (await reaches(run, "set_aside"))["error"]
        await run.cancel()
        assert (await run.record())["status"] == "cancelled"


async def test_a_full_disk_is_named_loses_nothing_and_is_recovered_from(project):
    def limit(pages):
        return project._services.database.write(lambda db: db.exec_driver_sql(f"PRAGMA max_page_count = {pages}").all())

    await asleep(project, asked := await project.workflow("ask").start())
    counting = await project.workflow("count").start(to=200, hold=1)
    await until(lambda: 1 in flows.log)
    await limit(1)
    with pytest.raises(DiskFullError):
        await project.workflow("count").start(run_id="late", to=1, cargo="x" * 100_000)
    with pytest.raises(DiskFullError):
        await asked.send("HumanResponseEvent", response="x" * 100_000)
    flows.door.set()
    with pytest.raises(DiskFullError):
        await counting.result()
    await limit(100_000)
    await reaches(counting, "completed")
    await asked.send("HumanResponseEvent", response="yes")
    late = await project.workflow("count").run(run_id="late", to=1)
    assert (await counting.result(), await asked.result(), late) == (200, "yes", 1)


async def test_closing_the_project_interrupts_steps_and_tells_those_who_wait(opened):
    async with opened() as project:
        run = await project.workflow("parent").start(of="count", each=[{"to": 3, "hold": 2}])
        waiting = asyncio.ensure_future(run.result())
        await until(lambda: 2 in flows.log)
        await children(project, run)
    with pytest.raises(UnavailableError, match="is closing"):
        await waiting
    flows.door.set()
    async with opened() as project:
        assert (await project.run(run.id).result(), flows.log) == ([3], [1, 2, 2, 3])
        assert {row.recoveries for row in await rows(project, tables.heads)} == {0}


async def test_nothing_is_left_behind(opened, folder):
    def alive():
        gc.collect()
        return [each for each in gc.get_objects() if type(each) in (Family, Runner) and id(each) not in earlier]

    loop, tasks, earlier = asyncio.get_running_loop(), asyncio.all_tasks(), ()
    earlier = {id(each): each for each in alive()}
    (stale := folder / ".kancha/holders/dead.lock").parent.mkdir(parents=True)
    stale.touch()
    os.utime(stale, (0, 0))
    async with opened(serve=True) as project:
        await project.workflow("parent").run(of="count", each=[{"to": 2}] * 2)
        await (await project.workflow("count").start(to=1, hold=1)).cancel()
        await asleep(project, await project.workflow("parent").start(of="ask", each=[{}, {}]), 2)
        await asleep(project, await project.workflow("nap").start(seconds=60))
        await until(lambda: not alive())
        await project.workflow("count").start(to=1, hold=1)
    assert asyncio.all_tasks() == tasks
    assert [timer for timer in loop._scheduled if not timer.cancelled()] == []
    assert list(folder.glob(".kancha/holders/*")) == []
