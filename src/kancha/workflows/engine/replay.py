"""What an invocation did before it was interrupted, handed back to its rerun.

An effect is known by its scope, kind and key, and by how many of those came before it. So the tasks inside a step may
come in another order than they did the first time.
"""

from collections import deque
from collections.abc import Mapping

from kancha.workflows.engine.state import Entry, Kind


class Replay:
    def __init__(self, log: Mapping[str, list[Entry]]) -> None:
        self._queues: dict[tuple[str, Kind, object], deque[Entry]] = {}
        self._owed = 0
        for scope, entries in log.items():
            for entry in entries:
                key = None if entry.kind == "stream" else entry.key
                self._queues.setdefault((scope, entry.kind, key), deque()).append(entry)
                self._owed += entry.binding

    def take(self, scope: str, kind: Kind, key: object) -> Entry | None:
        if not (queue := self._queues.get((scope, kind, key))):
            return None
        entry = queue.popleft()
        self._owed -= entry.binding
        return entry

    def was_streamed(self, scope: str, digest: int) -> bool:
        """Once the rerun has caught up, an event that differs begins a new telling, which is published in full."""
        queue = self._queues.get((scope, "stream", None))
        if queue and (queue.popleft().key == digest or (self._owed and not scope)):
            return True
        if queue:
            queue.clear()
        return False

    def owed(self) -> Entry | None:
        """Something that the first run did and the rerun has not done yet."""
        if not self._owed:
            return None
        return next(entry for queue in self._queues.values() for entry in queue if entry.binding)


def describe(kind: Kind, key: object) -> str:
    name = ".".join(key) if isinstance(key, tuple) else str(key)
    return {
        "write": f"set {name!r} in the store",
        "edit": "edit the state",
        "send": f"send {name}",
        "once": f"call once({name.rpartition('#')[0]!r})",
    }.get(kind, f"wait for {name}")
