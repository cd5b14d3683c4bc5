"""A pydantic model that also holds fields which its class does not declare.

Every step makes an event, and pydantic's private attributes would cost more than the rest of the step. So `_data` and
`_result` are slots, which pydantic does not know of: copying, pickling and comparing carry them by hand.
"""

from collections.abc import ItemsView, KeysView, MutableMapping, ValuesView
from copy import deepcopy
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, PrivateAttr, model_serializer

_put = object.__setattr__


class DictLikeModel(BaseModel):
    """Declared fields are validated as usual. Any other keyword is kept as it is, and reads as `m.key` or `m["key"]`.

    The mapping methods see only those dynamic fields.
    """

    __slots__ = ("_data", "_result")
    model_config = ConfigDict(arbitrary_types_allowed=True)
    _is_plain: ClassVar[bool] = True  # It has no private attributes, and no other base with an `__init__` to call.

    if TYPE_CHECKING:
        _data: MutableMapping[str, Any] = PrivateAttr()
        _result: Any = PrivateAttr()

    def __init__(self, /, **params: Any) -> None:
        data: dict[str, Any] = {}
        _put(self, "_data", data)
        _put(self, "_result", None)
        declared, fields = self.__pydantic_fields__, params
        for name in params:
            if name not in declared:
                fields = {name: params.pop(name) for name in declared if name in params} if declared else {}
                break
        if self._is_plain:
            self.__pydantic_validator__.validate_python(fields, self_instance=self)
            if fields is not params and "_data" not in params:
                data.update(params)
                return
        else:
            super().__init__(**fields)
        if fields is not params:
            self._keep(params)

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        cls._is_plain = not cls.__private_attributes__ and super().__init__ is BaseModel.__init__

    def _keep(self, undeclared: dict[str, Any]) -> None:
        for name in ("_data", *self.__private_attributes__):
            if name in undeclared:
                setattr(self, name, undeclared.pop(name))
        self._data.update(undeclared)

    def __getattr__(self, name: str) -> Any:
        if name[:1] == "_":
            if name in DictLikeModel.__slots__:  # `model_construct` does not call `__init__`.
                _put(self, name, {} if name == "_data" else None)
                return getattr(self, name)
            if name in self.__private_attributes__:
                return super().__getattr__(name)  # type: ignore[misc]
        try:
            return self._data[name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}.", name=name, obj=self) from None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in DictLikeModel.__slots__:
            _put(self, name, value)
        elif name in self.__pydantic_fields__ or name in self.__private_attributes__:
            super().__setattr__(name, value)
        else:
            self._data[name] = value

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._data[key] = value

    def __contains__(self, key: str) -> bool:
        return key in self._data

    def __iter__(self) -> Any:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __bool__(self) -> bool:
        return True

    def get(self, key: str, default: Any = None) -> Any:
        return self._data.get(key, default)

    def keys(self) -> KeysView[str]:
        return self._data.keys()

    def values(self) -> ValuesView[Any]:
        return self._data.values()

    def items(self) -> ItemsView[str, Any]:
        return self._data.items()

    def to_dict(self, *args: Any, **kwargs: Any) -> MutableMapping[str, Any]:
        """The dynamic fields themselves, not a copy."""
        return self._data

    @model_serializer(mode="wrap")
    def custom_model_dump(self, handler: Any) -> dict[str, Any]:
        """Dynamic fields are dumped under `_data`, where validation finds them again."""
        dumped: dict[str, Any] = handler(self)
        return dumped | {"_data": dict(self._data)} if self._data else dumped

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DictLikeModel):
            return super().__eq__(other)
        return super().__eq__(other) and self._slots() == other._slots()

    def __copy__(self) -> Self:
        return super().__copy__()._with_slots(*self._slots())

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        memo = {} if memo is None else memo
        return super().__deepcopy__(memo)._with_slots(*deepcopy(self._slots(), memo))

    def __getstate__(self) -> dict[Any, Any]:
        return super().__getstate__() | {"slots": self._slots()}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        self._with_slots(*state["slots"])

    def _slots(self) -> tuple[MutableMapping[str, Any], Any]:
        return self._data, self._result

    def _with_slots(self, data: MutableMapping[str, Any], result: Any) -> Self:
        _put(self, "_data", data)
        _put(self, "_result", result)
        return self
