"""The parts of a message, or of a tool's output."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from kancha.agents.params.unions import by_type
from kancha.core.items import Part, Role, text_part
from kancha.core.params import Shape


class TextParam(Shape):
    type: Literal["input_text", "output_text", "text"]
    text: str

    def part(self, role: Role) -> Part:
        return text_part(role, self.text)


class RefusalParam(Shape):
    type: Literal["refusal"]
    refusal: str

    def part(self, role: Role) -> Part:
        return {"type": "refusal", "refusal": self.refusal} if role == "assistant" else text_part(role, self.refusal)


class ImageParam(Shape):
    type: Literal["input_image"]
    image_url: str | None = None
    file_id: str | None = None
    detail: Literal["auto", "low", "high", "original"] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.image_url) == bool(self.file_id):
            raise ValueError("an image needs either image_url or file_id")
        return self

    def part(self, role: Role) -> Part:
        return {
            "type": "input_image",
            "image_url": self.image_url or self.file_id or "",
            "detail": self.detail or "auto",
        }


class FileParam(Shape):
    type: Literal["input_file"]
    file_id: str | None = None
    file_url: str | None = None
    file_data: str | None = None
    filename: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = sum(map(bool, (self.file_id, self.file_url, self.file_data)))
        if sources != 1 and not (sources == 0 and self.file_data == ""):  # An empty file is a file.
            raise ValueError("a file needs exactly one of file_id, file_url and file_data")
        return self

    def part(self, role: Role) -> Part:
        data = self.file_data
        source = (
            self.file_id or self.file_url or (data if data and data.startswith("data:") else f"data:;base64,{data}")
        )
        return {"type": "input_file", "filename": self.filename, "source": source}


if TYPE_CHECKING:
    PartParam = TextParam | RefusalParam | ImageParam | FileParam
else:
    PartParam = by_type(TextParam, RefusalParam, ImageParam, FileParam)


def parts_of(content: str | Sequence[PartParam], role: Role) -> list[Part]:
    return [text_part(role, content)] if isinstance(content, str) else [part.part(role) for part in content]


def joined(content: str | list[TextParam]) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content)
