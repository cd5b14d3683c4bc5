import pytest

from kancha.core.errors import DocumentError
from kancha.core.plugins import Registry
from kancha.knowledge.parsers import Parsers


@pytest.fixture(scope="session")
def parsers():
    return Parsers(Registry())


@pytest.fixture
def parse(parsers, tmp_path):
    def parse(filename, content):
        blob = tmp_path / "blob"
        blob.write_bytes(content.encode() if isinstance(content, str) else content)
        return parsers.parse(blob, filename)

    return parse


@pytest.fixture
def texts(parse):
    return lambda filename, content: [block.text for block in parse(filename, content)]


@pytest.fixture
def refusal(parse, capfd, recwarn):
    """The error for a bad file, which must be one line and the only thing said."""

    def refusal(filename, content):
        with pytest.raises(DocumentError) as raised:
            parse(filename, content)
        assert "\n" not in raised.value.message
        assert filename not in raised.value.message
        assert capfd.readouterr() == ("", "")
        assert not recwarn.list
        return raised.value

    return refusal
