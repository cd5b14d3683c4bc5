"""`kancha chat` at a terminal."""

import os
import pty
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from kancha.testing import Hang
from tests.cli.commands import KANCHA, kancha

PROMPT = "\n> "
HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
# A download that never ends and, like a real one, outlives the request that began it.
ENDLESS_DOWNLOAD = """
import asyncio
from kancha.cli.main import main
from kancha.models.local.store import Store

async def download(store, source):
    with store._activity.task("Downloading", 10**9, "bytes") as advance:
        while True:
            await asyncio.sleep(0.01)
            advance(1)

Store._download = download
main()
"""


class Terminal:
    def __init__(self, child, keyboard):
        self.child = child
        self._keyboard = keyboard

    def type(self, text):
        os.write(self._keyboard, text.encode())

    def read_until(self, text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([self._keyboard], [], [], 60)[0], seen
            seen += os.read(self._keyboard, 1)
        return seen.decode()


@contextmanager
def chatting(folder, *arguments, command=KANCHA, **environ):
    keyboard, screen = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
    environ = {**os.environ, "TERM": "xterm", **environ}
    with subprocess.Popen([*command, "chat", *arguments], cwd=folder, env=environ, **streams) as child:
        try:
            terminal = Terminal(child, keyboard)
            terminal.read_until(PROMPT)
            yield terminal
        finally:
            child.kill()
            os.close(keyboard)
            os.close(screen)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_at_the_prompt_ends_the_chat_in_good_order(write_project, model, tmp_path_factory, number):
    model.add(Hang("Let me"))
    scratch = tmp_path_factory.mktemp("t")
    with chatting(write_project(), "--agent", "plain", TMPDIR=str(scratch)) as terminal:
        terminal.type("Think.\n")
        terminal.read_until("Let")
        terminal.child.send_signal(signal.SIGINT)
        terminal.read_until(PROMPT)
        assert model.hung_up.wait(10)
        terminal.type("x")
        terminal.read_until("x")
        while psutil.Process(terminal.child.pid).status() == psutil.STATUS_RUNNING:
            time.sleep(0.01)  # Python's readline misses a signal that comes between its echo and its next wait.
        terminal.child.send_signal(number)
        assert terminal.child.wait(20) == 128 + number
    assert not list(scratch.iterdir())


def test_a_download_that_ctrl_c_left_behind_is_not_drawn_at_the_prompt(write_project, tmp_path):
    arguments = write_project(), "--model", "local/auto", "--no-rag"
    with chatting(*arguments, command=[sys.executable, "-c", ENDLESS_DOWNLOAD], KANCHA_HOME=str(tmp_path)) as terminal:
        for _ in range(2):
            terminal.type("Hello\n")
            seen = terminal.read_until("Downloading")
            terminal.child.send_signal(signal.SIGINT)
            seen += terminal.read_until(PROMPT)
            assert seen.rfind(SHOW_CURSOR) > max(seen.rfind(HIDE_CURSOR), seen.rfind("Downloading"))
        terminal.type("\x04")
        assert terminal.child.wait(20) == 0


@pytest.mark.parametrize("word", ["exit", "Quit"])
def test_a_bare_exit_leaves(write_project, word):
    assert kancha("chat", "--agent", "plain", cwd=write_project(), input=f"{word}\nUnheard\n").stdout == ""
