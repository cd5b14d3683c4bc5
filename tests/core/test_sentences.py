import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kancha.core import sentences as module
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


@pytest.mark.parametrize("piece", ["word ", "a.b", "e.g. this ", ".", "Dr. Dr. "])
def test_a_long_sentence_is_not_read_again_for_each_piece(monkeypatch, piece):
    read = []
    monkeypatch.setattr(module, "sentence_spans", lambda text: read.append(len(text)) or sentence_spans(text))
    stream = SentenceStream()
    assert not any(stream.feed(piece) for _ in range(2000))
    assert stream.feed("end. Next") == [(0, piece * 2000 + "end.")]
    assert sum(read) < 200 * 2000
