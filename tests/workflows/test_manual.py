import ast
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

PAGE = Path(__file__).parents[2] / "docs/workflows.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.mark.parametrize("code", EXAMPLES, ids=lambda code: re.search(r"(\w+)\(Workflow\)", code)[1])
async def test_the_examples_run(code, monkeypatch):
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    outcome = eval(compile(code, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
    assert inspect.isawaitable(outcome)
    await outcome
