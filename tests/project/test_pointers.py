import pytest

from kancha import ConfigError
from kancha.testing import Call, Say


@pytest.mark.parametrize(
    ("pointer", "code", "message"),
    [
        ("tools.py:go", "x = 1\nimport no_such_thing", r"tools.py:2 failed on import: ModuleNotFoundError"),
        ("tools.py:go", "\n\ndef go(:", r"tools.py:3 failed on import: SyntaxError"),
        ("tools.py:goo", "def go(): ...", r"no function 'goo'. Did you mean 'go'"),
        ("other.py:go", "", r"There is no file .*other.py"),
    ],
)
async def test_a_tool_that_cannot_be_loaded_is_blamed_with_both_lines(
    write_project, open_project, pointer, code, message
):
    (write_project() / "tools.py").write_text(code)
    with pytest.raises(ConfigError, match=rf"kancha.yaml:\d+: tools.go.python: .*{message}"):
        await open_project(tools={"go": {"python": pointer}})


async def test_a_tool_may_import_the_files_beside_it(write_project, open_project, model):
    (write_project() / "beside_the_tools.py").write_text("WORD = 'neighbour'")
    (write_project() / "tools.py").write_text("from beside_the_tools import WORD\ndef go(): return WORD")
    project = await open_project(
        tools={"go": {"python": "tools.py:go"}}, agents={"a": {"model": "default", "tools": ["go"]}}
    )
    model.add(Call("go"), Say("Done.", expect="neighbour"))
    assert (await project.agent("a").run("Go")).text == "Done."
