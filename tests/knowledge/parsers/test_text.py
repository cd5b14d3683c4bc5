import pytest

from kancha.knowledge.parsers import Block


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["é", "£5", "20°C", "…", "Zoë", "Größe: 15,50 €", "It’s “½” – São Paulo", "a" * 9000 + "ñ"]
)
def test_short_and_long_text_is_decoded_exactly(texts, text, encoding):
    assert texts("a.txt", text.encode(encoding)) == [text]


@pytest.mark.parametrize("text", ["→ ✓ 😀", "├── src", "你好", "Привет", "Set charset=cp1252 for Zoë"])
def test_valid_utf8_is_never_taken_for_something_else(texts, text):
    assert texts("a.txt", text) == [text]


def test_terminal_colours_and_a_stray_nul_are_dropped(texts):
    assert texts("a.txt", "\x1b[1;32mPassed\x1b[0m to\0day") == ["Passed today"]


def test_utf16_without_a_mark_is_refused_rather_than_misread(refusal):
    assert "Save it as UTF-8" in refusal("a.txt", "Leave".encode("utf-16-le")).message


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_wrapped_lines_are_joined_and_lists_are_not(parse, newline):
    lines = [
        "Leave",
        "=====",
        "Every employee has twenty-five days of paid leave, counted from",
        "January, and may carry",
        "five over:",
        "- ask first",
        "- then book",
        "",
        "Ana",
        "Head of People",
    ]
    assert parse("a.txt", newline.join(lines)) == [
        Block("heading", "Leave", level=1),
        Block("text", " ".join(lines[2:5])),
        *(Block("text", line) for line in lines[5:] if line),
    ]
