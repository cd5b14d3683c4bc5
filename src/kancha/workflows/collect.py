"""When a step with a list parameter runs: `results: Annotated[list[Result], Collect(Take(2))]`.

The list is filled from one fan-out, that is, from one list that a step returned. An empty list counts as a fan-out;
`None` and `ctx.send_event` do not.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cardinality:
    """Base of `All`, `Take` and `Race`."""


@dataclass(frozen=True)
class All(Cardinality):
    """Run once every branch has ended, with all that they gave. A plain `list[E]` means this."""


@dataclass(frozen=True)
class Take(Cardinality):
    """Run with the first `n` events, or with fewer if no more can come. The other branches carry on."""

    n: int

    def __post_init__(self) -> None:
        if not (isinstance(self.n, int) and self.n > 0):
            raise ValueError(f"{type(self).__name__} needs a whole number from 1 up, not {self.n!r}.")


@dataclass(frozen=True)
class Race(Take):
    """Like `Take`, but the branches that lose are cancelled."""

    n: int = 1


@dataclass(frozen=True)
class Collect:
    """Goes in `Annotated`, beside a `list[E]` parameter."""

    cardinality: Cardinality = All()
