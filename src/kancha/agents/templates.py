"""The text of a stored prompt, and its variables. A template is read once, so a value is never taken for one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kancha.core.errors import RequestError, TooLargeError, suggest
from kancha.core.items import Item, Part, text_part

PLACEHOLDER = re.compile(r"\{\{\s*+([^\W\d]\w*+)\s*+\}\}")
MAX_VARIABLES = 256
MAX_FILLED_CHARACTERS = 32 * 2**20
LABELS = {"input_image": "Image", "input_file": "File"}


@dataclass(frozen=True, slots=True)
class PromptUse:
    """The stored prompt that a request asks for. Without a `version`, its default."""

    id: str
    version: int | None
    values: Mapping[str, Part]


def variables_of(template: str, declared: Sequence[str] | None) -> list[str]:
    """Those `declared` may be more than the template uses, so that callers of an earlier version still work."""
    used = _used(template)
    names = list(dict.fromkeys(declared)) if declared else used
    if len(names) > MAX_VARIABLES:
        raise RequestError(f"A prompt has at most {MAX_VARIABLES} variables. Use fewer.", param="prompt")
    if stray := min(set(used) - set(names), default=None):
        raise RequestError(
            f"The prompt uses the variable {stray[:100]!r}, which is not in `variables`. Add it.", param="variables"
        )
    return names


def fill(template: str, variables: Sequence[str], values: Mapping[str, Part]) -> tuple[str, list[Part]]:
    """The text, with a label in place of each image or file; and those images and files, each after its label."""
    used = _used(template)
    if unknown := min(values.keys() - set(variables), default=None):
        hint = suggest(unknown, variables) or " Leave it out."
        raise RequestError(
            f"The prompt has no variable {unknown[:100]!r}.{hint}",
            param=f"prompt.variables.{unknown[:100]}",
            code="unknown_parameter",
        )
    if missing := next((name[:100] for name in used if name not in values), None):
        raise RequestError(
            f"The prompt needs the variable {missing!r}. Add it to prompt.variables.",
            param=f"prompt.variables.{missing}",
            code="missing_required_parameter",
        )
    texts, media = {}, list[Part]()
    for name in used:
        value = values[name]
        texts[name] = value["text"] if value["type"] == "input_text" else f"[{LABELS[value['type']]}: {name}]"
        media += [] if value["type"] == "input_text" else [text_part("user", texts[name]), value]
    pieces = PLACEHOLDER.split(template)
    pieces[1::2] = [texts[name] for name in pieces[1::2]]
    if sum(map(len, pieces)) > MAX_FILLED_CHARACTERS:
        raise TooLargeError(
            f"With its variables the prompt has over {MAX_FILLED_CHARACTERS:,} characters. Shorten them.",
            param="prompt.variables",
        )
    return "".join(pieces), media


def attached(media: Item, items: list[Item], earlier: list[Item]) -> list[Item]:
    """A turn's `items` with a prompt's images and files first, unless the model can still see them in `earlier`."""
    start = _after_summary(items)
    if not start and any(item.get("content") == media.get("content") for item in earlier[_after_summary(earlier) :]):
        return items
    while start < len(items) and items[start].get("role") in ("system", "developer"):
        start += 1
    return [*items[:start], media, *items[start:]]


def _after_summary(items: list[Item]) -> int:
    return max((at for at, item in enumerate(items, 1) if item["type"] == "compaction"), default=0)


def _used(template: str) -> list[str]:
    return list(dict.fromkeys(PLACEHOLDER.findall(template)))
