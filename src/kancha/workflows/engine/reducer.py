"""The reducer: it applies one record to a run's state, and lists what the runner should do about it.

Invariants:
- It has no I/O, no clock and no randomness. The same records always give the same state.
- A record costs what it changes. Nothing here walks or copies the whole state, but for `Resumed`.
- A record that is refused, by raising, has changed nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from kancha.workflows.engine import records
from kancha.workflows.engine.flow import NO_RECOVERIES, Flow
from kancha.workflows.engine.records import Origin, Record
from kancha.workflows.engine.state import Entry, Failures, Invocation, Kind, Status
from kancha.workflows.engine.waits import PREFIX, Wait, address_of, addressed
from kancha.workflows.errors import (
    JournalMismatchError,
    WorkflowCancelledByUser,
    WorkflowRuntimeError,
    WorkflowTimeoutError,
)
from kancha.workflows.events import (
    CollectionReleaseEvent,
    InputRequiredEvent,
    StepFailedEvent,
    StopEvent,
    WorkflowCancelledEvent,
    WorkflowFailedEvent,
    WorkflowTimedOutEvent,
)


class Reducer(Flow):
    def apply(self, record: Record) -> Any:
        """For an effect, this returns what the step gets from it."""
        return _HANDLERS[type(record)](self, record)

    def stuck_join(self) -> records.Broke | None:
        """The record that would end a run in which a join lacks an event that no step is left to send."""
        state = self.state
        if state.invocations or state.questions or not (stuck := state.joins.stuck(self.graph)):
            return None
        error = WorkflowRuntimeError(
            f"Step {stuck[0]!r} can never go on: it lacks {stuck[1]}, and no step is left to send that. "
            "Check that every branch gives an event, and that the step expects the right number."
        )
        return records.Broke(stuck[0], error)

    def _started(self, record: records.Started) -> None:
        self.state.status, self.state.salt = "running", record.salt
        self.route(record.event, None, None, NO_RECOVERIES)

    def _resumed(self, record: records.Resumed) -> None:
        state = self.state
        state.status, state.salt, state.ending, state.error = "running", record.salt, None, None
        state.spent = 0 if record.retry else state.spent + max(record.at - (state.since or record.at), 0)
        state.since = None
        for invocation in state.invocations.values():
            if record.retry and invocation.failures:
                invocation.failures = replace(invocation.failures, retry_at=0)
            in_call = any(scope.startswith("/") for scope in invocation.log)
            for log in invocation.log.values():
                while log and log[-1].kind == "read" and not in_call:  # Nothing came of it, so read afresh.
                    log.pop()
                if record.retry:
                    log[:] = [entry._replace(binding=False) for entry in log]

    def _clocked(self, record: records.Clocked) -> None:
        self.state.spent, self.state.since = record.spent, record.since

    def _received(self, record: records.Received) -> None:
        state, event = self.state, record.event
        self._check_target(record.step)
        if state.questions and not state.waits.matching(event) and self.graph.takers(type(event)):
            address = address_of(event)
            del state.questions[address if address in state.questions else next(iter(state.questions))]
        self.route(event, record.step, None, NO_RECOVERIES)

    def _returned(self, record: records.Returned) -> None:
        invocation, result = self._find(record.invocation, record.step), record.result
        self.state.finished += 1
        for event in result if isinstance(result, list) else (result,):
            if isinstance(event, StopEvent):
                del self.state.invocations[invocation.id]
                return self._end("completed", event, None)
            if isinstance(event, InputRequiredEvent):
                self.state.questions[self._wait_id()] = (record.step, event)
                self.signals.append(event)
        if isinstance(result, list):
            self.fan_out(invocation, result)
        elif result is not None:
            self.route(result, None, invocation.branch_of, invocation.recoveries)
        return self.retire(invocation)

    def _raised(self, record: records.Raised) -> None:
        failed = self._find(record.invocation, record.step)
        attempts, elapsed = (failed.failures.count if failed.failures else 0) + 1, record.at - record.began
        catcher = self.graph.steps.get(self.graph.catchers.get(record.step, ""))
        if record.retry_at is not None:
            self._again(failed).failures = Failures(attempts, record.began, record.at, record.error, record.retry_at)
        elif catcher and (count := failed.recoveries.get(catcher.name, 0)) < catcher.max_recoveries:
            given = list(failed.events)
            report = StepFailedEvent(
                step_name=record.step,
                input_event=CollectionReleaseEvent(events=given) if failed.step.gathers else given[-1],
                exception=record.error,
                attempts=attempts,
                elapsed_seconds=elapsed,
                failed_at=datetime.fromtimestamp(record.at, UTC),
            )
            self.invoke(catcher, (report,), failed.branch_of, {**failed.recoveries, catcher.name: count + 1})
        else:
            self._again(failed)  # In case the run is retried.
            ending = WorkflowFailedEvent(
                step_name=record.step, exception=record.error, attempts=attempts, elapsed_seconds=elapsed
            )
            self._end("failed", ending, record.error)
        self.retire(failed)

    def _again(self, failed: Invocation) -> Invocation:
        """A new invocation. It is given again what it could not get again: collected events, and people's answers."""
        invocation = self.invoke(failed.step, failed.events, failed.branch_of, failed.recoveries)
        for scope, log in failed.log.items():
            for entry in () if scope.startswith("/") else log:
                wait = failed.waits[entry.result] if entry.kind == "wait" else None
                if wait and wait.kind == "event" and wait.outcome == "answered":
                    invocation.waits[wait.id] = wait
                elif entry.kind != "collect":
                    continue
                invocation.log.setdefault(scope, []).append(entry._replace(binding=False))
        return invocation

    def _settled(self, record: records.Settled) -> None:
        if not (wait := self.state.waits.open.get(record.wait)):
            raise JournalMismatchError("it ends a wait that this code never began")
        self.settle(wait, record.outcome, record.answer)

    def _cancelled(self, _: records.Cancelled) -> None:
        self._end("cancelled", WorkflowCancelledEvent(), WorkflowCancelledByUser("The run was cancelled."))

    def _timed_out(self, record: records.TimedOut) -> None:
        doing = f"while at work on {', '.join(record.steps)}" if record.steps else "with no step at work"
        error = WorkflowTimeoutError(
            f"The run timed out after {record.timeout:g} seconds, {doing}. Raise the workflow's `timeout`."
        )
        self._end("failed", WorkflowTimedOutEvent(timeout=record.timeout, active_steps=record.steps), error)

    def _broke(self, record: records.Broke) -> None:
        self._end("failed", WorkflowFailedEvent(step_name=record.step, exception=record.error), record.error)

    def _read(self, record: records.Read) -> Any:
        return self._log(record.by, "read", record.path, self.state.values.read(record.path), binding=False)

    def _wrote(self, record: records.Wrote) -> None:
        self.state.values.apply(record.changes)
        self._log(record.by, "write", record.path, None)

    def _edited(self, record: records.Edited) -> None:
        before = self.state.values.view(record.seen)
        self.state.values.apply(record.changes)
        self._log(record.by, "edit", None, (before, record.seen is None))

    def _sent(self, record: records.Sent) -> None:
        self._check_target(record.step)
        self._log(record.by, "send", type(record.event).__name__, None)
        sender = self.state.invocations.get(record.by.invocation)
        self.route(record.event, record.step, None, sender.recoveries if sender else NO_RECOVERIES)

    def _streamed(self, record: records.Streamed) -> None:
        self._log(record.by, "stream", record.digest, None, binding=False)

    def _collected(self, record: records.Collected) -> Any:
        events = self.state.joins.collect(record.by.step, record.buffer, record.event, record.need)
        return self._log(record.by, "collect", record.buffer, events, binding=False)

    def _kept(self, record: records.Kept) -> None:
        self._log(record.by, "once", record.key, (record.result, record.error))
        if invocation := self.state.invocations.get(record.by.invocation):
            invocation.log.pop(f"{record.by.scope}/{record.key}", None)  # The call will not run again.

    def _waited(self, record: records.Waited) -> str:
        by = record.by
        invocation = self._find(by.invocation, by.step)
        wait = Wait(self._wait_id(), by.invocation, by.step, record.kind, by.main, record.deadline, record.expects)
        wait.subclasses, wait.requirements = invocation.step.accepts_subclasses, record.requirements or {}
        wait.name = record.name
        if record.question is not None:
            wait.name = address_of(record.question) or wait.name
            wait.question = addressed(record.question, wait.id)
            self.signals.append(wait.question)
        invocation.waits[wait.id] = wait
        self.state.waits.add(wait)
        self.signals.append(wait)
        self._log(by, "wait", record.key, wait.id)
        return wait.id

    def _log(self, by: Origin, kind: Kind, key: object, result: Any, *, binding: bool = True) -> Any:
        if by.invocation:  # A task may outlive its step, and then has no invocation.
            entry = Entry(kind, key, result, binding and by.main and not by.scope)
            self._find(by.invocation, by.step).log.setdefault(by.scope, []).append(entry)
        return result

    def _find(self, number: int, step: str) -> Invocation:
        invocation = self.state.invocations.get(number)
        if invocation is None or invocation.step.name != step:
            self._check_target(step)
            raise JournalMismatchError(f"it has the step {step!r} run where this code would not run it")
        return invocation

    def _check_target(self, step: str | None) -> None:
        if step is not None and step not in self.graph.steps:
            raise JournalMismatchError(f"it names the step {step!r}, which is gone")

    def _wait_id(self) -> str:
        return f"{PREFIX}{self.state.salt}_{self.next_id()}"

    def _end(self, status: Status, ending: StopEvent, error: Exception | None) -> None:
        self.state.status, self.state.ending, self.state.error = status, ending, error


_HANDLERS: dict[type, Callable[[Reducer, Any], Any]] = {
    records.Started: Reducer._started,
    records.Resumed: Reducer._resumed,
    records.Clocked: Reducer._clocked,
    records.Received: Reducer._received,
    records.Returned: Reducer._returned,
    records.Raised: Reducer._raised,
    records.Settled: Reducer._settled,
    records.Cancelled: Reducer._cancelled,
    records.TimedOut: Reducer._timed_out,
    records.Broke: Reducer._broke,
    records.Read: Reducer._read,
    records.Wrote: Reducer._wrote,
    records.Edited: Reducer._edited,
    records.Sent: Reducer._sent,
    records.Streamed: Reducer._streamed,
    records.Collected: Reducer._collected,
    records.Kept: Reducer._kept,
    records.Waited: Reducer._waited,
}
