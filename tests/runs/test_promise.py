"""The promise, with a crash at every position of the journal. The journal is a list here, in its stored encoding."""

import asyncio
import os
from dataclasses import dataclass, field

import orjson
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from kancha.runs import entries
from kancha.runs.journal import Stored
from kancha.runs.served import Served
from kancha.workflows.collect import All, Race, Take
from kancha.workflows.engine import delivery, records
from kancha.workflows.engine.runner import Runner
from kancha.workflows.engine.state import State
from kancha.workflows.events import Event, HumanResponseEvent, StartEvent
from tests.runs.graphs import Builder, check_tags, plans, tags_of

EXAMPLES = int(os.environ.get("PROMISE_EXAMPLES", "12"))
MAX_TAGS = 8 if EXAMPLES < 100 else 14


@dataclass
class Line:
    """One entry of a family's journals, the state that it left, and what it added to the root's stream."""

    run_id: str
    record: object
    text: str
    state: bytes
    streamed: list = field(default_factory=list)


class Host:
    durable, gates = True, ()

    def __init__(self, tape, run_id, served):
        self.tape, self.run_id, self.served = tape, run_id, served

    def restore(self):
        """From a snapshot and the entries after it, which must give what the run held and what all entries give."""
        lines = [line for line in self.tape if line.run_id == self.run_id]
        if not lines:
            return State(self.served.program.blank_values())
        rows, cut = [(1, f"[{','.join(line.text for line in lines)}]")], len(self.tape) % len(lines)
        whole = Stored(len(lines), rows=rows).rebuild(self.served)
        state = Stored(len(lines), rows=rows, snapshot=lines[cut].state.decode(), snapshot_at=cut + 1)
        state = state.rebuild(self.served)
        assert self.snapshot(state) == self.snapshot(whole) == lines[-1].state
        return state

    def snapshot(self, state):
        text, large = entries.encode_state(state, self.served.codec)
        return orjson.dumps(entries.parse(text.decode(), {sha: data.decode() for sha, data in large.items()}))

    def commit(self, record, apply):
        text, _ = entries.encode(record, 0, self.served.codec)
        result = apply(record)
        self.tape.append(Line(self.run_id, record, text.decode(), self.snapshot(self.runner.state)))
        return result

    async def child(self, wait_id, program):
        host = Host(self.tape, f"{self.run_id}/{wait_id}", self.served.child(program))
        return host.restore(), host

    async def sync(self):
        await asyncio.sleep(0)

    def publish(self, event):
        if self.run_id == "root" and isinstance(event, Event):
            self.tape[-1].streamed.append(event)

    def digest(self, event):
        return hash(event.tag)

    def attach(self, runner):
        self.runner = runner

    def set_aside(self, error):
        raise AssertionError(error)

    def review(self):
        pass

    def forsake(self, wait_id):
        pass


async def finish(served, tape):
    host = Host(tape, "root", served)
    if (state := host.restore()).ending is None:
        runner = Runner(served.program, state, host)
        runner.begin(StartEvent())
        while not runner.over.done():
            await asyncio.sleep(0)
            if runner.resting:
                answer_one(runner)
    if state.error:
        raise state.error
    return state.ending.result


def answer_one(runner):
    for wait in (wait for member in delivery.family(runner) for wait in member.state.waits.open.values()):
        if wait.question is not None:
            answer = HumanResponseEvent(response=wait.question.question, wait_id=wait.id)
            return delivery.recipient(runner, answer).commit(records.Received(answer, None))
    return None


async def recover(plan, builder, served, before):
    """Finish the run from the lines `before`, check the whole history, and return it."""
    builder.seen.clear()
    tape = [Line(line.run_id, line.record, line.text, line.state, line.streamed[:]) for line in before]
    check_tags(plan, await finish(served, tape))

    ended = {(x.run_id, x.record.invocation) for x in before if isinstance(x.record, records.Returned | records.Raised)}
    called = {line.record.result[0] for line in before if isinstance(line.record, records.Kept)}
    assert not (ended | called) & set(builder.seen)

    streamed = [event for line in tape for event in line.streamed]
    check_tags(plan, [event.tag for event in streamed if "tag" in event])
    questions = [event.question for event in streamed if "question" in event]
    assert len(questions) == len(set(questions))
    # No run came to rest with nothing to wait for, which would let a crash use up its timeout.
    assert not any(line.record.since for line in tape if isinstance(line.record, records.Clocked))
    return tape


async def crash_everywhere(plan, typed):
    builder = Builder(typed)
    served = Served("flow", builder.build(plan))
    whole = await recover(plan, builder, served, [])
    for position in range(1, len(whole) + 1):
        second = await recover(plan, builder, served, whole[:position])
        await recover(plan, builder, served, second[: position + 1 + position % 5])


@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
)
@given(plans(3).filter(lambda plan: 0 < len(list(tags_of(plan))) <= MAX_TAGS), st.booleans())
@example(("pair", ("flaky", ("wait",)), ("send", ("caught", ("once",)))), True)
@example(("list", ("list", ("act", ("sleep",)), 2, All()), 2, Take(1)), False)
@example(("list", ("child", ("act", ("wait",))), 2, Race(1)), False)
@example(("loop", ("act", ("set", "tasks"))), True)
def test_a_crash_at_any_position_and_another_while_recovering_change_nothing(plan, typed):
    asyncio.run(crash_everywhere(plan, typed))
