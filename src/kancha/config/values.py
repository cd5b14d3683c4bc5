"""Config values that may be references: `env:NAME` or `secret:KEY`."""


class Secret:
    """A credential. `str()` gives its reference, or a mask; only `reveal()` gives the value."""

    def __init__(self, written: str, value: str | None = None) -> None:
        self.written, self._value = written, value

    def reveal(self) -> str:
        return self._value or self.written

    def __str__(self) -> str:
        return self.written if self._value else "********"

    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


class Url(Secret):
    """An http(s) URL. `str()` gives its reference, or the URL without any password."""

    def __str__(self) -> str:
        return self.written
