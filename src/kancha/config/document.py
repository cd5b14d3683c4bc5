"""From YAML to a tree that knows its lines.

The parser's own messages quote the text, which may hold a credential, so none of them is passed on.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from kancha.config.encoding import decode
from kancha.config.tree import KeyPath, Node, Origin, Problem, refusal

MAX_BYTES = 256 * 1024
MAX_DEPTH = 64
MAX_VALUES = 50_000
CHARACTERS_PER_VALUE = 100

TAG = "tag:yaml.org,2002:"
TYPED_TAGS = {TAG + name for name in ("null", "bool", "int", "float")}
KNOWN_TAGS = TYPED_TAGS | {TAG + name for name in ("str", "map", "seq", "merge", "timestamp", "value")}

TOO_DEEP = f"Values are nested more than {MAX_DEPTH} deep, or an anchor holds itself. Flatten them."
NO_BREAK_SPACE = "There is a no-break space, as in text copied from a web page. Type a plain space instead."
ADVICE = {
    "'`'": "Remove the Markdown fence, or put quotes around text that starts with a backtick.",
    "'\\t'": "There is a tab. Use spaces instead.",
    "cannot start any token": "A value starts with a reserved character. Put it in quotes.",
    "mapping values are not allowed": "Check the indentation, and put quotes around a value that holds ': '.",
    "could not find expected ':'": "A key must be followed by a colon and a space.",
    "escape": "A backslash is special in double quotes. Use single quotes.",
    "quoted scalar": "A quote is never closed.",
    "flow mapping": "A '{' is never closed, or a comma is missing after it.",
    "flow sequence": "A '[' is never closed, or a comma is missing after it.",
    "alias": "A '*' must name an anchor above it. Put quotes around text that starts with one.",
    "single document": "A second document starts here. Remove the '---'.",
}
# For these the parser stops lines later, and the mistake is where the construct began.
BLAME_THE_START = ("could not find expected ':'", "quoted scalar", "flow mapping", "flow sequence")


class Document:
    """Reads one YAML text. What stops the reading is raised; repeated keys are left in `problems`."""

    def __init__(self, origin: Origin) -> None:
        self.problems: list[Problem] = []
        self._origin = origin
        self._budget = MAX_VALUES
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.max_depth = MAX_DEPTH
        self._yaml.composer.warn_double_anchors = False

    def read(self, file: Path) -> Node:
        try:
            with file.open("rb") as stream:
                raw = stream.read(MAX_BYTES + 1)
        except OSError as error:
            self._refuse(None, f"Cannot read the file: {error.strerror}. Check its path and permissions.")
        if len(raw) > MAX_BYTES:
            self._refuse(None, f"The file is larger than {MAX_BYTES // 1024} KB. Move long text into a dataset.")
        try:
            return self.parse(decode(raw))
        except UnicodeDecodeError as error:
            self._refuse(raw.count(b"\n", 0, error.start), "This is not UTF-8 text. Save the file as UTF-8.")

    def parse(self, text: str) -> Node:
        try:
            root = self._yaml.compose(text)
        except MarkedYAMLError as error:
            self._refuse(*_diagnose(error, text))
        except ReaderError as error:
            self._refuse(text.count("\n", 0, error.position), "There is a control character. Save it as UTF-8 text.")
        except (AssertionError, OverflowError, ValueError):  # An unknown %YAML directive; an escape beyond Unicode.
            self._refuse(None, "This is not valid YAML. Check its directives and backslashes.")
        return Node(None, self._origin) if root is None else self._convert(root, (), root.start_mark.line)

    def _convert(self, source: Any, path: KeyPath, line: int, depth: int = 0) -> Node:
        self._admit(source, line, depth)
        value: object
        if isinstance(source, MappingNode):
            value = self._mapping(source, path, depth + 1)
        elif isinstance(source, SequenceNode):
            items = enumerate(source.value)
            value = [self._convert(item, (*path, str(i)), item.start_mark.line, depth + 1) for i, item in items]
        else:
            value = self._scalar(source)
            return Node(value, self._at(line), None if value is None else source.value)
        return Node(value, self._at(line))

    def _admit(self, source: Any, line: int, depth: int) -> None:
        self._budget -= 1 + len(source.value) // CHARACTERS_PER_VALUE
        if self._budget < 0:
            self._refuse(line, f"With its anchors expanded this has more than {MAX_VALUES:,} values. Use fewer.")
        if depth > MAX_DEPTH:
            self._refuse(line, TOO_DEEP)
        if source.tag not in KNOWN_TAGS:
            self._refuse(line, "YAML tags are not read. Put quotes around text that starts with '!'.")

    def _mapping(self, source: MappingNode, path: KeyPath, depth: int) -> dict[str, Node]:
        inherited: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in source.value:
            line = key.start_mark.line
            if not isinstance(key.value, str):
                self._refuse(line, "A key must be text. Put quotes around a value that starts with '{' or '['.")
            if "\xa0" in key.value:
                self._refuse(line, NO_BREAK_SPACE)
            if key.tag == TAG + "merge":
                inherited = self._inherit(self._convert(value, path, line, depth), line) | inherited
                continue
            if first := own.get(key.value):
                message = f"This key is already set at {first.origin}. Keep one of the two."
                self.problems.append(Problem(self._at(line), (*path, key.value), message))
            node = self._convert(value, (*path, key.value), line, depth)
            own[key.value] = first.merge(node) if first else node
        return inherited | own

    def _inherit(self, merged: Node, line: int) -> dict[str, Node]:
        parents = merged.value if isinstance(merged.value, list) else [merged]
        if not all(isinstance(parent.value, dict) for parent in parents):
            self._refuse(line, "'<<' takes a mapping, or a list of them.")
        return {key: node for parent in reversed(parents) for key, node in parent.entries.items()}

    def _scalar(self, source: Any) -> object:
        if source.tag not in TYPED_TAGS:
            return source.value
        try:
            return self._yaml.constructor.yaml_constructors[source.tag](self._yaml.constructor, source)
        except (ValueError, LookupError):  # `0x_` only looks like a number.
            return source.value

    def _at(self, line: int | None) -> Origin:
        """The parser counts lines from 0."""
        return (
            replace(self._origin, line=line + 1) if line is not None and self._origin.kind == "file" else self._origin
        )

    def _refuse(self, line: int | None, message: str) -> NoReturn:
        raise refusal([Problem(self._at(line), (), message)]) from None


def _diagnose(error: MarkedYAMLError, text: str) -> tuple[int | None, str]:
    if pasted := re.search(r"(?m)^ *(\S+:)?\xa0", text):
        return text.count("\n", 0, pasted.start()), NO_BREAK_SPACE
    said = f"{error.context} {error.problem}"
    cause = next((phrase for phrase in ADVICE if phrase in said), "")
    mark = error.context_mark if cause in BLAME_THE_START else error.problem_mark
    line = mark.line if mark else None
    if "maximum depth" in said:
        return line, TOO_DEEP
    return line, f"This is not valid YAML. {ADVICE.get(cause, 'Check the indentation and the quotes.')}"
