from pathlib import Path
from textwrap import dedent

import pytest

from kancha.config.loader import load_config
from kancha.core.errors import ConfigError
from kancha.core.plugins import Registry

HEAD = "version: 1\nname: demo\n"


@pytest.fixture(scope="session")
def registry():
    return Registry()


@pytest.fixture
def load(tmp_path, monkeypatch, registry):
    """Loads text, which starts at line 3 after a version and a name, or bytes, which are the whole file."""
    monkeypatch.chdir(tmp_path)

    def load(content="", environ=None, **options):
        file = Path("kancha.yaml")
        file.write_bytes(content if isinstance(content, bytes) else (HEAD + dedent(content).lstrip("\n")).encode())
        return load_config(file, registry, environ=environ or {}, **options)

    return load


@pytest.fixture
def problems(load):
    """The lines of the error that loading gives."""

    def problems(*args, **options):
        with pytest.raises(ConfigError) as caught:
            load(*args, **options)
        return caught.value.message.splitlines()

    return problems
