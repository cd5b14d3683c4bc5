"""A request's reference to a stored prompt."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field, field_validator

from kancha.agents.params.content import FileParam, ImageParam, TextParam
from kancha.agents.params.unions import by_type
from kancha.agents.templates import MAX_VARIABLES, PromptUse
from kancha.core.items import Json, text_part
from kancha.core.params import Params, refuse_nul

Version = Annotated[int, Field(ge=1, lt=2**31 - 1)]

if TYPE_CHECKING:
    ValueParam = TextParam | ImageParam | FileParam
else:
    ValueParam = by_type(TextParam, ImageParam, FileParam)


class PromptParam(Params):
    id: str = Field(min_length=1, max_length=256)
    version: Version | None = None
    """A number, or a string that holds one. By default, the prompt's default version."""
    variables: dict[str, str | ValueParam] | None = Field(default=None, max_length=MAX_VARIABLES)

    @field_validator("id")
    @classmethod
    def _has_no_nul(cls, value: str) -> str:
        refuse_nul(value, "prompt.id")
        return value

    def use(self) -> PromptUse:
        values = {
            name: text_part("user", value) if isinstance(value, str) else value.part("user")
            for name, value in (self.variables or {}).items()
        }
        return PromptUse(self.id, self.version, values)

    def echo(self) -> Json:
        """Without the bytes of images and files, which every event that holds the response would repeat."""
        return {"id": self.id, "variables": self.variables and {n: _shown(v) for n, v in self.variables.items()}}


def _shown(value: "str | ValueParam") -> str | Json:
    if isinstance(value, str):
        return value
    if isinstance(value, TextParam):
        return {"type": "input_text", "text": value.text}
    given = value.model_dump(exclude={"file_data"}, exclude_none=True)
    shown = {key: text for key, text in given.items() if not (key.endswith("_url") and text.startswith("data:"))}
    return {"detail": "auto", **shown} if isinstance(value, ImageParam) else shown
