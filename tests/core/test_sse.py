import pytest

from kancha.core.errors import UpstreamError
from kancha.core.sse import MAX_EVENT_BYTES, SseDecoder

STREAM = ': comment\n\nevent: a\ndata: {"é": 1}\n\ndata:two\ndata:  lines\nid: 7\n\ndata: never ended\n'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_stream_may_be_split_at_any_byte(line_end):
    data = STREAM.replace("\n", line_end).encode()
    for size in range(1, len(data) + 1):
        decoder = SseDecoder()
        events = [event for at in range(0, len(data), size) for event in decoder.feed(data[at : at + size])]
        assert events == ['{"é": 1}'.encode(), b"two\n lines"]


def test_an_endless_event_is_refused_but_a_long_stream_is_not():
    decoder, megabyte = SseDecoder(), b"x" * 2**20
    for _ in range(2 * MAX_EVENT_BYTES // 2**20):
        assert decoder.feed(b"data: " + megabyte) + decoder.feed(b"\n\n") == [megabyte]
    with pytest.raises(UpstreamError, match="larger than 16 MB"):
        decoder.feed(b"data: " + megabyte * 17)
