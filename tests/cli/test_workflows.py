import ast
import asyncio
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.commands import kancha, serving, started
from tests.flows import write_flows

EXAMPLE = Path(__file__).parents[2] / "examples/approval"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write_flows(tmp_path / "my flows"))
    return Path.cwd()


def offered(text):
    """The arguments of each command that `text` tells the user to type."""
    return [shlex.split(line)[1:] for line in text.splitlines() if line.startswith("  kancha ")]


def filled(arguments, **values):
    return [re.sub(r"(?<==)[A-Z]+$", lambda blank: values[blank[0]], word) for word in arguments]


def until(child, text):
    while text not in (line := child.stderr.readline()):
        assert line, f"It ended without saying {text!r}."


def test_workflows_are_listed_and_drawn(folder):
    with serving(folder):
        assert re.search(
            r"shop +item=TEXT \[count=NUMBER\] \[tags=JSON\] +Packs an order\.\nask\n",
            kancha("workflows", "list").stdout,
        )
        assert json.loads(kancha("workflows", "list", "--json").stdout)["workflows"][1]["start"]["title"] == "Order"
        chart = kancha("workflows", "draw", "wired").stdout
        assert (chart.splitlines()[0], '["call"]' in chart, '[/"Settings"/]' in chart) == ("flowchart TD", True, True)


def test_fields_are_typed_by_the_schema_and_json_stays_one_document(folder):
    done = kancha("workflows", "run", "shop", "item=007", '{"count": 2}', 'tags=["a"]', "--json")
    assert json.loads(done.stdout)["result"] == {"item": "007", "count": 2, "tags": ["a"]}
    assert "Packed number=0\nPacked number=1\n" in done.stderr
    done = kancha("workflows", "run", "echo", "nap=0.5", "on=true", "zip=01", "version=1.10", "sum=a=b", 'n="4"')
    assert json.loads(done.stdout) == {"nap": 0.5, "on": True, "zip": "01", "version": "1.10", "sum": "a=b", "n": "4"}
    assert "printed by a step" in done.stderr


def test_event_text_stays_text(folder):
    text = "\x1b[2J\x9b[red]a[/red]\n  kancha runs delete x"
    with serving(folder):
        outputs = [
            kancha("workflows", "run", "echo", f"note={text}", "say=\x1b[2Jdone"),
            kancha("workflows", "run", "ask", f"prefix={text}", "--id", "asks"),
            kancha("runs", "show", "asks"),
            kancha("runs", "show", "asks", "--json"),
        ]
    for said in (done.stdout + done.stderr for done in outputs):
        assert ("\x1b" in said, "\x9b" in said, "[red]a[/red]" in said) == (False, False, True)
        assert all(words[1] == "send" for words in offered(said))


def test_the_offered_commands_answer_each_question_with_no_server(folder, tmp_path):
    said = kancha("workflows", "run", "twice", "--project", folder, cwd=tmp_path).stdout
    commands = dict(zip(re.findall(r'prefix="(\w+)', said), offered(said), strict=True))
    said = kancha(*filled(commands["Second"], BOOLEAN="no"), cwd=tmp_path).stdout
    assert offered(said) == [commands["First"]]
    done = kancha(*filled(commands["First"], BOOLEAN="true"), "note=12", cwd=tmp_path)
    assert json.loads(done.stdout) == [[True, "12"], [False, ""]]


def test_the_offered_command_meets_requirements_and_reaches_a_step(folder):
    with serving(folder) as (_, url):
        said = kancha("workflows", "run", "ask", """needs={"note": "it's 7"}""", "--url", url, "--api-key", "hush")
        (answer,) = offered(said.stdout)
        assert "hush" not in answer
        assert json.loads(kancha(*filled(answer, BOOLEAN="true")).stdout) == [True, "it's 7"]
        (answer,) = offered(kancha("workflows", "run", "greet").stdout)
        assert kancha(*filled(answer, TEXT="Ada")).stdout == "Hello, Ada\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_watch_resumes_a_run_whose_command_was_stopped(folder, stop):
    with started("workflows", "run", "gated", "hold=true", "--id", "held") as child:
        until(child, "the gate")
        child.send_signal(stop)
        said = child.stderr.read()
        assert child.wait() == (130 if stop == signal.SIGINT else -stop)
    assert offered(said) == [["runs", "watch", "held"]] * (stop == signal.SIGINT)
    (folder / "open").touch()
    assert kancha("runs", "watch", "held").stdout == "through\n"


def test_a_detached_run_waits_for_a_process(folder):
    done = kancha("workflows", "run", "echo", "nap=1", "say=up", "--detach")
    assert offered(done.stderr) == [["runs", "watch", done.stdout.strip()]]
    assert kancha(*offered(done.stderr)[0]).stdout == "up\n"


def test_a_failed_run_exits_with_1_and_can_be_retried(folder):
    said = kancha("workflows", "run", "gated", status=1).stderr
    assert re.search("error: The run .* failed.*ValueError: The gate is shut", said)
    (folder / "open").touch()
    assert kancha(*offered(said)[0]).stdout == "through\n"


def test_runs_are_listed_shown_forked_rewound_cancelled_and_deleted(folder):
    with serving(folder):
        kancha("workflows", "run", "ask", "--id", "one")
        shown = kancha("runs", "show", "one", "--journal").stdout
        position = re.search(r"(?m)^(\d+) .* waited +ask +Verdict", shown)[1]
        with started("runs", "watch", "one", "--until-end") as watcher:
            until(watcher, "Waiting")
            assert kancha("runs", "send", "one", "approved=true", "--detach").stdout == "one\n"
            assert json.loads(watcher.stdout.read()) == [True, ""]
        assert "waits for an answer" in kancha("runs", "fork", "one", position, "--id", "two").stdout
        assert json.loads(kancha("runs", "rewind", "one", position, "--json").stdout)["status"] == "waiting"
        kancha("runs", "cancel", "two")
        assert re.search(r"\ntwo +workflow +ask +cancelled .*\none .* waiting", kancha("runs", "list").stdout)
        kancha("runs", "delete", "two")
        assert json.loads(kancha("runs", "list", "--status", "cancelled", "--json").stdout) == {"runs": []}


def test_bad_input_is_named_and_harms_no_run(folder):
    with serving(folder):
        kancha("workflows", "run", "ask", "--id", "one")
        for words, told in [
            ("workflows run shopp", "Did you mean 'shop'"),
            ("workflows run shop count=2", "'item' is required"),
            ("workflows run shop item=fig count=many", "'count' is invalid"),
            ("workflows run shop item=fig cont=2", "Did you mean 'count'"),
            ("workflows run shop fig", "Write KEY=VALUE"),
            ("workflows run shop {item:fig}", "not valid JSON"),
            ("runs send one Verdikt approved=true", "declares no event 'Verdikt'"),
            ("runs send one approved=perhaps", "'approved' is invalid"),
            ("runs watch nobody", "There is no run 'nobody'"),
            ("runs fork one 999", "positions 1 to"),
            ("runs list --status done", "'status' is invalid"),
        ]:
            said = kancha(*words.split(), status=2).stderr
            assert (said[:7], said.count("\n"), told in said) == ("error: ", 1, True), said
        assert json.loads(kancha("runs", "send", "one", "approved=false").stdout) == [False, ""]
        assert "has completed" in kancha("runs", "send", "one", "approved=true", status=2).stderr


@pytest.mark.parametrize("words", ["serve --port 0", "config check", "workflows list"])
def test_a_module_that_fails_to_import_is_reported_with_file_and_line(folder, words):
    (folder / "flows.py").write_text("import json\n\nimport no_such_module\n")
    said = kancha(*words.split(), status=2).stderr
    assert re.search(r"kancha.yaml:\d+: workflows.echo: flows.py:3 failed on import: ModuleNotFoundError", said)


def test_the_approval_example_pays_once_across_a_kill(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "approval", ignore=shutil.ignore_patterns(".kancha", "ledger.txt"))
    ask, answer = (shlex.split(line) for line in re.findall(r"(?m)^kancha (.*)", (folder / "README.md").read_text()))
    with serving(folder) as (server, _):
        assert "Refund 120.00 for order A17?" in kancha(*ask, cwd=folder).stdout
        server.kill()
    with serving(folder):
        assert kancha(*answer, cwd=folder).stdout == "Refunded 120.00 for order A17.\n"
    assert (folder / "ledger.txt").read_text() == "held 120.00 for A17\npaid 120.00 for A17\n"


def test_the_manuals_server_and_client_work_together(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "approval", ignore=shutil.ignore_patterns(".kancha", "kancha.yaml"))
    manual = (EXAMPLE.parents[1] / "docs/serving-workflows.md").read_text()
    client, program = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    command = [sys.executable, "-c", program.replace("8321", "0")]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            client = client.replace("http://127.0.0.1:8321", re.search(r"http://\S+", server.stderr.readline())[0])
            asyncio.run(eval(compile(client, "manual", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {}))
        finally:
            server.kill()
    assert (folder / "ledger.txt").read_text().endswith("paid 120.00 for A17\n")
