# ruff: noqa: N801
"""Which errors are worth another attempt."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

_Kinds = type[BaseException] | tuple[type[BaseException], ...]


class RetryCondition(Protocol):
    def __call__(self, error: BaseException) -> bool: ...


class _Condition(RetryCondition):
    def __or__(self, other: RetryCondition) -> "retry_any":
        return retry_any(self, other)

    def __and__(self, other: RetryCondition) -> "retry_all":
        return retry_all(self, other)

    def __ror__(self, other: RetryCondition) -> "retry_any":
        return retry_any(other, self)

    def __rand__(self, other: RetryCondition) -> "retry_all":
        return retry_all(other, self)


class _Group(_Condition):
    _verdict: Callable[..., bool]

    def __init__(self, *retries: RetryCondition) -> None:
        self.retries = retries

    def __call__(self, error: BaseException) -> bool:
        return self._verdict(condition(error) for condition in self.retries)


class retry_any(_Group):
    """At least one of the conditions holds."""

    _verdict = staticmethod(any)


class retry_all(_Group):
    """All of the conditions hold."""

    _verdict = staticmethod(all)


class retry_always(retry_all):
    """Every error."""

    def __init__(self) -> None:
        super().__init__()


class retry_never(retry_any):
    """No error."""

    def __init__(self) -> None:
        super().__init__()


@dataclass(eq=False)
class retry_if_exception(_Condition):
    """`predicate(error)` is true."""

    predicate: Callable[[BaseException], bool]

    def __call__(self, error: BaseException) -> bool:
        return self.predicate(error)


@dataclass(eq=False)
class retry_if_exception_type(_Condition):
    """The error is of one of these types."""

    exception_types: _Kinds = Exception

    def __call__(self, error: BaseException) -> bool:
        return isinstance(error, self.exception_types)


class retry_if_not_exception_type(retry_if_exception_type):
    """The error is of none of these types."""

    def __call__(self, error: BaseException) -> bool:
        return not super().__call__(error)


retry_unless_exception_type = retry_if_not_exception_type


class retry_if_exception_cause_type(retry_if_exception_type):
    """The error was raised `from` one of these types, at any remove. Its own type does not count."""

    def __call__(self, error: BaseException) -> bool:
        causes: dict[int, BaseException] = {}
        while error.__cause__ is not None and id(error.__cause__) not in causes:
            error = error.__cause__
            causes[id(error)] = error
        return any(map(super().__call__, causes.values()))


@dataclass(eq=False)
class retry_if_exception_message(_Condition):
    """The error's text is `message`, or the regular expression `match` is found in it."""

    message: str | None = None
    match: str | re.Pattern[str] | None = None

    def __post_init__(self) -> None:
        if (self.message is None) == (self.match is None):
            raise TypeError(f"Give {type(self).__name__} exactly one of message and match.")
        self._pattern = re.compile(rf"\A{re.escape(self.message or '')}\Z" if self.match is None else self.match)

    def __call__(self, error: BaseException) -> bool:
        return self._pattern.search(str(error)) is not None


class retry_if_not_exception_message(retry_if_exception_message):
    """The opposite of `retry_if_exception_message`."""

    def __call__(self, error: BaseException) -> bool:
        return not super().__call__(error)
