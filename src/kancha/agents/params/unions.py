from collections.abc import Callable
from typing import Annotated, Any, Union, get_args

from pydantic import BaseModel, Discriminator, Tag


def by_type(*shapes: type[BaseModel], untyped: Callable[[dict[str, Any]], str | None] = lambda _: None) -> Any:
    """A union whose members are told apart by `type`. Another type is refused with a list of the known ones."""
    names = {name: shape.__name__ for shape in shapes for name in _literals(shape.model_fields["type"].annotation)}

    def tag(given: Any) -> str | None:
        kind = given.get("type") or untyped(given) if isinstance(given, dict) else getattr(given, "type", None)
        return names.get(kind) if isinstance(kind, str) else None

    members = tuple(Annotated[shape, Tag(shape.__name__)] for shape in shapes)
    refusal = f"its type is not supported. Use one of {', '.join(names)}"
    return Annotated[Union[members], Discriminator(tag, custom_error_type="type", custom_error_message=refusal)]  # noqa: UP007


def _literals(annotation: Any) -> list[str]:
    return [name for part in get_args(annotation) for name in ([part] if isinstance(part, str) else _literals(part))]
