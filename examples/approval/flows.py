from pathlib import Path

from pydantic import Field

from kancha.workflows import Context, Workflow, step
from kancha.workflows.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent

LIMIT = 50
LEDGER = Path(__file__).with_name("ledger.txt")


class Claim(StartEvent):
    order: str
    amount: float = Field(gt=0)


class Decision(HumanResponseEvent):
    approved: bool
    note: str = ""


class Approved(Event):
    order: str
    amount: float


def book(entry: str) -> None:
    """Stands in for a payment provider, whose calls must not be repeated."""
    with LEDGER.open("a") as ledger:
        print(entry, file=ledger)


class Refund(Workflow):
    """Pays a refund. A large one needs a person's approval."""

    @step
    async def review(self, ctx: Context, claim: Claim) -> Approved | StopEvent:
        # After a restart this step runs again from its top, and `once` keeps it from holding the money twice.
        await ctx.once("hold", book, f"held {claim.amount:.2f} for {claim.order}")
        if claim.amount > LIMIT:
            question = InputRequiredEvent(prefix=f"Refund {claim.amount:.2f} for order {claim.order}?")
            decision = await ctx.wait_for_event(Decision, waiter_event=question)
            if not decision.approved:
                await ctx.once("release", book, f"released {claim.amount:.2f} for {claim.order}")
                return StopEvent(result=f"Refused. {decision.note}".strip())
        return Approved(order=claim.order, amount=claim.amount)

    @step
    async def pay(self, ctx: Context, refund: Approved) -> StopEvent:
        await ctx.once("pay", book, f"paid {refund.amount:.2f} for {refund.order}")
        return StopEvent(result=f"Refunded {refund.amount:.2f} for order {refund.order}.")
