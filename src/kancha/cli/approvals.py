"""Calls that wait for a person's approval: how one is shown, and how the person is asked."""

import json
import sys
import termios
from contextlib import suppress

import orjson

from kancha.core.items import Json

VERDICTS = {"y": True, "yes": True, "n": False, "no": False, "": False}


def describe(call: Json) -> str:
    """On one line, with the arguments as the tool will read them. What a terminal would obey or hide is spelt out."""
    arguments = call["arguments"]
    with suppress(orjson.JSONDecodeError, RecursionError):
        arguments = json.dumps(orjson.loads(arguments), ensure_ascii=False)
    return _spelt_out(f"{call['name']} with {arguments}")


def ask_about(call: Json) -> bool:
    """At a terminal. What was typed or pasted before the question is no answer to it."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    print(f"\n{_needs_approval(call)}", file=sys.stderr)
    while True:
        print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()).endswith("\n"):
            print(file=sys.stderr)
            return False
        if (verdict := VERDICTS.get(line.strip().lower())) is not None:
            return verdict


def tell_how_to_approve(calls: list[Json]) -> None:
    for call in calls:
        print(_needs_approval(call), file=sys.stderr)
    options = " ".join(dict.fromkeys(f"--approve {_spelt_out(call['name'])}" for call in calls))
    print(f"It was not run. Use `kancha chat` at a terminal to be asked, or add {options}.", file=sys.stderr)


def _needs_approval(call: Json) -> str:
    return f"This call to {_spelt_out(call['server_label'])} needs approval: {describe(call)}"


def _spelt_out(text: str) -> str:
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)
