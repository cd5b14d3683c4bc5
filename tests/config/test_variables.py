import pytest

AGENT = "agents:\n  Help-Desk: {model: local/x, max_turns: 3}\n"


def test_a_name_matches_whatever_its_case_or_hyphens(load):
    agents = load(AGENT, {"KANCHA_AGENTS__HELP_DESK__MODEL": "local/y"}).config.agents
    assert [(name, agent.model, agent.max_turns) for name, agent in agents.items()] == [("Help-Desk", "local/y", 3)]


@pytest.mark.parametrize("text", ["Note: be brief # always", "[1, 2", "null", ""])
def test_text_is_not_read_as_yaml(load, text):
    config = load(AGENT, {"KANCHA_AGENTS__HELP_DESK__INSTRUCTIONS": text}).config
    assert config.agents["Help-Desk"].instructions == text


def test_a_narrow_variable_wins_over_a_whole_mapping(load):
    server = load("", {"KANCHA_SERVER__PORT": "2", "KANCHA_SERVER": "{host: localhost, port: 1}"}).config.server
    assert (server.host, server.port) == ("localhost", 2)


def test_variables_alone_can_declare_a_provider(load):
    settings = {"API_KEY": "*007", "BASE_URL": "http://127.0.0.1:1", "TIMEOUT": "2.5", "TYPE": "openai-compatible"}
    lab = load("", {f"KANCHA_PROVIDERS__LAB__{key}": value for key, value in settings.items()}).config.providers["lab"]
    assert (lab.api_key.reveal(), lab.timeout) == ("*007", 2.5)


def test_other_variables_are_not_config(load):
    environ = dict.fromkeys(["KANCHA_PROJECT", "KANCHA_HOME", "KANCHA_URL", "KANCHA_PORT", "SERVER__PORT"], "{")
    assert load("", environ).config == load().config


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("KANCHA_SERVER__PROT", "1", "Did you mean 'port'?"),
        ("KANCHA_SERVR__PORT", "1", "Did you mean 'server'?"),
        ("KANCHA_AGENTS__HELPDESK__MODEL", "local/y", "Did you mean 'Help-Desk'?"),
        ("KANCHA_SERVER__PORT", "http", "must be a whole number, not 'http'"),
        ("KANCHA_SERVER", "{port: 1", "not valid YAML"),
        ("KANCHA_SERVER__", "1", "an empty part"),
        ("KANCHA_AGENTS__HELP_DESK__TOOLS__0", "x", "Set KANCHA_AGENTS__HELP_DESK__TOOLS."),
        ("KANCHA_AGENTS__HELP_DESK__TOOLS", "[clock]", "no tool 'clock'"),
    ],
)
def test_a_mistake_names_the_variable(problems, name, value, message):
    [problem] = problems(AGENT, {name: value})
    assert problem.startswith(f"{name}: ")
    assert problem.count(f"{name}: ") == 1
    assert message in problem


def test_a_name_that_fits_two_keys_is_refused(problems):
    [problem] = problems("models: {a-b: local/x, a_b: local/y}", {"KANCHA_MODELS__A_B": "local/z"})
    assert "could mean 'a-b' or 'a_b'" in problem


def test_one_variable_can_declare_a_provider(load):
    environ = {"KANCHA_PROVIDERS__LAB": '{"type": "openai-compatible", "base_url": "http://127.0.0.1:1/v1"}'}
    assert load("", environ).config.providers["lab"].base_url.reveal() == "http://127.0.0.1:1/v1"


def test_the_built_in_provider_takes_a_mapping_without_being_declared(load):
    assert list(load("", {"KANCHA_PROVIDERS__LOCAL__FILES": "{mine: x.gguf}"}).config.providers["local"].files) == [
        "mine"
    ]
