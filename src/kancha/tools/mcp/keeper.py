"""Runs a command so that it cannot outlive Kancha, however that ends: `python keeper.py KANCHA_PID COMMAND...`.

It leads a process group, which it ends when the command exits or when its own parent is gone. The command has the
standard streams to itself. It imports nothing of ours, so that it starts at once and stays small.
"""

import os
import signal
import subprocess
import sys
import threading
import time

SECONDS_BETWEEN_LOOKS = 0.2
SECONDS_TO_EXIT = 1


def watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(SECONDS_BETWEEN_LOOKS)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(SECONDS_TO_EXIT)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(parent: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # It is meant for the command, whose end we must outlast.
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]!r}: {error.strerror}")
    try:
        os.close(0)
        os.close(1)
        threading.Thread(target=watch, args=[parent], daemon=True).start()
        child.wait()
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
