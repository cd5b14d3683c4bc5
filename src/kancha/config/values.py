"""Config values that depend on their surroundings: credentials and URLs, which may be references, and paths."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, PydanticKnownError, core_schema

from kancha.config.encoding import decode
from kancha.config.headers import header_flaw
from kancha.core.errors import ConfigError

MASK = "********"
MAX_SECRET_BYTES = 64 * 1024
NAMES = {
    "env": (r"[A-Za-z_][A-Za-z0-9_]*", "'env:' takes the name of a variable, as in env:OPENAI_API_KEY."),
    "secret": (r"\w[\w.-]*", "'secret:' takes the name of a file in the secrets folder, as in secret:openai."),
}


@dataclass(frozen=True, slots=True)
class References:
    """Where `env:NAME` and `secret:KEY` lead."""

    environ: Mapping[str, str] = field(repr=False)
    folder: Path

    def look_up(self, kind: str, name: str) -> str:
        return self._variable(name) if kind == "env" else self._file(self.folder / name)

    def _variable(self, name: str) -> str:
        if not self.environ.get(name, "").strip():
            state = "empty" if name in self.environ else "not set"
            raise ValueError(f"The variable {name} is {state}. Set it with `export {name}=...`.")
        return self.environ[name]

    def _file(self, file: Path) -> str:
        try:
            if not file.is_file():
                raise ValueError(f"There is no file {file}. Write the value into it.")
            if file.stat().st_size > MAX_SECRET_BYTES:
                raise ValueError(f"{file} is too large to be a secret. Keep only the value in it.")
            value = decode(file.read_bytes()).strip()
        except OSError as error:
            raise ValueError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from None
        except UnicodeDecodeError:
            raise ValueError(f"{file} is not text. Save it as UTF-8.") from None
        if not value:
            raise ValueError(f"{file} is empty. Write the value into it.")
        return value


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The context of a validation. Without `references`, a reference is checked for its form and left unresolved."""

    root: Path
    references: References | None = None


class Secret:
    """A credential. `str()` gives its reference, or a mask; only `reveal()` gives the value."""

    __slots__ = ("_value", "_written", "reference")

    def __init__(self, written: str, value: str | None = None) -> None:
        self._written = written
        self.reference = written if written.startswith(("env:", "secret:")) else None
        self._value = value if self.reference else written

    def reveal(self) -> str:
        if self._value is None:
            raise ConfigError(f"{self.reference} was never resolved. Read the config with load_config.")
        return self._value

    def __str__(self) -> str:
        return self.reference or self._masked()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and (self._written, self._value) == (other._written, other._value)

    def __hash__(self) -> int:
        return hash(self._written)

    def _masked(self) -> str:
        return MASK

    @classmethod
    def _flaw(cls, value: str) -> str | None:
        """What is wrong with `value`, in words that give none of it away."""
        if not value.strip():
            return "is empty. Fill it in."
        if not value.isprintable():
            return "holds a line break or an invisible character. Remove it."
        if re.fullmatch(r"\$\{.*\}|\$[A-Z_]+", value):
            return "looks like a shell variable, which is not expanded here. Write env:NAME."
        return None

    @classmethod
    def _validate(cls, given: object, info: core_schema.ValidationInfo) -> Self:
        if not isinstance(given, str | Secret):
            raise PydanticKnownError("string_type")
        parsed = cls(given) if isinstance(given, str) else cls(given._written, given._value)
        if parsed.reference:
            kind, _, name = parsed.reference.partition(":")
            pattern, rule = NAMES[kind]
            if not re.fullmatch(pattern, name):
                raise ValueError(rule)
            if isinstance(info.context, Surroundings) and info.context.references:
                parsed._value = info.context.references.look_up(kind, name)
        if parsed._value is not None and (flaw := cls._flaw(parsed._value)):
            raise ValueError(f"The value of {parsed.reference} {flaw}" if parsed.reference else f"The value {flaw}")
        return parsed

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        text = core_schema.str_schema()
        return core_schema.with_info_plain_validator_function(
            cls._validate,
            json_schema_input_schema=text,
            serialization=core_schema.plain_serializer_function_ser_schema(str, return_schema=text),
        )


class Url(Secret):
    """An http(s) URL. `str()` gives its reference, or the URL without any user, password or query."""

    __slots__ = ()

    def _masked(self) -> str:
        without_query = re.sub(r"([?#]).+", rf"\1{MASK}", self._written)
        return re.sub(r"^(\w+://)?.*@", rf"\1{MASK}@", without_query)

    @classmethod
    def _flaw(cls, value: str) -> str | None:
        wrong = "is not an http or https URL. Write one such as http://127.0.0.1:11434/v1."
        return super()._flaw(value) or (None if _is_http(value) else wrong)


class HeaderValue(Secret):
    """The value of an HTTP header."""

    __slots__ = ()

    @classmethod
    def _flaw(cls, value: str) -> str | None:
        if re.search(r"\s(env:|secret:|\$\{)", value):
            return "has a reference inside it. Put all of it, with any 'Bearer ', in the variable or the secret."
        return super()._flaw(value) or (None if value.isascii() else "holds a character outside ASCII. Remove it.")


def _header_names(headers: dict[str, HeaderValue]) -> dict[str, HeaderValue]:
    if flaw := next(filter(None, (header_flaw(name, "") for name in headers)), None):
        raise ValueError(flaw)
    return headers


def _variable_names(variables: dict[str, Secret]) -> dict[str, Secret]:
    if not all(re.fullmatch(NAMES["env"][0], name) for name in variables):
        raise ValueError("A variable's name is not valid. Use letters, digits and '_', as in {API_KEY: env:MY_KEY}.")
    return variables


Headers = Annotated[dict[str, HeaderValue], AfterValidator(_header_names)]
Environment = Annotated[dict[str, Secret], AfterValidator(_variable_names)]


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in url
    except ValueError:
        return False


def anchor(path: Path, root: Path) -> Path:
    """`path` made absolute. Links are kept, so that a file goes by the name that its owner gave it."""
    return Path(os.path.normpath(root / os.path.expanduser(path)))  # noqa: PTH111 - pathlib's raises on `~$draft.docx`.


def _usable(given: object) -> object:
    if isinstance(given, str) and (not given.strip() or "\0" in given):
        raise ValueError("This is not a path. Name a folder or a file.")
    return given


def _from_root(path: Path, info: ValidationInfo) -> Path:
    return anchor(path, info.context.root) if isinstance(info.context, Surroundings) else path


ProjectPath = Annotated[Path, BeforeValidator(_usable), AfterValidator(_from_root)]
"""A path that is written relative to kancha.yaml and is absolute once loaded."""
