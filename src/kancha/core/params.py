"""Parameters from a caller: lenient about nulls and hints, and plain about whatever cannot be honoured."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import pydantic
from pydantic_core import ErrorDetails

from kancha.core.errors import RequestError, suggest

Metadata = Annotated[
    dict[Annotated[str, pydantic.Field(max_length=64)], Annotated[str, pydantic.Field(max_length=512)]],
    pydantic.Field(max_length=16),
]
# The fields, of any shape, that go into a text column or are compared with one. Messages are stored as JSON.
STORED_AS_TEXT = (
    *("model", "name", "description", "session_id", "previous_response_id"),
    *("file_id", "file_ids", "vector_store_ids", "knowledge"),
)


class Shape(pydantic.BaseModel):
    """An object inside a request. Fields that it does not name, such as an item's `id`, ask for nothing."""

    model_config = pydantic.ConfigDict(defer_build=True, allow_inf_nan=False)

    @pydantic.field_validator(*STORED_AS_TEXT, check_fields=False)
    @classmethod
    def _refuse_nul(cls, value: object, field: pydantic.ValidationInfo) -> object:
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                refuse_nul(text, field.field_name)
        return value

    @classmethod
    def read(cls, body: object) -> Self:
        try:
            return cls.model_validate(body)
        except pydantic.ValidationError as error:
            raise invalid(error.errors(include_url=False), body) from None


class Params(Shape):
    """An object whose every field asks for something, so one that we do not know is refused, never dropped.

    Null counts as not given. `HINTS` may be ignored. `UNSUPPORTED` maps each field that we know but cannot honour
    to the value with which it asks for nothing.
    """

    model_config = pydantic.ConfigDict(extra="allow")
    HINTS: ClassVar[frozenset[str]] = frozenset()
    UNSUPPORTED: ClassVar[Mapping[str, object]] = {}

    def model_post_init(self, _context: Any) -> None:
        for name, value in (self.model_extra or {}).items():
            if value is None or name in self.HINTS or value == self.UNSUPPORTED.get(name):
                continue
            if name in self.UNSUPPORTED:
                raise unsupported(name)
            hint = suggest(name, type(self).model_fields)
            raise RequestError(f"Unknown parameter {name[:100]!r}.{hint}", param=name[:100], code="unknown_parameter")


def refuse_nul(text: str, param: str | None) -> None:
    """PostgreSQL's text cannot hold the character, so it is refused whatever the database."""
    if "\0" in text:
        raise RequestError(
            f"The parameter {param!r} holds a NUL character. Remove it.", param=param, code="invalid_value"
        )


def unsupported(param: str, what: str | None = None) -> RequestError:
    return RequestError(
        f"Kancha does not support {what or repr(param)} here. Leave it out.", param=param, code="unsupported_parameter"
    )


def invalid(problems: list[ErrorDetails], body: object) -> RequestError:
    """Name the deepest problem, which is the one in the branch of a union that the caller meant."""
    param, problem = max(((_path(problem, body), problem) for problem in problems), key=lambda pair: len(pair[0]))
    if problem["type"] == "missing":
        return RequestError(
            f"The parameter {param!r} is required. Add it.", param=param, code="missing_required_parameter"
        )
    if not param:
        return RequestError("The body must be a JSON object.", code="invalid_type")
    reason = problem["msg"].removeprefix("Value error, ")[:300]
    return RequestError(f"The parameter {param!r} is invalid: {reason}.", param=param, code="invalid_value")


def _path(problem: ErrorDetails, value: Any) -> str:
    """Such as `input[0].role`. Pydantic's location also names the branches of unions, which the body does not have."""
    path = ""
    for position, step in enumerate(problem["loc"], 1):
        if isinstance(value, list | tuple) and isinstance(step, int):
            path, value = f"{path}[{step}]", value[step]
        elif isinstance(value, dict) and step in value and value.get("type") != step:
            path, value = f"{path}.{step}", value[step]
        elif position == len(problem["loc"]) and problem["type"] == "missing":
            path = f"{path}.{step}"
    return path.lstrip(".")[:200]
