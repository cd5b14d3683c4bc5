"""What narrows a search: OpenAI's filters on the attributes of files, and its ranking options.

A value is compared only with values of its own kind: text, number or boolean. A file that lacks the key passes no
comparison on it, not even `ne` or `nin`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import reduce
from operator import itemgetter
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr, field_validator, model_validator

from kancha.core.errors import RequestError
from kancha.core.items import Json
from kancha.core.params import Params

MAX_DEPTH = 10
MAX_FILTERS = 200
MAX_VALUES = 1000
RANKERS = ("auto", "none", "default-2024-11-15")  # The last is what OpenAI calls its default.

Mask = NDArray[np.bool_]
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


class AttributeTable:
    """The attributes of many files. Each key is sorted when first asked about, so a comparison is a binary search."""

    def __init__(self, attributes: Sequence[Json]) -> None:
        self._attributes = attributes
        self._columns: dict[str, dict[type, tuple[list[Any], NDArray[np.intp]]]] = {}

    def passing(self, wanted: Filter | None) -> Mask:
        """For each file, whether it passes."""
        if isinstance(wanted, Comparison):
            return self._compare(wanted)
        needs_all = wanted is None or wanted.type == "and"
        masks = map(self.passing, wanted.filters if wanted else ())
        return reduce(np.logical_and if needs_all else np.logical_or, masks, np.full(len(self._attributes), needs_all))

    def _compare(self, wanted: Comparison) -> Mask:
        column, mask = self._column(wanted.key), np.zeros(len(self._attributes), np.bool_)
        negated = wanted.type in ("ne", "nin")
        for _, files in column.values() if negated else ():
            mask[files] = True
        for value in wanted.value if isinstance(wanted.value, list) else [wanted.value]:
            if _kind(value) in column:
                values, files = column[_kind(value)]
                first, past = bisect_left(values, value), bisect_right(values, value)
                spans = {"gt": (past, None), "gte": (first, None), "lt": (0, first), "lte": (0, past)}
                mask[files[slice(*spans.get(wanted.type, (first, past)))]] = not negated
        return mask

    def _column(self, key: str) -> dict[type, tuple[list[Any], NDArray[np.intp]]]:
        """For each kind of value: the values in order, and the file that has each."""
        if key not in self._columns:
            kinds: dict[type, list[tuple[Any, int]]] = {}
            for file, attributes in enumerate(self._attributes):
                if key in attributes:
                    kinds.setdefault(_kind(attributes[key]), []).append((attributes[key], file))
            for kind in kinds.keys() & {str, bool, float}:
                pairs = sorted(kinds[kind], key=itemgetter(0))
                sorted_column = [value for value, _ in pairs], np.array([file for _, file in pairs])
                self._columns.setdefault(key, {})[kind] = sorted_column
        return self._columns.get(key, {})


def _kind(value: object) -> type:
    return float if type(value) is int else type(value)
