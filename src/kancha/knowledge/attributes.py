"""Applies filters to the attributes of files.

A value is compared only with values of its own kind: text, number or boolean. A file that lacks the key passes no
comparison on it, not even `ne` or `nin`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import reduce
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kancha.core.items import Json
from kancha.knowledge.filters import Comparison, Filter

Mask = NDArray[np.bool_]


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
