"""What narrows a search: OpenAI's filters on the attributes of files, and its ranking options."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr, field_validator, model_validator

from kancha.core.errors import RequestError
from kancha.core.params import Params

MAX_DEPTH = 10
MAX_FILTERS = 200
MAX_VALUES = 1000
RANKERS = ("auto", "none", "default-2024-11-15")  # The last is what OpenAI calls its default.

Value = StrictStr | StrictBool | StrictInt | StrictFloat


class Comparison(Params):
    type: Literal["eq", "ne", "gt", "gte", "lt", "lte", "in", "nin"]
    key: str
    value: Value | list[Value]

    @model_validator(mode="after")
    def _value_fits_type(self) -> Self:
        wants_list = self.type in ("in", "nin")
        if isinstance(self.value, list) != wants_list:
            raise ValueError(f"{self.type!r} takes {'a list of values' if wants_list else 'one value, not a list'}")
        if isinstance(self.value, bool) and self.type not in ("eq", "ne"):
            raise ValueError(f"{self.type!r} takes a number or a text, not a boolean")
        return self


class Compound(Params):
    type: Literal["and", "or"]
    filters: list["Filter"]


Filter = Annotated[Comparison | Compound, Field(discriminator="type")]


class HybridSearch(Params):
    embedding_weight: float = Field(ge=0)
    text_weight: float = Field(ge=0)

    @model_validator(mode="after")
    def _weighs_something(self) -> Self:
        if not (self.embedding_weight or self.text_weight):
            raise ValueError("at least one of the weights must be above 0")
        return self

    @property
    def share_of_meaning(self) -> float:
        return self.embedding_weight / (self.embedding_weight + self.text_weight)


class RankingOptions(Params):
    ranker: str | None = None
    """`auto` or `none`. Both rank by score alone."""
    score_threshold: float | None = Field(default=None, ge=0, le=1)
    hybrid_search: HybridSearch | None = None

    @field_validator("ranker")
    @classmethod
    def _is_ours(cls, ranker: str | None) -> str | None:
        if ranker is not None and ranker not in RANKERS:
            raise RequestError(
                f"Kancha does not have the ranker {ranker[:100]!r}. Use 'auto', or leave it out.",
                param="ranking_options.ranker",
                code="unsupported_parameter",
            )
        return ranker


class Narrowing(Params):
    filters: Filter | None = None
    ranking_options: RankingOptions | None = None

    @field_validator("filters", mode="before")
    @classmethod
    def _is_within_limits(cls, given: object) -> object:
        level, count = [given], 0
        for _ in range(MAX_DEPTH):
            if (count := count + len(level)) > MAX_FILTERS:
                raise ValueError(f"it holds more than {MAX_FILTERS} filters; use 'in' for many values of one key")
            if any(len(_list_at(node, "value")) > MAX_VALUES for node in level):
                raise ValueError(f"a comparison lists more than {MAX_VALUES} values")
            if not (level := [inner for node in level for inner in _list_at(node, "filters")]):
                return given
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")


def _list_at(node: object, key: str) -> list[object]:
    found = node.get(key) if isinstance(node, dict) else None
    return found if isinstance(found, list) else []
