"""What a caller can ask of a run, and how a family in memory carries it out."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from kancha.core.errors import ConflictError, RequestError, UnavailableError
from kancha.core.items import Json
from kancha.runs.envelopes import Envelope, envelope_of
from kancha.runs.family import Family
from kancha.runs.journal import Head
from kancha.runs.member import Member
from kancha.runs.records import UNFINISHED
from kancha.runs.served import Served
from kancha.workflows.engine import delivery, records
from kancha.workflows.engine.copying import isolated
from kancha.workflows.engine.runner import Runner
from kancha.workflows.engine.waits import PREFIX, address_of
from kancha.workflows.errors import ContextSerdeError, WorkflowRuntimeError
from kancha.workflows.events import Event

SECONDS_TO_GATHER = 30


@dataclass(frozen=True, slots=True)
class Order:
    """`run_id` is the root of a family or one of its descendants. Only a root can be retried or rewound."""

    action: Literal["send", "cancel", "retry", "rewind"]
    run_id: str
    event: Event | Envelope | None = None
    step: str | None = None
    position: int = 0

    def to_json(self, served: Served | None) -> Json:
        """`served` is the root's workflow, if this process has it."""
        event = self.event
        if isinstance(event, Event):
            event = Envelope(type(event).__name__, envelope_of(event)["value"], served and served.stored(event))
        parts = event and [event.type, event.value, event.stored]
        return {
            "action": self.action,
            "run_id": self.run_id,
            "event": parts,
            "step": self.step,
            "position": self.position,
        }

    @classmethod
    def from_json(cls, data: Json) -> "Order":
        event = Envelope(*data["event"]) if data["event"] else None
        return cls(data["action"], data["run_id"], event, data["step"], data["position"])


def has_ended(run_id: str, status: str) -> ConflictError:
    advice = "Start a new one" if status == "completed" else "Retry it first"
    how = {"completed": "has completed", "failed": "has failed", "cancelled": "was cancelled"}.get(
        status, "was set aside"
    )
    return ConflictError(f"The run {run_id!r} {how}, so that cannot be done. {advice}.", code="run_ended")


def is_going_on(run_id: str) -> ConflictError:
    return ConflictError(
        f"The run {run_id!r} has not ended, so it cannot be retried. Cancel it first.", code="run_active"
    )


def check(root: Head, order: Order) -> None:
    """Raise if the order is not for a run that stands as this one does."""
    if order.action == "retry" and root.status in UNFINISHED:
        raise is_going_on(root.id)
    allowed = {
        "send": UNFINISHED,
        "cancel": (*UNFINISHED, "set_aside") if order.run_id == root.id else UNFINISHED,
        "retry": ("failed", "cancelled", "set_aside"),
        "rewind": (root.status,),
    }
    if root.status not in allowed[order.action]:
        raise has_ended(root.id, root.status)


async def gather(family: Family, order: Order) -> None:
    """Wait for the family's children to be back in memory, unless the order has no need of them."""
    root = family.root.runner
    if order.run_id == family.id:
        event = family.root.served.event(order.event) if isinstance(order.event, Envelope) else order.event
        if event is not None and (address_of(event) in root.waiting or delivery.claims(root, event)):
            return
        if order.action == "cancel":
            return
    try:
        async with asyncio.timeout(SECONDS_TO_GATHER):
            await root.children.present()
    except TimeoutError:
        raise UnavailableError(f"The run {family.id!r} is still finding its children again. Try again soon.") from None


def carry_out(family: Family, order: Order) -> None:
    """Send or cancel. An order that is refused leaves the run as it was."""
    runners = delivery.family(family.root.runner)
    if not (runner := next((runner for runner in runners if runner.host.run_id == order.run_id), None)):
        raise ConflictError(f"The run {order.run_id!r} has just ended, so that cannot be done.", code="run_ended")
    if order.event is None:
        return runner.cancel()
    try:
        taker, event = _address(runner, order.event, order.step)
        taker.commit(records.Received(event, order.step))
    except (ContextSerdeError, WorkflowRuntimeError) as error:
        raise RequestError(error.message, param="event", code="invalid_event") from None
    return None


def _address(runner: Runner, given: Event | Envelope, step: str | None) -> tuple[Runner, Event]:
    assert isinstance(runner.host, Member)
    event = isolated(runner.host.served.own(given) if isinstance(given, Event) else _open(runner, given))
    delivery.check_target(runner.program.graph, event, step)
    name, address = type(event).__name__, address_of(event)
    if step:
        return runner, event
    if sum(delivery.claims(member, event) for member in delivery.candidates(runner, event)) > 1:
        raise ConflictError(
            f"The run has several open questions that this {name} could answer. Give it the `wait_id` of one.",
            code="ambiguous_event",
        )
    if taker := delivery.recipient(runner, event):
        return taker, event
    what = (
        f"wait {address[:100]!r} that takes this {name}"
        if address.startswith(PREFIX)
        else f"step or wait for this {name}"
    )
    raise ConflictError(f"The run has no open {what}. Its record lists what it waits for.", code="unexpected_event")


def _open(runner: Runner, given: Envelope) -> Event:
    for member in delivery.family(runner):
        if isinstance(member.host, Member) and (event := member.host.served.event(given)) is not None:
            return event
    assert isinstance(runner.host, Member)
    raise runner.host.served.unknown_event(given)
