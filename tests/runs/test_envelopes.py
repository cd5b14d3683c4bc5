import pytest

from kancha.client.shapes import result_of
from kancha.runs.envelopes import envelope_of
from kancha.runs.errands import result_text
from kancha.workflows.events import Event, StopEvent


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        (b"text", "text"),
        (b"\xff\x00", "/wA="),
        ({"pages": [Event(scan=b"\xff")], "n": 1}, {"pages": [{"_data": {"scan": "/w=="}}], "n": 1}),
        ("a\ud800", "a?"),
    ],
)
def test_a_result_that_is_not_unicode_reaches_a_client(result, shown):
    assert result_of(envelope_of(StopEvent(result=result))) == shown


def test_a_result_that_cannot_be_shown_does_not_pass_for_none():
    ring = []
    ring.append(ring)
    assert "cannot be shown" in result_of(envelope_of(StopEvent(result=ring)))["unreadable"]


def test_a_model_is_given_a_binary_result_in_base64():
    assert result_text({"scan": b"\xff"}) == '{"scan":"/w=="}'
