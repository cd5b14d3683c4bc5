"""Real processes, and a real `kill -9`."""

import signal
from collections import Counter

import pytest

from kancha import NotFoundError, Project
from kancha.knowledge.tables import chunks, documents, files
from kancha.runs import tables
from tests.runs import flows
from tests.runs.watching import children, in_memory, process, rows, until


def lines(trace):
    return trace.read_text().splitlines() if trace.exists() else []


async def status_of(run):
    try:
        return (await run.record())["status"]
    except NotFoundError:
        return None


@pytest.mark.parametrize("die", [1, 4, 7])
async def test_the_counter_reads_seven_after_seven_steps_and_a_crash(project, folder, die):
    trace = folder / "trace"
    with process(flows.host, folder, "tally", {"to": 7, "die": die, "trace": str(trace)}) as child:
        await until(lambda: child.exitcode)
    assert child.exitcode == -signal.SIGKILL
    assert await project.run("it").result() == (7, [1, 2, 3, 4, 5, 6, 7])
    steps = [f"{what} {n}" for n in range(1, 8) for what in ("begin", "pay")]
    assert Counter(lines(trace)) == Counter([*steps, "died", f"begin {die}"])


async def test_kills_from_outside_at_any_moment_change_nothing(project, folder):
    trace, kills = folder / "trace", range(10, 130, 23)
    for length in kills:
        with process(flows.host, folder, "tally", {"to": 150, "trace": str(trace)}, True):
            await until(lambda: len(lines(trace)) >= length)  # noqa: B023
    run = project.run("it")
    assert await run.result() == (150, list(range(1, 151)))
    assert [event["value"]["n"] async for event in run.events() if event["type"] == "Tick"] == list(range(1, 151))
    begun = [int(line.split()[1]) for line in lines(trace) if line.startswith("begin")]
    assert begun == sorted(begun)
    assert len(begun) <= 150 + len(kills)
    assert [path.stem for path in folder.glob(".kancha/holders/*")] == [
        project._services.engine.scheduler._holders.name
    ]


async def test_a_run_that_keeps_killing_its_process_is_set_aside_and_its_neighbour_finishes(opened, folder):
    poison = folder / "poison"
    async with opened() as project:
        for name in ("guilty", "innocent"):
            await project.workflow("killer").start(run_id=name, poison=str(poison), guilty=name == "guilty")
    poison.touch()
    async with opened() as project:
        guilty, innocent, deaths = project.run("guilty"), project.run("innocent"), 0

        async def is_over():
            return child.exitcode or (await status_of(guilty), await status_of(innocent)) == ("set_aside", "completed")

        while True:
            with process(flows.host, folder, None, None, True) as child:
                if await until(is_over) is True:
                    break
            assert (deaths := deaths + 1) <= 4
        assert "Its process died 4 times running" in (await guilty.record())["error"]
        poison.unlink()
        flows.door.set()
        await guilty.retry()
        assert await guilty.result() == "done"


async def test_a_run_in_another_process_is_followed_and_cancelled_from_here(project, folder):
    with process(flows.host, folder, "count", {"to": 3, "hold": 2}):
        await until(lambda: status_of(project.run("it")))
        run = await project.workflow("count").start(run_id="it", to=9)
        events = run.events()
        assert [(await anext(events))["value"]["n"] for _ in range(2)] == [1, 2]
        await run.cancel()
        assert [event["type"] async for event in events] == ["WorkflowCancelledEvent"]
        assert (flows.log, in_memory(project)) == ([], {})


async def test_ingestion_goes_on_after_a_kill_and_reads_each_file_once(write_project):
    folder = write_project(knowledge={"handbook": {"embedding": "lab/words"}})
    for n in range(70):
        (folder / f"docs/note{n}.txt").write_text(f"Note number {n}.")
    async with Project.open(folder, on_activity=lambda _: None) as project:

        async def read():
            return [row for row in await rows(project, documents) if row.status == "completed"]

        async def is_halfway():
            return len(await read()) > 35

        with process(flows.host, folder, None, None, True):
            await until(is_halfway)
        [run] = [project.run(row.id) for row in await rows(project, tables.runs) if not row.parent_id]
        assert await status_of(run) == "in_progress"
        before = await read()
        assert (await run.result()).ingested + (await run.result()).unchanged == 72
        assert [child["status"] for child in await children(project, run)] == ["completed"] * 3
        assert [len(await rows(project, table)) for table in (files, documents, chunks)] == [72, 72, 73]
        assert {row.version for row in before} <= {row.version for row in await read()}
        told = [event["value"]["file"] async for event in run.events() if event["type"] == "FileRead"]
        assert len(told) == len(set(told)) == 72
