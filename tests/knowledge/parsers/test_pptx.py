import io

import pptx

from kancha.knowledge.parsers import Block
from tests.documents import png_bytes, pptx_bytes, saved


def test_a_slide_is_a_page_under_its_title(parse):
    assert parse("a.pptx", pptx_bytes(["One\nTwo", "# Leave"], [], [[["Plan", "Days"], ["Full", "25"]]])) == [
        Block("heading", "Leave", 1, level=1),
        Block("text", "One", 1),
        Block("text", "Two", 1),
        Block("row", "Plan | Days", 3),
        Block("row", "Full | 25", 3, header="Plan | Days"),
    ]


def test_groups_and_notes_are_read(texts):
    deck = pptx.Presentation(io.BytesIO(pptx_bytes(["# Two\vlines"])))
    slide = deck.slides[0]
    slide.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    slide.notes_slide.notes_text_frame.text = "Spoken"
    assert texts("a.pptx", saved(deck)) == ["Two lines", "Grouped", "Spoken"]


def test_slides_of_pictures_are_called_a_scan(refusal):
    deck = pptx.Presentation(io.BytesIO(pptx_bytes([])))
    deck.slides[0].shapes.add_picture(io.BytesIO(png_bytes()), 0, 0)
    assert "OCR" in refusal("a.pptx", saved(deck)).message
