"""Records and snapshots as the journal stores them. This is a stored format: add to it, and change nothing.

An entry is `[name of the record, time, field, ...]`. A large part of one is stored once for each run, under its
SHA-256, and stands in the entry as `{"$": "ref", "v": SHA}`.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, get_args

import orjson

from kancha.core.items import Json
from kancha.workflows.codec import Codec
from kancha.workflows.engine import snapshot
from kancha.workflows.engine.records import Origin, Record
from kancha.workflows.engine.state import State
from kancha.workflows.engine.values import Values
from kancha.workflows.errors import ContextSerdeError, JournalMismatchError
from kancha.workflows.graph import Graph

LARGE_BYTES = 16 * 2**10
MAX_ENTRY_BYTES = 64 * 2**20
MAX_PARTS_TO_SPLIT = 256
REFERENCE = re.compile(r'\{"\$":"ref","v":"([0-9a-f]{64})"\}')
_FIELDS = {kind: [field.name for field in fields(kind)] for kind in get_args(Record)}
_KINDS = {kind.__name__: kind for kind in _FIELDS}


def encode(record: Record, at: float, codec: Codec) -> tuple[bytes, dict[str, bytes]]:
    """The entry, and the large values that it refers to."""
    entry: list[Any] = [type(record).__name__, round(at, 3)]
    for name in _FIELDS[type(record)]:
        value = getattr(record, name)
        if name == "changes":
            entry.append([[operation, path, codec.dump(new)] for operation, path, new in value])
        else:
            entry.append(list(value) if name in ("by", "path") else codec.dump(value))
    try:
        text = orjson.dumps(entry)
    except TypeError as error:
        raise ContextSerdeError(f"The value cannot be stored with a run: {error}.") from None
    if len(text) > MAX_ENTRY_BYTES:
        raise ContextSerdeError(
            f"A value of {len(text) // 2**20} MB cannot be stored with a run; the limit is {MAX_ENTRY_BYTES // 2**20}. "
            "Put it in a file, and pass the file's name."
        )
    return _split(entry, text)


def decode(entry: list[Any], codec: Codec) -> Record:
    kind = _KINDS[entry[0]]
    values: list[Any] = []
    for name, value in zip(_FIELDS[kind], entry[2:], strict=False):
        if name == "changes":
            values.append([(operation, tuple(path), codec.load(new)) for operation, path, new in value])
        else:
            values.append(Origin(*value) if name == "by" else tuple(value) if name == "path" else codec.load(value))
    record: Record = kind(*values)
    return record


def describe(entry: list[Any], position: int) -> Json:
    """For people, who choose from these where to fork or rewind."""
    details = dict(zip(_FIELDS[_KINDS[entry[0]]], entry[2:], strict=False))
    target = details.pop("step", None)
    step = Origin(*details.pop("by")).step if "by" in details else target
    names = (_type_in(details.get(key)) for key in ("event", "result", "expects", "answer", "error"))
    about = ".".join(details.get("path", ())) or details.get("key") or next(filter(None, names), None)
    return {"position": position, "at": entry[1], "type": entry[0].lower(), "step": step or None, "about": about}


def encode_state(state: State, codec: Codec) -> tuple[bytes, dict[str, bytes]]:
    data = {"store": codec.dump(state.values.root), "run": snapshot.save(state, codec)}
    return _split(data, orjson.dumps(data))


def decode_state(data: Json, graph: Graph, codec: Codec) -> State:
    root = codec.load(data["store"])
    if graph.state_type and not isinstance(root, graph.state_type):
        raise JournalMismatchError(f"its state is a {type(root).__name__}, not a {graph.state_type.__name__}")
    return snapshot.restore(data["run"], Values(root), graph, codec)


def parse(text: str, large: Mapping[str, str]) -> Any:
    def expand(part: str) -> str:
        return REFERENCE.sub(lambda match: expand(large[match[1]]), part)

    return orjson.loads(expand(text) if large else text)


def _split(data: Any, text: bytes) -> tuple[bytes, dict[str, bytes]]:
    """The innermost large parts go first, so that a document is stored once however many events carry it."""
    large: dict[str, bytes] = {}

    def inside(node: Any) -> Any:
        if not isinstance(node, dict | list) or len(node) > MAX_PARTS_TO_SPLIT:
            return node
        return {key: part(item) for key, item in node.items()} if isinstance(node, dict) else list(map(part, node))

    def part(node: Any) -> Any:
        if len(orjson.dumps(node)) < LARGE_BYTES or len(rest := orjson.dumps(node := inside(node))) < LARGE_BYTES:
            return node
        large[sha := hashlib.sha256(rest).hexdigest()] = rest
        return {"$": "ref", "v": sha}

    return (text, large) if len(text) < LARGE_BYTES else (orjson.dumps(inside(data)), large)


def _type_in(value: Any) -> str | None:
    if isinstance(value, list):
        return f"{len(value)} events"
    name = value.get("t") if isinstance(value, dict) else None
    return name[0] if isinstance(name, list) else name
