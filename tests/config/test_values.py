import traceback
from pathlib import Path

import pytest

from kancha.config.values import Url
from kancha.core.errors import ConfigError

PROVIDER = "providers:\n  p:\n    type: openai\n    api_key: %s\n"
PLANTED = "hunter2"


def keep(name, content, folder=".kancha/secrets"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, name).write_bytes(content)


def test_a_key_is_literal_or_from_a_variable_or_a_file(load):
    keep("unix", b"from-file\n")
    keep("windows", "from-file\r\n".encode("utf-16"), "vault")
    texts = [PROVIDER % "literal", PROVIDER % "env:KEY", PROVIDER % "secret:unix"]
    texts.append(PROVIDER % "secret:windows" + "secrets: {path: vault}")
    keys = [load(text, {"KEY": "from-variable"}).config.providers["p"].api_key for text in texts]
    assert [key.reveal() for key in keys] == ["literal", "from-variable", "from-file", "from-file"]
    assert [str(key) for key in keys] == ["********", "env:KEY", "secret:unix", "secret:windows"]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("env:UNSET", "The variable UNSET is not set. Set it with `export UNSET=...`."),
        ("env:BLANK", "The variable BLANK is empty."),
        ("env:BROKEN", "The value of env:BROKEN holds a line break"),
        ("secret:absent", "absent. Write the value into it."),
        ("secret:blank", "blank is empty."),
        ("secret:../outside", "takes the name of a file in the secrets folder"),
        ("secret:/outside", "takes the name of a file in the secrets folder"),
        ("secret:..", "takes the name of a file in the secrets folder"),
        ("${KEY}", "Write env:NAME."),
        ("''", "The value is empty."),
    ],
)
def test_an_unusable_key_gives_its_line_and_the_next_step(problems, written, message):
    keep("blank", b"\n")
    keep("outside", b"x", ".kancha")
    [problem] = problems(PROVIDER % written, {"BLANK": "", "BROKEN": "a\nb"})
    assert problem.startswith("kancha.yaml:6: providers.p.api_key: ")
    assert message in problem


@pytest.mark.parametrize("url", ["localhost:11434", "ftp://host", "http://", "http://host:port", "http://[::1"])
def test_a_url_is_http_or_https(problems, url):
    for text in (f"base_url: '{url}'", "base_url: env:URL"):
        assert "is not an http or https URL" in problems(PROVIDER % f"k\n    {text}", {"URL": url})[0]


def test_an_unresolved_reference_is_never_sent_as_the_key(load):
    key = load(PROVIDER % "env:UNSET", resolve=False).config.providers["p"].api_key
    with pytest.raises(ConfigError, match="never resolved"):
        key.reveal()


def test_a_url_shows_all_but_its_credentials():
    assert str(Url("http://host:1/v1")) == "http://host:1/v1"
    assert str(Url("https://ana:p@ss@host/v1?to=a@b&key=k")) == "https://********@host/v1?********"


@pytest.mark.parametrize("key", [PLANTED, "env:KEY", "secret:key"])
@pytest.mark.parametrize("url", [f"http://ana:{PLANTED}@host/v1", f"http://host/v1?key={PLANTED}", "env:URL"])
def test_no_view_of_a_config_holds_a_secret(load, key, url):
    keep("key", PLANTED.encode())
    loaded = load(PROVIDER % f"{key}\n    base_url: {url}", {"KEY": PLANTED, "URL": f"http://{PLANTED}"})
    config = loaded.config
    assert PLANTED in config.providers["p"].base_url.reveal()
    assert PLANTED not in f"{loaded} {loaded.tree} {config} {config.model_dump()} {config.model_dump_json()}"


@pytest.mark.parametrize(
    "text",
    [
        *(PROVIDER % form for form in ["'@@", "*@@", "!@@ x", "[@@]", "@@: x", "env:sk-@@", '"@@\\n"', '"@@\\q"']),
        PROVIDER % "@@\n    api_key: @@",
        PROVIDER % "k\n    base_url: ftp://ana:@@@host",
        PROVIDER % "k\n    timeout: @@",
        "providers: {p: @@}",
        "providers: @@",
        "providers: {p: {type: openai, api_key:@@}}",
        "providers: {p: {type: openai, api_key: abc,@@}}",
        "providers:\n  p:\n    type: openai\n      api_key:@@",
        "agents: {a: {model: 'http://ana:@@@host'}}",
    ],
)
def test_no_error_holds_a_secret(load, text):
    with pytest.raises(ConfigError) as caught:
        load(text.replace("@@", PLANTED))
    assert PLANTED not in "".join(traceback.format_exception(caught.value))
