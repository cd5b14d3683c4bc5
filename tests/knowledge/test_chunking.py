from hypothesis import given, settings
from hypothesis import strategies as st

from kancha.knowledge.chunking import Chunk, chunk
from kancha.knowledge.parsers import Block
from kancha.knowledge.terms import count_tokens


def test_chunks_keep_their_page_and_headings_and_cross_neither():
    blocks = [
        Block("heading", "Leave", 1, level=1),
        Block("heading", "Annual", 1, level=2),
        Block("text", "One.", 1),
        Block("text", "Two.", 1),
        Block("text", "Three.", 2),
        Block("heading", "Sick", 2, level=2),
        Block("text", "Four.", 2),
    ]
    assert chunk(blocks, 250) == [
        Chunk("One.\nTwo.", 1, "Leave > Annual"),
        Chunk("Three.", 2, "Leave > Annual"),
        Chunk("Four.", 2, "Leave > Sick"),
    ]


def test_a_heading_with_nothing_under_it_is_not_lost():
    slides = [Block("heading", "Title slide", 1, level=1), Block("heading", "Thank you", 2, level=1)]
    assert chunk(slides, 250) == [Chunk("Title slide", 1, ""), Chunk("Thank you", 2, "")]


def test_rows_stay_whole_under_their_header():
    rows = [Block("row", f"Town {number} | {number}", header="Town | Price") for number in range(40)]
    chunks = chunk([Block("row", "Town | Price"), *rows], 30)
    assert len(chunks) > 3
    assert all(piece.text.startswith("Town | Price\nTown ") for piece in chunks)
    assert [line for piece in chunks for line in piece.text.split("\n")[1:]] == [row.text for row in rows]


def test_a_long_paragraph_splits_between_sentences_into_even_parts():
    parts = [piece.text for piece in chunk([Block("text", " ".join(["This is one more line."] * 11))], 60)]
    assert [part.count(".") for part in parts] == [6, 5]


@settings(derandomize=True)
@given(st.lists(st.text("ab1 .\nX中é|", min_size=1, max_size=400).filter(str.strip), max_size=5), st.integers(20, 60))
def test_no_text_is_lost_and_no_chunk_is_too_large(texts, limit):
    chunks = chunk([Block("code", text) for text in texts], limit)
    assert "".join("".join(piece.text for piece in chunks).split()) == "".join("".join(texts).split())
    assert all(0 < count_tokens(piece.text) <= limit for piece in chunks)
