"""The whole path on the real SmolLM2 and MiniLM, through the real command and the official SDK."""

import json
import os
import shutil
import signal
from pathlib import Path

import openai
import psutil
import pytest

from kancha import Project
from kancha.testing import Call, Say, ScriptedModel
from tests.cli.commands import kancha, serving, started

SMOL = "local/SmolLM2-135M-Instruct"
QUESTION = "How many weeks of parental leave do new parents get?"


@pytest.fixture
def handbook(tmp_path, monkeypatch):
    monkeypatch.setenv("KANCHA_MODELS__DEFAULT", SMOL)
    source = Path(__file__).parents[1] / "examples/handbook"
    return shutil.copytree(source, tmp_path / "handbook", ignore=shutil.ignore_patterns(".kancha"))


def test_the_example_answers_the_sdk_with_citations_and_ctrl_c_leaves_no_child(handbook):
    with serving(handbook, start_new_session=True) as (server, url):
        sdk = openai.OpenAI(base_url=url, api_key="none", _strict_response_validation=True)
        with sdk.responses.stream(model="helper", input=QUESTION) as stream:
            responses = [stream.get_final_response(), sdk.responses.create(model="helper", input=QUESTION)]
        for response in responses:
            citation = response.output[-1].content[0].annotations[0]
            assert ("16 weeks" in response.output_text, response.model) == (True, SMOL)
            assert (citation.filename, citation.page) == ("leave.pdf", 2)

        request = {"model": "helper", "messages": [{"role": "user", "content": QUESTION}]}
        with sdk.chat.completions.stream(**request) as stream:
            completions = [stream.get_final_completion(), sdk.chat.completions.create(**request)]
        for completion in completions:
            message = completion.choices[0].message
            assert ("16 weeks" in message.content, completion.model) == (True, SMOL)
            assert message.annotations[0].url_citation.title == "leave.pdf, page 2"

        children = psutil.Process(server.pid).children(recursive=True)
        os.killpg(server.pid, signal.SIGINT)
        assert (server.wait(20), "Traceback" in server.stderr.read()) == (0, False)
        assert children
        assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]


def test_ctrl_c_during_an_answer_leaves_no_child_and_no_temporary_file(handbook, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")
    arguments = ("ask", "Write a long story about a llama.", "--no-rag", "--project", handbook)
    with started(*arguments, start_new_session=True, env=os.environ | {"TMPDIR": str(temporary)}) as command:
        assert command.stdout.read(1)
        children = psutil.Process(command.pid).children(recursive=True)
        os.killpg(command.pid, signal.SIGINT)
        assert (command.wait(20), "Traceback" in command.stderr.read()) == (130, False)
    assert children
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
    assert list(temporary.iterdir()) == []


def test_a_new_project_answers_at_once_and_later_needs_no_network(tmp_path, upstream, monkeypatch):
    kancha("init", "--model", SMOL, cwd=tmp_path)
    (tmp_path / "docs/pets.txt").write_text("The office dog is called Biscuit.")
    for _ in range(2):
        answer = json.loads(kancha("ask", "What is the office dog called?", "--json", cwd=tmp_path).stdout)
        assert ("Biscuit" in answer["answer"], answer["citations"][0]["file"]) == (True, "pets.txt")
        monkeypatch.setenv("HF_ENDPOINT", upstream)  # It has no models.


async def test_the_examples_tool_works(handbook):
    with ScriptedModel(
        Call("leave_balance", {"staff_number": "e100"}), Say("12.5 days.", expect="12.5 days are left")
    ) as model:
        async with Project.open(handbook, models={"default": model}) as project:
            assert (await project.agent("clerk").run("How much leave has E100 left?")).text == "12.5 days."
