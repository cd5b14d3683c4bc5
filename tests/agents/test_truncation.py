from kancha.agents.truncation import fitted, halved
from kancha.core.items import message
from kancha.core.model import ModelRequest

SYSTEM, LAST = message("system", "Be brief."), message("user", "And now?")


def exchange(number):
    return [
        message("user", f"Question {number}"),
        {"type": "function_call", "call_id": str(number), "name": "look", "arguments": "{}"},
        message("user", "Hurry up"),
        {"type": "function_call_output", "call_id": str(number), "output": "word " * 50},
        message("assistant", "Done."),
    ]


def test_the_oldest_whole_turns_go_and_a_call_keeps_its_output():
    history = [turn for number in range(20) for turn in exchange(number)]
    request = ModelRequest([SYSTEM, *history, LAST])
    lengths = []
    for context_tokens in range(1, 3000, 37):
        first, *kept, last = fitted(request, context_tokens).turns
        assert (first, last, len(kept) % 5) == (SYSTEM, LAST, 0)
        assert kept == history[len(history) - len(kept) :]
        lengths.append(len(kept))
    assert (lengths[0], lengths[-1]) == (0, 100)
    assert len(set(lengths)) > 10


def test_the_latest_turn_is_never_dropped():
    shorter = halved(ModelRequest([SYSTEM, *exchange(1), *exchange(2)]))
    assert shorter.turns == [SYSTEM, *exchange(2)]
    assert halved(shorter) is None
