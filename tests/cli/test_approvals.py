import json
import signal
import sys

import pytest

from kancha.testing import Call, Fail, Say
from tests.cli.commands import kancha
from tests.cli.test_chat import PROMPT, chatting

QUESTION = "Run it? [y/N] "
TOOL = '''
def note(text: str) -> str:
    """Write a note."""
    with open("notes", "a") as file:
        file.write(text)
    return "Written."
'''
NOISY = (
    "import runpy, sys; print('Warming up', file=sys.stderr); runpy.run_module('mcp_server_time', run_name='__main__')"
)


@pytest.fixture
def folder(write_project):
    folder = write_project(
        tools={
            "note": {"python": "tools.py:note", "approval": "always"},
            "clock": {"mcp": {"command": [sys.executable, "-c", NOISY]}, "approval": "always"},
        },
        agents={"scribe": {"model": "default", "tools": ["note"]}, "timer": {"model": "default", "tools": ["clock"]}},
    )
    (folder / "tools.py").write_text(TOOL)
    (folder / "notes").touch()
    return folder


def test_a_person_at_a_terminal_sees_each_call_and_decides(folder, model):
    model.add([Call("note", {"text": "é\x1b[2J\u202e\x9b\n"}), Call("note", {"text": "two"})])
    model.add(Say("Done.", expect="declined"), Call("note", {"text": "three"}), Say("Left.", expect="did not approve"))
    with chatting(folder, "--agent", "scribe") as terminal:
        terminal.type("Write.\ny\n")
        assert r'note with {"text": "é\u001b[2J\u202e\u009b\n"}' in terminal.read_until(QUESTION)
        terminal.type("what?\n")
        assert '"two"' not in terminal.read_until(QUESTION)
        terminal.type("n\n")
        assert '"two"' in terminal.read_until(QUESTION)
        assert (folder / "notes").read_text() == ""
        terminal.type("y\n")
        assert "Done." in terminal.read_until(PROMPT)
        terminal.type("Again.\n")
        terminal.read_until(QUESTION)
        terminal.child.send_signal(signal.SIGINT)
        terminal.read_until(PROMPT)
        terminal.type("Leave it.\n")
        terminal.read_until("Left.")
    assert (folder / "notes").read_text() == "two"


def test_without_a_terminal_nothing_is_approved(folder, model):
    model.add(Call("note", {"text": "one"}), Say("Left.", expect="did not approve"), Call("note", {"text": "two"}))
    piped = kancha("chat", "--agent", "scribe", cwd=folder, input="Write.\ny\n")
    assert all(words in piped.stderr for words in ('needs approval: note with {"text": "one"}', "--approve note"))
    asked = kancha("ask", "Write.", "--agent", "scribe", "--json", "--approve", "other", cwd=folder, status=1)
    [call] = json.loads(asked.stdout)["approvals"]
    assert (call["name"], json.loads(call["arguments"]), (folder / "notes").read_text()) == (
        "note",
        {"text": "two"},
        "",
    )


def test_a_chat_remembers_an_approved_call_after_which_the_model_failed(folder, model):
    model.add(Call("note", {"text": "one"}), Fail(), Say("I did.", expect="Written."))
    with chatting(folder, "--agent", "scribe", "--approve", "note") as terminal:
        terminal.type("Write.\n")
        assert "error:" in terminal.read_until(PROMPT)
        terminal.type("Did you?\n")
        assert "I did." in terminal.read_until(PROMPT)
    assert (folder / "notes").read_text() == "one"


def test_a_tool_can_be_approved_beforehand_and_its_server_is_not_heard(folder, model):
    model.add(Call("get_current_time", {"timezone": "Mars"}), Call("get_current_time", {"timezone": "UTC"}))
    model.add(Say("It is late.", expect="datetime"))
    done = kancha("ask", "Time?", "--agent", "timer", "--approve", "get_current_time", cwd=folder)
    assert all(words in done.stdout for words in ("Calling get_current_time", "The call failed.", "It is late."))
    assert (done.stdout.count("Answered by"), done.stderr) == (1, "")
