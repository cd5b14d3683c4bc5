import codecs

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kancha.core.errors import ConfigError

TEXT = "version: 1\nname: demo\nagents:\n  helper:\n    model: local/auto\n    instructions: |\n      Olá\n      你好\n"


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    ],
    ids=["bom", "crlf", "utf-16-le", "utf-16-be"],
)
def test_a_file_reads_the_same_however_an_editor_saved_it(load, saved):
    loaded = load(saved)
    assert loaded.config.agents["helper"].instructions == "Olá\n你好\n"
    assert loaded.origin(("agents", "helper", "model")).line == 5


def test_empty_sections_take_their_defaults(load):
    config = load("providers:\nagents:\nserver:\nknowledge:\n  docs:\n    retrieval:\n").config
    assert (config.agents, config.server.port, config.knowledge["docs"].retrieval.top_k) == ({}, 8321, 5)


@pytest.mark.parametrize("text", ["2024", "1.10", "007", "true", "2024-01-31", "0x_", "="])
def test_text_is_taken_as_written(load, text):
    assert load(f"agents:\n  a: {{model: local/x, instructions: {text}}}").config.agents["a"].instructions == text


def test_numbers_may_be_in_quotes(load):
    assert load(b'{"version": "1", "name": "demo", "server": {"port": "80"}}').config.server.port == 80


def test_anchors_and_merges_share_settings(load):
    agents = load("agents:\n  a: &a {model: local/x, max_turns: 2}\n  b: {max_turns: 3, <<: *a}").config.agents
    assert (agents["b"].model, agents["b"].max_turns) == ("local/x", 3)


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("server:\n\tport: 1", 4, "a tab"),
        ("namespace:\xa0x\nserver:", 3, "no-break space"),
        ("server:\n\xa0\xa0port: 1", 4, "no-break space"),
        (b"```yaml\nversion: 1\n", 1, "Markdown fence"),
        ("server:\n  port: 1\n    host: x", 5, "indentation"),
        ("server:\n  port: 1\n host: x", 5, "indentation"),
        ("namespace: 'open\nserver:\n  port: 1\n", 3, "quote is never closed"),
        ("server: {port: 1\nruns:\n  content: true", 3, "'{' is never closed"),
        ("namespace\nserver:\n", 3, "colon and a space"),
        ('secrets: {path: "C:\\keys"}', 3, "single quotes"),
        ("models:\n  *: local/x", 4, "quotes"),
        ("namespace: {{ team }}", 3, "A key must be text"),
        ("namespace: !env TEAM", 3, "tags are not read"),
        ("---\nname: other", 3, "second document"),
        ("server: {<<: 1}", 3, "takes a mapping"),
        ("server: 1\n\0", 4, "control character"),
        ("name: again", 3, "already set at kancha.yaml:2"),
        ("server: " + "[" * 100 + "]" * 100, 3, "nested more than 64"),
        ("server: &loop {port: *loop}", 3, "anchor holds itself"),
        (b"version: 1\nname: caf\xe9\n", 2, "Save the file as UTF-8"),
        (b"- version\n", 1, "not a mapping"),
        (b"version: 2\nholograms: {}\n", 1, "Upgrade Kancha"),
    ],
)
def test_a_malformed_file_gives_its_line_and_cause(problems, content, line, words):
    [problem] = problems(content)
    assert problem.startswith(f"kancha.yaml:{line}: ")
    assert words in problem


@pytest.mark.parametrize("content", [b"", b"# Nothing yet.\n", b"---\n"])
def test_an_empty_file_says_how_to_start(problems, content):
    assert "is empty. Start it with the lines `version: 1`" in problems(content)[0]


def test_a_file_past_a_limit_is_refused(problems):
    assert "larger than 256 KB" in problems("#" * 300_000)[0]
    doubling = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    assert "more than 50,000 values" in problems(doubling)[0]


KEYS = "providers models agents knowledge datasets tools secrets local type use model path python output_schema $ref"
WORDS = st.sampled_from([*KEYS.split(), "openai", "api_key", "base_url", "env:X", "local/x", "", "*", "#", "~", "\0"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
)


@settings(deadline=None, suppress_health_check=list(HealthCheck))
@given(overrides=st.dictionaries(WORDS, VALUES), tail=st.text(" \n\t:-[]{},&*!|>'\"%?#<a1\\", max_size=12))
def test_any_input_loads_or_is_a_config_error(load, overrides, tail):
    for attempt in (lambda: load(overrides=overrides), lambda: load(f"namespace: {tail}")):
        try:
            attempt()
        except ConfigError as error:
            assert error.message  # noqa: PT017
