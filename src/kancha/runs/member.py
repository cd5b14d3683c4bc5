"""The host of one durable run: it turns what happens into rows, for its family to write."""

import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import orjson
import sqlalchemy as sa

from kancha.core.errors import KanchaError
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.core.usage import Usage
from kancha.runs import entries
from kancha.runs.envelopes import envelope_of, packed
from kancha.runs.journal import STEPS, Stored
from kancha.runs.records import MAX_NAME_LENGTH, MAX_WAITS_SHOWN, Status
from kancha.runs.served import Served
from kancha.runs.tables import events, heads, journal, key_of, runs, update_by_key, values
from kancha.storage.schema import scope_values
from kancha.storage.writer import Statement
from kancha.workflows.engine import records
from kancha.workflows.engine.execution import CURRENT
from kancha.workflows.engine.host import Gate, Host, Note, Program, ProgressReported
from kancha.workflows.engine.runner import Runner
from kancha.workflows.engine.state import State
from kancha.workflows.errors import ContextSerdeError, JournalMismatchError
from kancha.workflows.events import Event

if TYPE_CHECKING:
    from kancha.runs.family import Family

Row = tuple[Statement, Json]
INSERT = {table: sa.insert(table) for table in (runs, heads, journal, events, values)}
SET_STATUS, SET_SNAPSHOT, SET_OUTCOME = update_by_key(runs), update_by_key(heads), update_by_key(heads)
SECONDS_BETWEEN_PROGRESS = 0.1  # Progress, and notes on steps, are not worth a row at every step.
BYTES_BETWEEN_SNAPSHOTS = 256 * 2**10


def current_member() -> "Member | None":
    """The hosted run whose step is calling."""
    current = CURRENT.get(None)
    return host if current and isinstance(host := current[0].runner.host, Member) else None


class Member:
    durable = True
    runner: Runner

    def __init__(
        self, family: "Family", run_id: str, served: Served, stored: Stored | None, parent: "Member | str | None"
    ) -> None:
        self.family, self.run_id, self.served, self._parent = family, run_id, served, parent
        self.is_new, stored = stored is None, stored or Stored()
        self._position, self._sequence, self._usage = stored.position, stored.sequence, stored.usage
        self._known = stored.known
        self._snapshot_bytes = len(stored.snapshot or "") + sum(map(len, stored.large.values()))
        self._bytes_since_snapshot = sum(len(text) for _, text in stored.rows)
        self._key = {**scope_values(family.who), "run_id": run_id}
        self._entries: list[bytes] = []
        self._events: list[Any] = []
        self._has_news = False
        self._large: dict[str, bytes] = {}
        self._start: Json | None = None
        self._progress = stored.progress
        self._shown: object = None
        self._shown_at = 0.0

    @property
    def gates(self) -> Sequence[Gate]:
        return () if isinstance(self._parent, Member) else self.family.gates

    def commit(self, record: records.Record, apply: Callable[[records.Record], Any]) -> Any:
        entry, large = entries.encode(record, time.time(), self.served.codec)
        result = apply(record)
        self._entries.append(entry)
        self._bytes_since_snapshot += len(entry) + sum(map(len, large.values()))
        self._large |= large
        if isinstance(record, records.Started):
            self._start = envelope_of(record.event)
        self.family.touch(self, progress=isinstance(record, records.Returned | records.Kept))
        return result

    async def sync(self) -> None:
        await self.family.written()

    def publish(self, event: Event | Note) -> None:
        if isinstance(event, ProgressReported):
            self._progress = {"done": event.done, "total": event.total, "unit": event.unit}
        else:
            self._events.append((round(time.time(), 3), packed(event)))
            self._has_news |= type(event) is not tuple
        self.family.touch(self)

    def digest(self, event: Event) -> int:
        return zlib.crc32(orjson.dumps(envelope_of(event)["value"]))

    def provide(self, kind: type) -> object:
        return self.family.setting.provide(kind, self.family.who)

    async def child(self, wait_id: str, program: Program) -> tuple[State, Host]:
        return await self.family.open_child(self, wait_id, self.served.child(program))

    def forsake(self, wait_id: str) -> None:
        self.family.forsake(self, wait_id)

    def review(self) -> None:
        self.family.touch(self)
        if self is self.family.root:
            self.family.review()

    def attach(self, runner: Runner) -> None:
        self.runner = runner

    def set_aside(self, error: JournalMismatchError) -> None:
        self.family.set_aside(self.served.name, error)

    def add_usage(self, usage: Usage) -> None:
        self._usage += usage
        self.family.touch(self)
        if isinstance(self._parent, Member):
            self._parent.add_usage(usage)

    def rows(self, *, leaving: bool) -> Iterator[Row]:
        """What has happened since the last call."""
        if self.is_new and not self._entries:
            return
        if self._entries:
            text = (b"[%b]" % b",".join(self._entries)).decode()
            yield INSERT[journal], self._numbered(self._position, len(self._entries), text)
            self._position += len(self._entries)
            self._entries = []
        is_due = leaving or self._summary() != self._shown
        is_due = is_due or time.monotonic() - self._shown_at >= SECONDS_BETWEEN_PROGRESS
        if self._events and (is_due or self._has_news):
            yield INSERT[events], self._numbered(self._sequence, len(self._events), orjson.dumps(self._events).decode())
            self._sequence += len(self._events)
            self._events, self._has_news = [], False
        yield from self._creation() if self.is_new else self._changes(leaving, is_due)
        for sha in self._large.keys() - self._known:
            yield INSERT[values], {**self._key, "sha256": sha, "data": self._large[sha].decode()}
        self._known.update(self._large)
        self._large = {}

    def _numbered(self, length: int, count: int, text: str) -> Json:
        return {**self._key, "first": length + 1, "last": length + count, "entries": text}

    def _creation(self) -> Iterator[Row]:
        family, parent, self.is_new = self.family, self._parent, False
        record = {
            **scope_values(family.who),
            "id": self.run_id,
            "ordinal": new_id(""),
            "parent_id": parent.run_id if isinstance(parent, Member) else parent,
            "kind": self.served.kind,
            "name": self.served.name[:MAX_NAME_LENGTH],
            "started_at": time.time(),
            "input": self._start if family.setting.keep_content else None,
        }
        yield INSERT[runs], record | self._record()
        holder, wake_at = (family.holder, family.wake_at) if self is family.root else (None, None)
        head = {"root_id": family.id, "holder": holder, "wake_at": wake_at, "outcome": self._outcome()}
        yield INSERT[heads], self._key | head | {"recoveries": 0, "snapshot_at": 0}

    def _changes(self, leaving: bool, is_due: bool) -> Iterator[Row]:
        state, key = self.runner.state, key_of(self.family.who, self.run_id)
        if is_due:
            yield SET_STATUS, key | self._record()
        else:
            self.family.touch_later(self, SECONDS_BETWEEN_PROGRESS)
        if state.ending is not None:
            yield SET_OUTCOME, key | {"outcome": self._outcome()}
        elif self._is_snapshot_due(leaving):
            self._bytes_since_snapshot = 0
            with suppress(ContextSerdeError, TypeError):  # A snapshot only saves time: the journal has it all.
                text, large = entries.encode_state(state, self.served.codec)
                self._snapshot_bytes, self._large = len(text) + sum(map(len, large.values())), self._large | large
                yield SET_SNAPSHOT, key | {"snapshot_at": self._position, "snapshot": text.decode()}

    def _is_snapshot_due(self, leaving: bool) -> bool:
        """A large one must be paid for by as much new journal, so that a step's share of the cost stays the same."""
        if leaving and self._snapshot_bytes < BYTES_BETWEEN_SNAPSHOTS // 16:
            return self._bytes_since_snapshot > 0
        return self._bytes_since_snapshot > max(self._snapshot_bytes, 0 if leaving else BYTES_BETWEEN_SNAPSHOTS)

    def _status(self) -> Status:
        runner = self.runner
        if runner.state.status not in ("new", "running"):
            return runner.state.status
        return "waiting" if runner.resting else "in_progress" if runner.admitted else "queued"

    def _summary(self) -> object:
        state = self.runner.state
        return (
            self._status(),
            self._usage,
            [*islice(state.waits.open, MAX_WAITS_SHOWN), *islice(state.questions, MAX_WAITS_SHOWN)],
        )

    def _record(self) -> Json:
        state, ending = self.runner.state, self.runner.state.ending
        self._shown, self._shown_at = self._summary(), time.monotonic()
        pending = 0 if state.status == "completed" else len(state.invocations)
        progress = self._progress or {"done": state.finished, "total": state.finished + pending, "unit": STEPS}
        is_shown = state.status == "completed" and self.family.setting.keep_content
        return {
            "status": self._status(),
            "error": state.error and _describe(state.error, ending),
            "ended_at": None if ending is None else time.time(),
            "input_tokens": self._usage.input_tokens,
            "output_tokens": self._usage.output_tokens,
            "progress": progress | {"steps": self.runner.crew.active_steps()},
            "waits": list(islice(self._waits(), MAX_WAITS_SHOWN)) if ending is None else None,
            "output": envelope_of(ending) if is_shown and ending is not None else None,
        }

    def _waits(self) -> Iterator[Json]:
        state, graph = self.runner.state, self.served.program.graph

        def shown(key: str, step: str, expects: list[str], question: Event | None, until: float | None) -> Json:
            asked = envelope_of(question) if question is not None and self.family.setting.keep_content else None
            return {
                "id": key,
                "run_id": self.run_id,
                "step": step,
                "expects": expects,
                "question": asked,
                "until": until,
            }

        for key, (step, question) in state.questions.items():
            taken = (kind for name in sorted(graph.entrances) for kind in graph.steps[name].takes)
            yield shown(key, step, [kind.__name__ for kind in taken if kind in graph.from_outside], question, None)
        for wait in state.waits.open.values():
            if wait.kind != "child":
                expects = [wait.expects.__name__] if wait.expects else []
                needs = wait.requirements if self.family.setting.keep_content else None
                yield shown(wait.id, wait.step, expects, wait.question, wait.deadline) | (
                    {"requirements": envelope_of(Event(**needs))["value"].get("_data", {})} if needs else {}
                )

    def _outcome(self) -> str | None:
        state = self.runner.state
        return (
            None if state.ending is None else orjson.dumps(self.served.codec.dump(state.error or state.ending)).decode()
        )


def _describe(error: Exception, ending: Event | None) -> str:
    text = error.message if isinstance(error, KanchaError) else f"{type(error).__name__}: {error}"
    step = vars(ending).get("step_name") if ending is not None else None
    text = f"Step {step!r} failed: {text}" if step and repr(step) not in text else text
    return text.replace("\0", "").encode(errors="replace").decode()[:2000]
