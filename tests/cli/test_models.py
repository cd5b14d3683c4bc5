import json
import signal
import subprocess
import sys

import pytest

from tests.models.local.hub import serve_hub
from tests.models.local.probes import children, is_alive

COMMAND = [sys.executable, "-m", "kancha", "models"]


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KANCHA_PROJECT", raising=False)
    with serve_hub(monkeypatch, tmp_path / "home") as hub:
        hub.repos["acme/m"] = {"m-Q8_0.gguf": b"x" * 2_000_000}
        yield hub


def models(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=60)


def test_pull_list_and_remove_with_no_project(tmp_path):
    pulled = models("pull", "local/acme/m:Q8_0", "--json")
    assert json.loads(pulled.stdout)["size"] == 2_000_000
    assert pulled.stderr.startswith("Downloading m:Q8_0: ")

    listed = json.loads(models("list", "--json").stdout)["models"]
    assert {entry["name"]: entry["size"] for entry in listed if entry["path"]} == {
        "local/acme/m/m-Q8_0.gguf": 2_000_000
    }

    assert models("remove", "acme/m/m-Q8_0.gguf").stdout == "Removed local/acme/m/m-Q8_0.gguf (2.0 MB).\n"
    assert not (tmp_path / "home/models/acme").exists()


def test_list_shows_a_projects_names_without_its_secrets(tmp_path):
    (tmp_path / "kancha.yaml").write_text(
        "version: 1\nname: demo\n"
        "providers: {openai: {type: openai, api_key: 'env:NOT_SET'}, local: {parallel: 1}}\n"
        "models: {smart: {use: [openai/gpt-5, local/auto]}}\n"
        "agents: {helper: {model: smart}}\n"
    )
    rows = [" ".join(line.split()) for line in models("list").stdout.splitlines()]
    assert "local/all-MiniLM-L6-v2 embedding not downloaded" in rows
    assert rows[-2:] == ["smart alias openai/gpt-5, then local/auto", "helper agent smart"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["pull", "atuo"], 2, "Did you mean 'auto'?"),
        (["pull", "Qwen3-1.7B"], 3, "HTTP 403"),
        (["remove", "acme/m"], 2, "has not been downloaded"),
        (["remove", "../.."], 2, "is not a model on the hub"),
    ],
)
def test_a_failure_is_one_line(arguments, code, words):
    result = models(*arguments)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (code, "")
    assert words in line


def test_ctrl_c_stops_a_download_and_leaves_nothing(hub, tmp_path):
    hub.may_finish.clear()
    with subprocess.Popen([*COMMAND, "pull", "acme/m"], stderr=subprocess.PIPE, text=True) as command:
        assert hub.half_sent.wait(30)
        [download] = children(command.pid)
        command.send_signal(signal.SIGINT)
        assert "Traceback" not in command.communicate(timeout=5)[1]
    assert not is_alive(download)
    assert not list((tmp_path / "home/models/.partial").iterdir())


def test_an_agent_or_alias_stands_for_its_local_model(tmp_path):
    (tmp_path / "kancha.yaml").write_text(
        "version: 1\nname: demo\nproviders: {openai: {type: openai, api_key: 'env:NOT_SET'}}\n"
        "models: {hosted: openai/gpt-5, smart: [hosted, 'local/acme/m:Q8_0']}\nagents: {helper: {model: smart}}\n"
    )
    assert models("pull", "helper").stdout.startswith("local/acme/m/m-Q8_0.gguf is ready")
    assert models("remove", "smart").stdout.startswith("Removed local/acme/m/m-Q8_0.gguf")
    assert "uses openai/gpt-5, which is not a local model" in models("pull", "hosted").stderr
