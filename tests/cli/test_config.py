import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kancha.cli.main import app
from kancha.core.errors import ConfigError

CONFIG = """\
version: 1
name: demo
providers:
  hosted: {type: openai, api_key: env:HOSTED_KEY}
  lab: {type: openai-compatible, base_url: "http://ana:hunter2@127.0.0.1:1/v1", api_key: hunter2}
models:
  gpt-4.1: lab/small
agents:
  helper: {model: gpt-4.1, instructions: "[bold]Be brief[/wrong] :smile:"}
server: {port: 9000}
"""


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KANCHA_PROJECT", raising=False)
    monkeypatch.delenv("HOSTED_KEY", raising=False)
    (tmp_path / "kancha.yaml").write_text(CONFIG)
    return tmp_path / "kancha.yaml"


def config(*arguments, **environ):
    return CliRunner().invoke(app, ["config", *arguments], env=environ, catch_exceptions=False).stdout


def test_show_gives_each_value_and_its_origin_though_a_reference_is_unset():
    lines = [" ".join(line.split()) for line in config("show", KANCHA_NAMESPACE="team").splitlines()]
    assert {
        'namespace: "team" # KANCHA_NAMESPACE',
        'providers.hosted.api_key: "env:HOSTED_KEY" # kancha.yaml:4',
        'agents.helper.instructions: "[bold]Be brief[/wrong] :smile:" # kancha.yaml:9',
        'server.host: "127.0.0.1" # default',
    } <= set(lines)


def test_show_as_json_from_another_folder(file, monkeypatch):
    monkeypatch.chdir(file.anchor)
    shown = json.loads(config("show", "--json", "--project", str(file.parent)))
    assert (shown["file"], shown["config"]["server"]["port"]) == (str(file), 9000)
    assert shown["origins"]["server.port"].endswith("kancha.yaml:10")


def test_explain_tells_what_a_value_overrode():
    environ = {"KANCHA_SERVER": "{port: 1}", "KANCHA_SERVER__PORT": "2"}
    assert json.loads(config("explain", "server.port", "--json", **environ)) == {
        "key": "server.port",
        "value": 2,
        "origin": "KANCHA_SERVER__PORT",
        "overrode": [{"value": 1, "origin": "KANCHA_SERVER"}, {"value": 9000, "origin": "kancha.yaml:10"}],
        "description": "The port to listen on; 0 takes any free one.",
        "required": False,
        "default": 8321,
        "variable": "KANCHA_SERVER__PORT",
    }


def test_explain_takes_a_name_with_dots():
    text = config("explain", "models.gpt-4.1.use", KANCHA_MODELS__GPT_4_1="lab/big")
    assert 'overrode  ["lab/small"] from kancha.yaml:7' in text


def test_explain_works_on_every_key_and_section():
    keys = json.loads(config("show", "--json"))["origins"]
    for key in {*keys, "providers", "providers.lab", "agents.helper", "server", "secrets"}:
        assert json.loads(config("explain", key, "--json"))["description"]


def test_explain_knows_the_built_in_provider():
    found = json.loads(config("explain", "providers.local.context_tokens", "--json"))
    assert (found["value"], found["default"], found["origin"]) == (4096, 4096, "default")


def test_explain_points_to_the_nearest_key():
    with pytest.raises(ConfigError, match=r"Did you mean 'server\.port'"):
        config("explain", "server.prot")


@pytest.mark.parametrize("key", ["providers", "providers.lab", "providers.lab.api_key", "providers.lab.base_url"])
def test_secrets_stay_hidden_even_once_overridden(key):
    environ = {"HOSTED_KEY": "hunter2", "KANCHA_PROVIDERS__LAB": "{api_key: hunter2, base_url: 'http://h?hunter2'}"}
    for command in (["show"], ["show", "--json"], ["explain", key], ["explain", key, "--json"]):
        assert "hunter2" not in config(*command, **environ)


def test_check_passes_a_sound_project(file):
    assert config("check", HOSTED_KEY="k") == f"{file} is valid.\n"


def test_check_looks_at_dataset_paths_and_tools(file):
    file.write_text(CONFIG + "knowledge: {k: }\ndatasets: {d: {path: docs, knowledge: k}}\n")
    with pytest.raises(ConfigError, match=r"kancha\.yaml:12: datasets\.d\.path"):
        config("check", HOSTED_KEY="k")
    Path("tools.py").write_text("")
    file.write_text(CONFIG + "tools: {t: {python: 'tools.py:absent'}}\n")
    with pytest.raises(ConfigError, match=r"kancha\.yaml:11: tools\.t"):
        config("check", HOSTED_KEY="k")


def test_a_failed_check_exits_with_2_and_lists_its_problems():
    done = subprocess.run([sys.executable, "-m", "kancha", "config", "check", "--json"], capture_output=True, text=True)
    [problem] = json.loads(done.stdout)["problems"]
    assert problem.startswith("kancha.yaml:4: providers.hosted.api_key: The variable HOSTED_KEY is not set.")
    assert (done.returncode, done.stderr) == (2, f"error: {problem}\n")


def test_schema_needs_no_project(file):
    file.unlink()
    schema = json.loads(config("schema"))
    assert schema["required"] == ["version", "name"]
    assert schema["$defs"]["OpenAISettings"]["properties"]["api_key"]["description"]
