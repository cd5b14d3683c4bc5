import pytest


def test_all_problems_come_at_once_in_the_order_of_the_file(problems):
    text = """
        server: {prot: 1}
        providers:
          lab: {type: openai-compatible, base_url: "http://127.0.0.1:1", timout: 5}
        agents:
          helper:
            modle: lab/x
            max_turns: many
            tools:
              - clock
    """
    assert problems(text) == [
        "kancha.yaml:3: server.prot: Unknown key. Did you mean 'port'?",
        "kancha.yaml:5: providers.lab.timout: Unknown key. Did you mean 'timeout'?",
        "kancha.yaml:8: agents.helper.modle: Unknown key. Did you mean 'model'?",
        "kancha.yaml:9: agents.helper.max_turns: This must be a whole number, not 'many'.",
        "kancha.yaml:11: agents.helper.tools.0: There is no tool 'clock'. Add it under tools.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "agents: {a: }",
            "agents.a: The key 'model' is missing. Add it, such as `model: local/auto`, or a `workflow`.",
        ),
        ("agents: [a]", "agents: This must be a mapping of keys to values, not a list."),
        ("agents: {a: local/x}", "agents.a: This must be a mapping of keys to values, not 'local/x'."),
        ("agents: {a: {model: [x]}}", "agents.a.model: This must be text, not a list."),
        ("agents: {a: {model: local/x, tools: t}}", "agents.a.tools: This must be a list, such as [a, b], not 't'."),
        ("agents: {a: {model: local/x, temperature: .nan}}", "temperature: This must be a number, not nan."),
        ("server: {port: 70000}", "server.port: This must be at most 65535, not 70000."),
        ("server: {port: true}", "server.port: This must be a whole number, not 'true'."),
        ("runs: {content: maybe}", "runs.content: This must be true or false, not 'maybe'."),
        ("knowledge: {k: {retrieval: {mode: x}}}", "mode: This must be 'hybrid', 'dense' or 'bm25', not 'x'."),
        ("models: {a: []}", "models.a.use: This must be a list of at least 1, not an empty list."),
        ("secrets: {path: ''}", "secrets.path: This is not a path."),
        ("server: {port:1}", "server.port...: Unknown key. Put a space after the colon."),
        ("guardrails: {}", "guardrails: Unknown key."),
        ("tools: {t: {python: a.py:b, mcp: {command: [a]}}}", "tools.t: A tool needs exactly one of"),
        ("tools: {t: {mcp: {}}}", "tools.t.mcp: An MCP server needs exactly one of command and url."),
        ("tools: {t: {mcp: {command: uvx a}}}", "tools.t.mcp.command: This must be a list"),
        ("tools: {t: {mcp: {command: [a], headers: {A: b}}}}", "`headers` with `url`"),
        ("tools: {t: {mcp: {command: [a], env: {A: env:UNSET}}}}", "mcp.env.A: The variable UNSET is not set."),
        ("tools: {t: {mcp: {url: 'http://a', headers: {A: Bearer env:B}}}}", "has a reference inside it"),
        ("tools: {t: {mcp: {url: 'http://a', headers: {Host: b}}}}", "Kancha sets the header Host itself."),
        ("web_search: {type: brave}", "web_search: The key 'api_key' is missing."),
        ("web_search: {type: searxng}", "web_search: The key 'base_url' is missing."),
        ("network: {allow_private: ['http://a']}", "network.allow_private.0: This is not a host"),
        ("network: {allow_private: [10.0.0.1/8]}", "network.allow_private.0: This is not a host"),
        ("network: {allow_private: ['*.corp']}", "network.allow_private.0: This is not a host"),
        ("providers: {p: {}}", "providers.p: The key 'type' is missing. Choose from: "),
        ("providers: {p: {type: opnai}}", "Did you mean 'openai'?"),
        ("providers: {p: {type: openai}}", "providers.p: The key 'api_key' is missing."),
        ("providers: {p: {type: openai-compatible}}", "providers.p: The key 'base_url' is missing."),
        ("providers: {local: {thread: 1}}", "providers.local.thread: Unknown key. Did you mean 'threads'?"),
    ],
)
def test_a_value_that_does_not_fit_the_schema_is_put_in_plain_words(problems, text, message):
    [problem] = problems(text)
    assert problem.startswith("kancha.yaml:3: ")
    assert message in problem


@pytest.mark.parametrize(
    "text",
    [
        "tools: {t: {mcp: {url: 'http://a', headers: {Authorization:Bearer hunter2}}}}",
        "tools: {t: {mcp: {url: 'http://a', headers: hunter2}}}",
        "tools: {t: {mcp: {command: [a], env: {KEY=hunter2}}}}",
        "web_search: {type: brave, api_key:hunter2}",
    ],
)
def test_a_slip_near_a_credential_does_not_print_it(problems, text):
    assert "hunter2" not in "".join(problems(text))


def test_an_mcp_servers_values_may_be_references(load):
    text = "tools: {t: {mcp: {command: [a, 80], env: {KEY: env:MINE, DEBUG: true}}}}"
    mcp = load(text, {"MINE": "hunter2"}).config.tools["t"].mcp
    assert (mcp.command, [value.reveal() for value in mcp.env.values()]) == (["a", "80"], ["hunter2", "true"])
    assert "hunter2" not in mcp.model_dump_json()


def test_version_and_name_are_required(problems):
    assert [problem.split(". ")[0] for problem in problems(b"namespace: x")] == [
        "kancha.yaml:1: The key 'version' is missing",
        "kancha.yaml:1: The key 'name' is missing",
    ]


def test_a_key_cannot_break_the_line_or_steer_the_terminal(problems):
    assert problems('agents: {"a\\n\\e[2J": {model: local/x}}')[0].startswith("kancha.yaml:3: agents.a\\n\\x1b[2J: ")
