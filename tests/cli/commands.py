"""Runs the real `kancha` command."""

import re
import subprocess
import sys
from contextlib import contextmanager

KANCHA = [sys.executable, "-m", "kancha"]


def kancha(*arguments, status=0, **options):
    done = subprocess.run([*KANCHA, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    return done


@contextmanager
def started(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*KANCHA, *map(str, arguments)], **pipes, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def serving(folder, **options):
    with started("serve", "--project", folder, "--port", 0, **options) as child:
        line = child.stderr.readline()
        assert "Serving" in line, line + child.stderr.read()
        yield child, re.search(r"http://\S+", line)[0]
