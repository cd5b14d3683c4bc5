import copy
import pickle
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError, model_validator

from kancha.workflows import errors
from kancha.workflows.context.serializers import JsonPickleSerializer, JsonSerializer, PickleSerializer
from kancha.workflows.events import (
    Event,
    SerializableEventType,
    SerializableOptionalEvent,
    SerializableOptionalException,
    StartEvent,
    StepFailedEvent,
    StopEvent,
    UnreconstructedException,
)


class Parcel(Event):
    grams: int
    _note: str = PrivateAttr("none")


class Receipt(StopEvent):
    total: int

    def _get_result(self):
        return self.total * 100


class Envelope(Event):
    inner: SerializableOptionalEvent = None
    error: SerializableOptionalException = None
    kind: SerializableEventType = Parcel


class FussyError(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code} {reason}")


class Component:
    def __init__(self, size):
        self.size = size

    @classmethod
    def class_name(cls):
        return "Component"

    def to_dict(self):
        return {"size": self.size}

    @classmethod
    def from_dict(cls, data):
        return cls(**data)


def through(serializer, value):
    return serializer.deserialize(serializer.serialize(value))


def test_declared_fields_are_validated_and_others_kept():
    parcel = Parcel(grams="12", to="Cusco", _note="fragile")
    assert (parcel.grams, parcel.to, parcel["to"], parcel._note) == (12, "Cusco", "Cusco", "fragile")
    with pytest.raises(ValidationError):
        Parcel(grams="heavy")


def test_the_mapping_holds_only_dynamic_fields():
    parcel = Parcel(grams=1, to="Cusco")
    parcel.via = "Puno"
    parcel["by"] = "train"
    parcel.grams = 2
    assert dict(parcel) == dict(parcel.items()) == parcel.to_dict() == {"to": "Cusco", "via": "Puno", "by": "train"}
    assert (len(parcel), list(parcel), list(parcel.values())) == (3, ["to", "via", "by"], ["Cusco", "Puno", "train"])
    assert ("to" in parcel, "grams" in parcel, parcel.get("grams", 0), parcel.grams) == (True, False, 0, 2)


def test_an_empty_event_is_true_and_has_no_fields():
    assert Event()
    assert not hasattr(Event(), "to")
    with pytest.raises(KeyError):
        Event()["to"]


def test_events_are_equal_by_class_and_every_field():
    assert Parcel(grams=1, to="a") == Parcel(grams=1, to="a")
    assert Parcel(grams=1, to="a") != Parcel(grams=1, to="b")
    assert Parcel(grams=1) != Parcel(grams=1, _note="x")
    assert StopEvent(1) != StopEvent(2)
    assert Event() != StartEvent()
    assert Event() != {}


@pytest.mark.parametrize("event", [Parcel(grams=1, tags=["a"], _note="x"), StopEvent(["r"], tags=["a"])], ids=repr)
@pytest.mark.parametrize(
    ("duplicate", "shares"),
    [
        (copy.copy, True),
        (lambda event: event.model_copy(), True),
        (copy.deepcopy, False),
        (lambda event: event.model_copy(deep=True), False),
        (lambda event: pickle.loads(pickle.dumps(event)), False),
    ],
)
def test_copies_carry_everything(event, duplicate, shares):
    twin = duplicate(event)
    assert twin == event
    assert (twin.tags is event.tags) == shares


def test_dynamic_fields_survive_json():
    parcel = Parcel(grams=1, to="Cusco")
    assert parcel.model_dump() == {"grams": 1, "_data": {"to": "Cusco"}}
    assert Parcel.model_validate_json(parcel.model_dump_json()) == parcel
    assert Parcel(grams=1).model_dump() == {"grams": 1}


def test_an_event_made_without_validation_works():
    parcel = Parcel.model_construct(grams=1)
    parcel.to = "Cusco"
    assert parcel == Parcel(grams=1, to="Cusco")
    assert StopEvent.model_construct().result is None


def test_a_validator_can_add_a_dynamic_field():
    class Stamped(Event):
        @model_validator(mode="after")
        def stamp(self):
            self.stamp_id = 7
            return self

    assert dict(Stamped(to="Cusco")) == {"stamp_id": 7, "to": "Cusco"}


def test_a_frozen_event_is_hashable():
    class Fixed(Event):
        model_config = ConfigDict(frozen=True)
        n: int

    assert len({Fixed(n=1), Fixed(n=1)}) == 1
    with pytest.raises(ValidationError):
        Fixed(n=1).n = 2


def test_a_stop_event_holds_a_result():
    stop = StopEvent(result={"a": 1})
    assert (stop.result, str(stop), repr(stop)) == ({"a": 1}, "{'a': 1}", "StopEvent(result={'a': 1})")
    assert StopEvent.model_validate_json(stop.model_dump_json()) == stop
    assert StopEvent().model_dump() == {}
    assert Receipt(total=2).result == 200


@pytest.mark.parametrize("envelope", [Envelope(), Envelope(inner=Parcel(grams=1, to="a"), kind=Receipt)])
def test_events_and_classes_inside_an_event_keep_their_type(envelope):
    assert Envelope.model_validate_json(envelope.model_dump_json()) == envelope


def test_a_failure_survives_json():
    failure = StepFailedEvent(
        step_name="weigh",
        input_event=Parcel(grams=1),
        exception=OSError("no scale"),
        attempts=2,
        elapsed_seconds=1,
        failed_at=datetime.now(UTC),
    )
    again = through(JsonSerializer(), failure)
    assert (again.input_event, type(again.exception), str(again.exception)) == (Parcel(grams=1), OSError, "no scale")


def test_an_exception_that_cannot_be_rebuilt_keeps_its_name_and_text():
    error = through(JsonSerializer(), Envelope(error=FussyError(4, "late"))).error
    assert isinstance(error, UnreconstructedException)
    assert (str(error), error.original_type) == ("4 late", f"{__name__}.FussyError")


def test_only_exceptions_are_rebuilt_as_exceptions():
    envelope = Envelope(error={"exception_type": "builtins.str", "exception_message": "text"})
    assert isinstance(envelope.error, UnreconstructedException)


@pytest.mark.parametrize(
    "kind", [errors.WorkflowCancelledByUser, errors.WorkflowRuntimeError, errors.ContextSerdeError]
)
def test_errors_take_any_arguments(kind):
    assert str(kind()) == ""
    assert pickle.loads(pickle.dumps(kind("a", 2))).args == ("a", 2)


def test_json_keeps_models_and_components_at_any_depth():
    value = through(JsonSerializer(), {"a": [1, Parcel(grams=1), {"b": Component(3)}]})
    assert value["a"][:2] == [1, Parcel(grams=1)]
    assert value["a"][2]["b"].size == 3


def test_what_json_refuses_is_pickled():
    with pytest.raises(ValueError, match="set"):
        JsonSerializer().serialize({1, 2})
    assert through(PickleSerializer(), {1, 2}) == {1, 2}
    assert PickleSerializer().serialize([1]) == "[1]"
    assert through(JsonPickleSerializer(), Parcel(grams=1)) == Parcel(grams=1)


def test_an_allow_list_limits_what_is_read():
    strict = JsonSerializer(allowed_types=[])
    assert through(strict, StartEvent(a=1)) == StartEvent(a=1)
    for wider in (strict.with_types(Parcel), JsonSerializer(allowed_types=[f"{__name__}.Parcel"])):
        assert through(wider, Parcel(grams=1)) == Parcel(grams=1)
    with pytest.raises(ValueError, match="Parcel"):
        through(strict, Parcel(grams=1))


def test_an_allow_list_reaches_inside_events():
    with pytest.raises(ValueError, match="Parcel"):
        through(JsonSerializer(allowed_types=[Envelope]), Envelope(inner=Parcel(grams=1), kind=Envelope))


def test_a_listed_class_may_be_local_but_not_ambiguous():
    def make():
        class Local(Event):
            pass

        return Local

    local = make()
    assert type(through(JsonSerializer(allowed_types=[local]), local())) is local
    with pytest.raises(ValueError, match="Local"):
        JsonSerializer(allowed_types=[local, make()])
    with pytest.raises(TypeError):
        JsonSerializer(allowed_types=[list[int]])


def test_another_bases_init_is_called():
    class Rounding(BaseModel):
        def __init__(self, **fields):
            super().__init__(**{name: round(value) for name, value in fields.items()})

    class Weight(Event, Rounding):
        grams: int

    assert Weight(grams=1.6, to="Cusco").model_dump() == {"grams": 2, "_data": {"to": "Cusco"}}
