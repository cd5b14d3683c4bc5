import ast
import asyncio
import inspect
import re
import shutil
from pathlib import Path

import openai
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    codes = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [pytest.param(code, id=str(number)) for number, code in enumerate(codes, 1)]


@pytest.mark.parametrize("code", examples("python.md"))
async def test_the_examples_run(code, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns(".kancha"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KANCHA_MODELS__DEFAULT", "local/SmolLM2-135M-Instruct")
    names = {}
    if inspect.isawaitable(outcome := eval(compile(code, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)):
        await outcome
    assert "assert " in code or names["reply"].citations


@pytest.mark.parametrize("code", examples("responses.md"))
async def test_the_examples_of_responses_run(code, server, model):
    model.add(*["Ana."] * len(re.findall(r"responses\.(?:create|compact|connect)\(", code)))
    assert "assert " in code
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as client:
        await asyncio.to_thread(exec, code, {"client": client})


def test_compatibility_names_every_parameter_of_the_sdk():
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", (ROOT / "docs/compatibility.md").read_text()))))
    with openai.OpenAI(api_key="none") as client:
        responses, stores = client.responses, client.vector_stores
        calls = [responses.create, responses.compact, responses.input_tokens.count, responses.retrieve]
        calls += [client.conversations.create, client.chat.completions.create, client.embeddings.create]
        calls += [client.files.create, stores.create, stores.search, stores.files.create]
    given = {name for call in calls for name in inspect.signature(call).parameters if not name.startswith("extra_")}
    assert given - named == {"timeout", "response_id", "vector_store_id"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text()
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)
        ]
        assert not anchor or anchor in headings, f"{path}#{anchor}"
