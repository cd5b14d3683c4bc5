"""Server-sent events, as the HTML standard defines them."""

from kancha.core.errors import UpstreamError

MAX_EVENT_BYTES = 16 * 2**20


class SseDecoder:
    """Turns a byte stream, split anywhere, into the data of its events. An event that never ends is never returned."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._held = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk.startswith(b"\n"):
            chunk, self._after_cr = chunk[1:], False
        if not chunk:
            return []
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = b"" if chunk.endswith((b"\n", b"\r")) else lines.pop()
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
        if rest:
            self._line.append(rest)

        events, data = [], self._data
        for line in lines:
            if not line:
                self._held = 0
                if data:
                    events.append(b"\n".join(data))
                    data.clear()
            elif line[:6] == b"data: ":
                data.append(line[6:])
            elif line[:5] == b"data:":
                data.append(line[5:])
        self._held += len(chunk) if not events else len(rest)
        if self._held > MAX_EVENT_BYTES:
            raise UpstreamError(f"One event of the stream is larger than {MAX_EVENT_BYTES // 2**20} MB.")
        return events
