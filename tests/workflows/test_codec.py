import json
import pickle
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, HttpUrl, PrivateAttr, SecretStr, create_model, field_validator

from kancha.runs import entries
from kancha.workflows import Workflow, step
from kancha.workflows.codec import Codec
from kancha.workflows.context.state_store import DictState
from kancha.workflows.declared import Declared
from kancha.workflows.engine import records
from kancha.workflows.errors import ContextSerdeError, JournalMismatchError
from kancha.workflows.events import Event, StartEvent, StopEvent


class Colour(Enum):
    RED = "red"


class Point(NamedTuple):
    x: int
    y: Any


@dataclass(frozen=True)
class Box:
    size: int
    parts: list = field(default_factory=list)


class Page(Event):
    url: HttpUrl | None = None
    views: int = 0

    @field_validator("views")
    @classmethod
    def _count(cls, views):
        return views + 1


class Login(BaseModel):
    password: SecretStr


class Node(BaseModel):
    children: list[Any] = []
    _parent: Any = PrivateAttr(None)


class RefusalError(Exception):
    def __init__(self, *, reason):
        super().__init__(f"Refused: {reason}")
        self.reason = reason


class Flow(Workflow):
    @step
    async def only(self, ev: StartEvent) -> StopEvent:
        return StopEvent()


CODEC = Codec(Declared(Flow()))


def stored(value):
    text, large = entries.encode(records.Kept(records.Origin(1, "only", "", True), "key", value, None), 0, CODEC)
    entry = entries.parse(text.decode(), {sha: data.decode() for sha, data in large.items()})
    return entries.decode(entry, CODEC).result


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 1, 1.0, -0.0, 2**64, -(2**63), float("inf"), "ñ\0", "\ud800", b"\xff"],
        [(1, [2]), {3}, frozenset({(4,)}), deque([5], 2), Counter("aab"), OrderedDict(b=1, a=2)],
        [{1: "int", (2, 3): "tuple", "\ud800": "odd"}, {"$": "model", "t": "Page"}],
        [{"$": "ref", "v": "0" * 64}, '{"$":"ref","v":"%s"}' % ("0" * 64), "large" * 10_000],
        [datetime(2026, 1, 2), datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Madrid"))],
        [datetime(2026, 1, 2, tzinfo=UTC), date(2026, 1, 2), time(3, 4), timedelta(-1, 2, 3)],
        [Decimal("1.10"), UUID(int=7), Path("a b/\udcff"), Colour.RED, Point(1, Box(2, [Colour.RED])), Page],
        [Page(url="https://example.com/a", views=1, extra=(1, 2)), StopEvent(result={1}), DictState(a=Page())],
    ],
    ids=range(8),
)
def test_values_come_back_exactly(value):
    assert repr(stored(value)) == repr(value)
    assert stored(value) == value


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.just("$")


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.recursive(
        LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(LEAVES, inner), max_leaves=8
    )
)
def test_any_plain_data_comes_back_exactly(value):
    assert repr(stored(value)) == repr(value)


@pytest.mark.parametrize(
    "error",
    [
        KeyError("k"),
        RefusalError(reason="no"),
        FileNotFoundError(2, "Gone", "a.txt"),
        UnicodeDecodeError("u", b"a", 0, 1, "x"),
    ],
)
def test_an_exception_keeps_its_class_message_and_fields(error):
    again = stored(error)
    assert (type(again), str(again), vars(again)) == (type(error), str(error), vars(error))
    assert getattr(again, "errno", None) == getattr(error, "errno", None)


def test_an_undeclared_exception_becomes_its_nearest_declared_base():
    again = stored(json.JSONDecodeError("Bad", "", 0))
    assert (type(again), str(again)) == (ValueError, "JSONDecodeError: Bad: line 1 column 1 (char 0)")


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def looped(value, put):
    put(value).extend([value] * 10)
    return value


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (object, "object cannot be stored"),
        (lambda: print, "cannot be stored"),
        (lambda: defaultdict(list), "defaultdict cannot be stored"),
        (lambda: create_model("Stranger")(), "Stranger cannot be stored.*imported in the workflow's module"),
        (lambda: Login(password="hunter2"), "SecretStr cannot be stored"),
        (lambda: looped([], lambda items: items), "holds itself"),
        (lambda: looped(Node(), lambda node: node.children), "holds itself"),
        (lambda: nested(51), "more than 50 deep"),
        (lambda: "x" * 65 * 2**20, "65 MB cannot be stored.*limit is 64"),
    ],
)
def test_what_cannot_be_stored_is_refused(make, cause):
    with pytest.raises(ContextSerdeError, match=cause):
        stored(make())


def test_the_deepest_value_allowed_is_stored():
    value = None
    for _ in range(50):
        value = StopEvent(result=value)
    assert stored(value) == value
    assert stored(nested(50)) == nested(50)


def test_a_private_link_back_to_a_parent_is_left_out():
    root = Node(children=[Node() for _ in range(20)])
    for node in root.children:
        node._parent = root
    assert [node._parent for node in stored(root).children] == [None] * 20


@pytest.mark.parametrize("tag", ["model", "record", "enum", "type", "pickle"])
@pytest.mark.parametrize("name", ["this.s", "os.system", "eval", "BaseException"])
def test_nothing_is_imported_or_unpickled_by_name(tag, name, monkeypatch):
    monkeypatch.delattr(pickle, "loads")
    with pytest.raises(JournalMismatchError, match="no longer declares"):
        CODEC.load({"$": tag, "t": name, "v": {}})
    assert type(CODEC.load({"$": "error", "t": [name], "message": "m", "fields": {}})) is Exception
    assert "this" not in sys.modules


def test_a_type_may_gain_a_field_with_a_default_or_lose_one():
    for value, gone in [(Page(views=1), "url"), (Box(1), "parts")]:
        data = orjson.loads(orjson.dumps(CODEC.dump(value)))
        del data["v"][gone]
        data["v"]["former"] = 1
        assert CODEC.load(data) == value
    with pytest.raises(JournalMismatchError, match="has no 'size', and that field has no default"):
        CODEC.load({"$": "record", "t": "Box", "v": {}})
