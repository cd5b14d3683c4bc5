"""What the `runs` routes answer with. The OpenAPI document describes them from these."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

UNFINISHED = ("queued", "in_progress", "waiting")


class EventData(TypedDict):
    """`types` are its base classes. `value` has its fields, and under `_data` those that its class does not declare."""

    type: str
    types: list[str]
    qualified_name: str
    value: dict[str, Any]


class RunEvent(EventData):
    """An event of a run's stream. `sequence` counts from 1, and `at` is in seconds since 1970."""

    sequence: int
    at: float


class RunWait(TypedDict):
    """An open wait for an event of one of the types in `expects`, or for the time `until`. `id` is its `wait_id`.

    The event's fields must have the values in `requirements`.
    """

    id: str
    run_id: str
    step: str
    expects: list[str]
    question: EventData | None
    until: float | None
    requirements: NotRequired[dict[str, Any]]


class RunProgress(TypedDict):
    """`steps` are those at work."""

    done: int
    total: int | None
    unit: str
    steps: list[str]


class RunRecord(TypedDict):
    """How a run stands. Lists leave out `input` and `output`, which for a workflow are its start and stop events."""

    id: str
    object: str
    namespace: str
    project: str
    owner: str
    parent_id: str | None
    kind: str
    name: str
    model: str | None
    status: str
    error: str | None
    started_at: float
    ended_at: float | None
    input_tokens: int
    output_tokens: int
    progress: RunProgress | None
    waits: list[RunWait]
    input: NotRequired[Any]
    output: NotRequired[Any]


class JournalEntry(TypedDict):
    """What happened at a `position`, where a run can be forked or rewound."""

    position: int
    at: float
    type: str
    step: str | None
    about: str | None


def fields_of(event: EventData) -> dict[str, Any]:
    declared = {name: value for name, value in event["value"].items() if name != "_data"}
    return declared | dict(event["value"].get("_data") or {})


def result_of(ending: EventData) -> Any:
    """A result that JSON cannot hold is `{"unreadable": why}`, and must not pass for None."""
    is_plain = ending["type"] == "StopEvent" and "unreadable" not in ending["value"]
    return ending["value"].get("result") if is_plain else fields_of(ending)
