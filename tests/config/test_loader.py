import subprocess
import sys
from pathlib import Path

import pytest

from kancha.config.loader import find_project, load_config, require_project
from kancha.config.schema import AgentConfig
from kancha.core.errors import ConfigError


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KANCHA_PROJECT", raising=False)
    return tmp_path


def project(folder):
    folder.mkdir(exist_ok=True)
    (folder / "kancha.yaml").write_text("version: 1\nname: demo\n")
    return folder / "kancha.yaml"


def test_a_project_is_found_by_argument_then_variable_then_walking_up(empty, monkeypatch):
    above, named, given = project(empty), project(empty / "named"), project(empty / "given")
    (empty / "a/b").mkdir(parents=True)
    monkeypatch.chdir(empty / "a/b")
    assert find_project(None) == above
    monkeypatch.setenv("KANCHA_PROJECT", str(named.parent))
    assert find_project(None) == named
    assert find_project(Path("../../given")) == find_project(given) == given


def test_a_named_folder_is_not_walked_up_from(empty, monkeypatch):
    project(empty)
    (empty / "inner").mkdir()
    with pytest.raises(ConfigError, match=r"no kancha\.yaml at .*inner"):
        find_project(empty / "inner")
    monkeypatch.setenv("KANCHA_PROJECT", "nowhere")
    with pytest.raises(ConfigError, match="which KANCHA_PROJECT names"):
        find_project(None)


def test_a_missing_project_gives_the_next_step(empty):
    assert find_project(None) is None
    with pytest.raises(ConfigError, match="kancha init"):
        require_project(None)
    (empty / "kancha.yml").touch()
    with pytest.raises(ConfigError, match=r"Rename kancha\.yml"):
        require_project(None)


def test_without_a_file_the_config_is_variables_and_overrides(empty, registry):
    overrides = {"agents": {"ask": AgentConfig(model="local/auto")}}
    loaded = load_config(None, registry, overrides=overrides, environ={"KANCHA_SERVER__PORT": "1"})
    assert (loaded.file, loaded.root) == (None, empty)
    assert (loaded.config.agents["ask"].model, loaded.config.server.port) == ("local/auto", 1)


def test_overrides_beat_variables_which_beat_the_file(load):
    text, environ, port = "server: {host: localhost, port: 1}", {"KANCHA_SERVER__PORT": "2"}, ("server", "port")
    stages = [load(), load(text), load(text, environ), load(text, environ, overrides={"server": {"port": 3}})]
    assert [(loaded.config.server.port, str(loaded.origin(port))) for loaded in stages] == [
        (8321, "default"),
        (1, "kancha.yaml:3"),
        (2, "KANCHA_SERVER__PORT"),
        (3, "flag or argument"),
    ]
    assert stages[-1].config.server.host == "localhost"


def test_a_flag_that_was_not_given_overrides_nothing(load):
    server = load("server: {port: 1}", overrides={"server": {"host": None, "port": None}}).config.server
    assert (server.host, server.port) == ("127.0.0.1", 1)


def test_a_higher_layer_can_blame_a_key(load):
    loaded = load("tools:\n  clock:\n    python: tools.py:clock", {"KANCHA_SERVER__HOST": "::1"})
    assert loaded.error(("tools", "clock", "python"), "No.").message == "kancha.yaml:5: tools.clock.python: No."
    assert loaded.error(("tools", "clock", "timeout"), "No.").message == "kancha.yaml:4: tools.clock.timeout: No."
    assert loaded.error(("server", "host"), "No.").message == "KANCHA_SERVER__HOST: server.host: No."


def test_dataset_paths_start_at_the_file(tmp_path, monkeypatch, registry):
    monkeypatch.setenv("HOME", "/home/ana")
    file = project(tmp_path / "project")
    datasets = {name: {"path": path, "knowledge": "k"} for name, path in {"a": "../x", "b": "~/y", "c": "~$z"}.items()}
    config = load_config(file, registry, overrides={"knowledge": {"k": {}}, "datasets": datasets}, environ={}).config
    paths = [dataset.path for dataset in config.datasets.values()]
    assert paths == [tmp_path / "x", Path("/home/ana/y"), file.parent / "~$z"]


def test_an_alias_has_short_forms(load):
    loaded = load("""
        models:
          a: local/x
          b: [a, local/y]
          c: {use: b}
          "gpt-*": {use: [c]}
        agents:
          helper: {model: gpt-5}
    """)
    assert [alias.use for alias in loaded.config.models.values()] == [["local/x"], ["a", "local/y"], ["b"], ["c"]]
    assert loaded.origin(("models", "b", "use")).line == 5


def test_each_provider_has_the_settings_of_its_type(load, registry):
    providers = load("providers:\n  local:\n  hosted: {type: openai, api_key: k}").config.providers
    assert type(providers["local"]) is registry.load("providers", "local").Settings
    assert type(providers["hosted"]) is registry.load("providers", "openai").Settings
    assert providers["local"].type == "local"


def test_loading_imports_no_plugin_that_the_file_does_not_declare(load):
    load("agents: {helper: {model: local/auto}}")
    script = (
        "import sys; from pathlib import Path; from kancha.config.loader import Registry, load_config;"
        "load_config(Path('kancha.yaml'), Registry(), environ={});"
        "assert not {'jsonschema', 'aiohttp', 'kancha.models'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
