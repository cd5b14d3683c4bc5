import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kancha.cli.main import app
from kancha.config.loader import load_config
from kancha.core.errors import ConfigError, UnavailableError
from kancha.core.plugins import Registry

URL = "http://127.0.0.1:11434/v1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    return tmp_path


def init(*arguments):
    return CliRunner().invoke(app, ["init", *arguments], catch_exceptions=False).stdout


def written(folder=".", **environ):
    return load_config(Path(folder, "kancha.yaml"), Registry(), environ=environ).config


def test_a_new_project_loads_and_names_its_model():
    said = init("Équipe [RH] 2")
    config = written("Équipe [RH] 2")
    helper, [dataset] = config.agents["helper"], config.datasets.values()
    assert config.name == "equipe-rh-2"
    assert config.models[helper.model].use == ["local/auto"]
    assert helper.knowledge == [dataset.knowledge]
    assert [file.name for file in dataset.path.iterdir()] == ["welcome.md"]
    assert Path("Équipe [RH] 2/.gitignore").read_text() == ".kancha/\n"
    assert "  cd 'Équipe [RH] 2'\n  kancha ask " in said


def test_a_compatible_server_takes_one_line():
    init("--model", "ollama/qwen3:8b", "--base-url", URL)
    ollama = written().providers["ollama"]
    assert (ollama.type, ollama.base_url.reveal(), ollama.api_key) == ("openai-compatible", URL, None)
    assert written().models["default"].use == ["ollama/qwen3:8b"]


def test_openai_takes_its_key_from_the_usual_variable():
    assert "export OPENAI_API_KEY=..." in json.loads(init("--model", "openai/gpt-5", "--json"))["next"]
    assert written(OPENAI_API_KEY="k").providers["openai"].api_key.reveal() == "k"


def test_another_variable_can_hold_the_key():
    init("--project", "app", "--model", "lab/x", "--base-url", URL, "--api-key-env", "LAB_KEY")
    assert written("app", LAB_KEY="k").providers["lab"].api_key.reveal() == "k"


@pytest.mark.parametrize("model", ["null/a: b", "no/#x", 'p/"{x}\\', "p/a\nb", "p/x:", "p/模型😀"])
def test_text_survives_the_trip_through_yaml(model):
    init("--name", "null", "--model", model, "--base-url", URL)
    assert (written().name, written().models["default"].use) == ("null", [model])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "ollama/qwen3"], "needs its URL. Add --base-url"),
        (["--model", "qwen3"], "takes PROVIDER/MODEL"),
        (["--base-url", URL], "A local model has no URL"),
        (["--model", "lab/x", "--base-url", "localhost:11434"], "not an http or https URL"),
        (["--model", "openai/x", "--api-key-env", "gsk_hunter2"], "takes the name of a variable"),
        (["--name", "my project"], "cannot be part of a URL"),
        (["a", "--project", "b"], "given twice"),
    ],
)
def test_bad_options_write_nothing(folder, arguments, message):
    with pytest.raises(ConfigError, match=message):
        init(*arguments)
    assert list(folder.iterdir()) == []


def test_an_existing_project_is_left_alone(folder):
    Path("kancha.yaml").write_text("mine")
    with pytest.raises(ConfigError, match="already exists"):
        init()
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"kancha.yaml": "mine"}


@pytest.mark.parametrize(("before", "after"), [("build", "build\n.kancha/\n"), ("/.kancha\n", "/.kancha\n")])
def test_existing_documents_and_ignores_are_kept(before, after):
    Path("docs").mkdir()
    Path("docs/welcome.md").write_text("mine")
    Path(".gitignore").write_text(before)
    init()
    assert (Path("docs/welcome.md").read_text(), Path(".gitignore").read_text()) == ("mine", after)


def test_a_folder_that_cannot_be_made_gives_one_line():
    Path("taken").touch()
    with pytest.raises(UnavailableError, match="Cannot use taken"):
        init("taken")
