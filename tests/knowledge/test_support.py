import pytest

from kancha.knowledge.support import Evidence

PASSAGES = [
    "Full-time employees get 27 days of paid leave each year. Unused days expire in March. Leave cannot be sold.",
    "The office in Lima is painted blue. It has room for 1,200 people and five dogs.",
    "City | Hotel limit\nLisbon | 130\nLondon | 190",
]
SOURCES = [
    {"filename": f"{n}.md", "heading": "Handbook", "text": text} for n, text in zip("abc", PASSAGES, strict=True)
]


@pytest.mark.parametrize(
    ("sentence", "file", "quote"),
    [
        ("According to the text, employees get **27 days** of paid leave.", "a.md", "Full-time employees get 27"),
        ("No, leave can't be sold.", "a.md", "Leave cannot be sold."),
        ("Employees get 27 days of leave, and unused days expire in March [1].", "a.md", "year. Unused days"),
        ("The Lima office has room for 1200 people and 5 dogs.", "b.md", "1,200 people"),
        ("The hotel limit in London is 190.", "c.md", "London | 190"),
    ],
)
def test_a_sentence_is_tied_to_the_words_that_support_it(sentence, file, quote):
    source, words = Evidence("What are the rules?", SOURCES).support(sentence)
    assert source["filename"] == file
    assert quote in words


@pytest.mark.parametrize(
    "sentence",
    [
        "Full-time employees get 30 days of paid leave each year.",
        "Unused days of paid leave expire in April.",
        "Leave can be sold.",
        "Unused days do not expire in March.",
        "The office in Lima is painted red.",
        "The hotel limit in London is 130.",
        "Bananas are rich in potassium.",
        "According to the text.",
    ],
)
def test_a_sentence_that_the_passages_do_not_say_has_no_support(sentence):
    assert Evidence("What colour is the office in Lima painted?", SOURCES).support(sentence) is None
