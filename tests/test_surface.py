from tests import surface


def test_nothing_that_was_offered_has_been_removed():
    assert sorted(surface.promised() - surface.current()) == [], "Users' programs depend on these. Put them back."


def test_everything_that_is_offered_is_in_the_snapshot():
    assert sorted(surface.current() - surface.promised()) == [], (
        "To keep these for good, run `python -m tests.surface`."
    )
