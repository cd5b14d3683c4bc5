import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kancha.core.sentences import SentenceStream, sentence_spans, sentences


@pytest.mark.parametrize(
    "parts",
    [
        ["It costs 3.50 euros.", "Is that much?", "No!"],
        ["Dr. Quispe and J. R. Mamani met in the U.S. Congress, e.g. on Monday.", "They left."],
        ['She said "go."', "He went."],
        ["1. Open the box.", "Then close it."],
        ["It is so.[1]", "And **bold.**", "End"],
    ],
)
def test_sentences_end_where_a_reader_would_stop(parts):
    assert sentences("  ".join(parts)) == parts


def test_line_breaks_and_chinese_stops_end_sentences():
    assert sentences("A list:\n- one\n\n- two\n今天下雨。明天晴。") == [
        "A list:",
        "- one",
        "- two",
        "今天下雨。",
        "明天晴。",
    ]


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(["Dr", ".", ". ", " ", "\n", "It is", "and", "3", "!", "?", '"', "。", "U.S", "1. "])))
def test_a_stream_finds_the_sentences_of_the_whole_text(pieces):
    stream, text = SentenceStream(), "".join(pieces)
    found = [sentence for piece in pieces for sentence in stream.feed(piece)] + stream.close()
    assert found == [(start, text[start:end]) for start, end in sentence_spans(text)]
