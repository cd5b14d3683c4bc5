"""The prompt of `kancha chat`. The event loop runs during a turn, and rests while the user types."""

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress

from kancha.cli.approvals import ask_about, tell_how_to_approve
from kancha.cli.connection import Target
from kancha.cli.dialogue import Choice, Dialogue, open_dialogue
from kancha.cli.running import Stopped, run_on, runner, stoppable
from kancha.core.errors import KanchaError
from kancha.observability.terminal import printable

HELP = "/new starts a new conversation. /exit or Ctrl-D leaves. Ctrl-C stops an answer."
FAREWELLS = ("/exit", "/quit", "exit", "quit")


def converse(target: Target, choice: Choice) -> None:
    stack = AsyncExitStack()
    with runner() as events, stoppable():
        try:
            dialogue = run_on(events, stack.enter_async_context(open_dialogue(target, choice)))
            print(f"You are talking with {printable(dialogue.name)}. {HELP}", file=sys.stderr)
            for line in _lines():
                if line == "/new":
                    dialogue.forget()
                elif line.startswith("/") and line[1:].isalpha():
                    print(HELP, file=sys.stderr)
                else:
                    _take_turn(events, dialogue, line)
        finally:
            run_on(events, stack.aclose())


def _lines() -> Iterator[str]:
    """What the user types, until they leave."""
    prompt = ""
    if sys.stdin.isatty():
        prompt = "\n> "
        with suppress(ImportError):
            import readline  # noqa: F401  Importing it gives input() editing and the up arrow.
    with suppress(EOFError):
        while (line := _read(prompt)).lower() not in FAREWELLS:
            if line:
                yield line


def _read(prompt: str) -> str:
    try:
        return printable(input(prompt)).strip()
    except (EOFError, Stopped):
        if prompt:
            with suppress(OSError):  # After SIGHUP the terminal is gone.
                print(flush=True)  # The shell's prompt gets a line of its own.
        raise


def _take_turn(events: asyncio.Runner, dialogue: Dialogue, line: str) -> None:
    try:
        waiting = run_on(events, dialogue.ask(line))["approvals"]
        while waiting and sys.stdin.isatty():
            verdicts = {call["id"]: ask_about(call) for call in waiting}
            waiting = run_on(events, dialogue.decide(verdicts))["approvals"]
        if waiting:
            tell_how_to_approve(waiting)
    except KanchaError as error:
        if not sys.stdin.isatty():
            raise
        print(f"error: {printable(error.message)}", file=sys.stderr)
    except Stopped as stopped:
        if stopped.number != signal.SIGINT or not sys.stdin.isatty():
            raise
        run_on(events, asyncio.sleep(0.1))  # A private server runs only while we do, and must see that we hung up.
