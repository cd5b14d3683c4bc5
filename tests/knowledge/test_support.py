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


HANDBOOK = {
    "Annual leave": "Full-time employees get 27 days of paid annual leave each year, in addition to public holidays. "
    "Part-time employees get leave in proportion to their hours. "
    "Ask your manager at least two weeks before any leave that is longer than three days.",
    "Carrying leave over": "You can carry up to five unused days into the next year. "
    "Days that were carried over expire on 31 March.",
    "Sick leave": "Tell your manager before 10:00 on the first day that you are ill. "
    "You need a doctor's note from the fourth day of an illness.",
    "Parental leave": "New parents get 16 weeks of parental leave on full pay. The leave can be split into two blocks.",
    "Hours": "A full working week is 38 hours.",
    "Remote work": "You may work from home for up to three days a week. "
    "Working from another country needs your manager's approval, and is limited to 20 working days a year. "
    "The company pays up to 400 euros towards a desk and chair for your home.",
    "Laptops": "Laptops are replaced every four years. Report a lost or stolen laptop to the IT desk within one hour. "
    "Every account must use the company's password manager and two-factor authentication.",
    "Learning": "Each employee has a budget of 1,200 euros a year for courses, books and conferences.",
    "Meals": "While you travel for work, you can claim up to 45 euros a day for meals. Deposits are non-refundable.",
    "Office": "The office has room for 1,200 people and five dogs.",
    "Hotels": "City | Hotel limit per night | Currency\nLisbon | 130 | EUR\nLondon | 190 | GBP",
}


def cited(sentence):
    sources = [{"filename": "a.md", "heading": heading, "text": text} for heading, text in HANDBOOK.items()]
    return Evidence("What are the rules?", sources).support(sentence) is not None


@pytest.mark.parametrize(
    "sentence",
    [
        "Laptops are replaced every two years.",
        "Laptops are replaced every year.",
        "Laptops are replaced every four months.",
        "Report a lost or stolen laptop to the IT desk within one week.",
        "Report a lost or stolen laptop to the IT desk within a day.",
        "Working from another country is limited to 20 days a week.",
        "You may work from home for up to 20 days a year.",
        "You may work from home for up to one day a week.",
        "You may work from home for up to three days a month.",
        "The company pays up to a hundred euros towards a desk and chair.",
        "The company pays up to four thousand euros towards a desk and chair.",
        "The company pays up to $400 towards a desk and chair.",
        "Each employee has a monthly budget of 1,200 euros for courses, books and conferences.",
        "Ask your manager at least three weeks before any leave that is longer than two days.",
        "Ask your manager at least two days before any leave that is longer than three weeks.",
        "The office has room for five people and 1,200 dogs.",
        "You need a doctor's note from the second day of an illness.",
        "Full-time employees get 27 days of unpaid annual leave each year.",
        "New parents get 16 weeks of unpaid parental leave.",
        "You can carry up to five used days into the next year.",
        "You can carry over 31 days.",
        "Deposits for meals are refundable while you travel for work.",
        "Contractors get 27 days of paid annual leave each year.",
        "According to the text, contractors get 27 days of paid annual leave each year.",
        "As a contractor, you get 27 days of paid annual leave each year.",
        "Full-time interns are given 27 days of paid annual leave each year.",
        "Part-time employees get 27 days of paid annual leave each year.",
        "Managers get 27 days of paid annual leave each year.",
        "The hotel limit in London is 190 euros per night.",
    ],
)
def test_a_changed_number_unit_prefix_or_subject_is_not_cited(sentence):
    assert not cited(sentence)


@pytest.mark.parametrize(
    "sentence",
    [
        "Laptops get replaced every 4 years.",
        "A lost laptop must be reported to the IT desk within an hour.",
        "You get twenty-seven days of paid annual leave per year.",
        "Staff receive 27 paid days of annual leave each year.",
        "Full-time employees are entitled to 27 days of paid leave annually.",
        "Full-time employees get 27 days of paid leave, and part-time employees get leave in proportion to hours.",
        "You can work from home up to 3 days per week.",
        "Working from another country is limited to 20 days a year.",
        "You may work from home three days a week, and from another country 20 days a year.",
        "The company pays up to €400 towards a desk and chair.",
        "The company pays up to four hundred euros towards a desk and chair.",
        "Each employee has a yearly budget of one thousand two hundred euros for courses and books.",
        "Employees can claim up to 45 euros per day for meals while travelling.",
        "Full working hours are 38 hours a week.",
        "Carried-over days expire on March 31st.",
        "Tell your manager before 10 am on the first day that you are ill.",
        "A doctor's note is needed from the 4th day of an illness.",
        "New parents can split the leave into two blocks.",
        "Parental leave lasts 16 weeks, on full pay.",
        "For leave longer than three days, ask your manager at least two weeks before.",
        "The hotel limit in London is £190 per night.",
        "In Lisbon, the hotel limit is 130 EUR a night.",
    ],
)
def test_a_true_paraphrase_is_cited(sentence):
    assert cited(sentence)
