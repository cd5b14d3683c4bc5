import pytest

from kancha.core.errors import ConfigError
from kancha.core.plugins import Registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(entry, code=""):
        info = tmp_path / "outside-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: outside\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[kancha.parsers]\n{entry}\n")
        (tmp_path / f"{entry.split()[-1].partition(':')[0]}.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_plugins_and_built_ins_come_in_by_one_door(install):
    install("quipu = quipu_parser:parse", "parse = 'found'")
    assert {"pdf", "quipu"} <= set(Registry().names("parsers"))
    assert Registry().load("parsers", "quipu") == "found"


def test_two_plugins_of_one_name_are_an_error(install):
    install("pdf = other_pdf:parse")
    with pytest.raises(ConfigError, match=r"Two parsers are named 'pdf'.*other_pdf"):
        Registry().names("parsers")


def test_a_broken_plugin_is_named(install):
    install("quipu = broken_parser:parse", "raise ValueError('knot')")
    with pytest.raises(ConfigError, match=r"'quipu'.*failed to load: knot"):
        Registry().load("parsers", "quipu")
