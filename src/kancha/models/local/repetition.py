"""Notices a model that has begun to go round in a circle.

A repetition penalty would also stop it, but would punish it for copying from a passage, which is what we want of it.
"""

PROBE = 24
MIN_ROUNDS = 3
MIN_CHARACTERS = 200


def is_circling(text: str) -> bool:
    """Whether the text ends with a long stretch that is one passage over and over."""
    previous = text.rfind(text[-PROBE:], 0, len(text) - 1)
    if previous < 0:
        return False
    period = len(text) - PROBE - previous
    stretch = max(period * MIN_ROUNDS, MIN_CHARACTERS)
    return len(text) >= stretch and text[-stretch:-period] == text[period - stretch :]
