import json
import signal
import subprocess
import sys

import pytest

from kancha.server.hosting import listen
from kancha.testing import Cut, Hang, Say
from tests.cli.commands import kancha, serving, started
from tests.documents import docx_bytes, scanned_pdf_bytes

LEAVE = "How many days of annual leave do I get?"
ANSWER = "Employees get 27 days of paid annual leave. They also get a [bold]pony\x1b[2J."


@pytest.fixture
def folder(write_project):
    return write_project()


def test_quotes_come_first_and_each_sentence_is_cited_or_marked(folder, model):
    model.add(ANSWER)
    lines = kancha("ask", LEAVE, cwd=folder / "docs").stdout.splitlines()
    assert lines[:3] == [
        "From the documents:",
        "  Full-time employees get 27 days of paid annual leave each year.",
        "    leave.pdf, page 1 (Annual leave)",
    ]
    assert lines[6:] == [
        "Employees get 27 days of paid annual leave. [1] They also get a [bold]pony[2J. [unsupported]",
        "",
        "[1] leave.pdf, page 1",
        "[unsupported] No passage was found that says this.",
        "Answered by lab/scripted.",
    ]


def test_quotes_are_shown_before_the_model_speaks_and_ctrl_c_stops_it(folder, model):
    model.add(Hang("Employees get"))
    with started("ask", LEAVE, "--project", folder) as child:
        assert "From the documents" in child.stdout.readline()
        while not model.requests:
            assert not model.hung_up.wait(0.01)
        child.send_signal(signal.SIGINT)
        assert (child.wait(20), "Traceback" in child.stderr.read()) == (130, False)
    assert model.hung_up.wait(10)


def test_json_is_one_document_and_a_session_continues(folder, model):
    model.add(ANSWER, Say("In March.", expect="pony"))
    answer = json.loads(kancha("ask", LEAVE, "--project", folder, "--json", "--session", "s").stdout)
    assert (answer["answer"], answer["model"], answer["run_id"][:5]) == (ANSWER, "lab/scripted", "resp_")
    source = answer["sources"][0]
    assert (source["file"], source["page"], 0 < source["score"] <= 1) == ("leave.pdf", 1, True)
    assert "27 days" in source["quote"]
    assert (len(answer["citations"]), answer["unsupported"]) == (1, [ANSWER[44:]])
    assert "In March." in kancha("ask", "When do they expire?", "--project", folder, "--session", "s").stdout


def test_quote_needs_no_project_and_no_chat_model_and_names_bad_files(tmp_path):
    (tmp_path / "birds.docx").write_bytes(docx_bytes("The condor has a wingspan of three metres. It eats carrion."))
    (tmp_path / "scan.pdf").write_bytes(scanned_pdf_bytes())
    done = kancha("ask", "How wide are a condor's wings?", "--docs", ".", "--quote", "--json", cwd=tmp_path)
    answer = json.loads(done.stdout)
    assert (answer["answer"][:28], answer["model"]) == ("The condor has a wingspan of", None)
    assert "scan.pdf was not read: The PDF has no text" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["birds.docx", "scan.pdf"]

    again = kancha("ask", "Who won the cup in 1930?", "--docs", ".", "--quote", cwd=tmp_path)
    assert again.stdout.startswith("Nothing about that was found in the documents. The nearest passages:")
    assert "Reading documents" not in again.stderr
    assert "None of the files" in kancha("ask", "Why?", "--docs", "scan.pdf", cwd=tmp_path, status=1).stderr


def test_docs_use_a_projects_agents_and_leave_its_data_alone(folder, model, tmp_path):
    def stored():
        return {path: path.read_bytes() for path in (folder / ".kancha").rglob("*") if path.is_file()}

    model.add(Say("Three metres.", expect="wingspan"), Say("27 days.", expect="27 days of paid"))
    birds = tmp_path / "birds.txt"
    birds.write_text("The condor has a wingspan of three metres.")
    kancha("ask", LEAVE, "--quote", cwd=folder)
    before = stored()
    first = kancha("ask", "How wide are a condor's wings?", "--docs", birds, "--agent", "helper", cwd=folder)
    again = kancha("ask", LEAVE, "--docs", birds, "--agent", "helper", cwd=folder)
    assert ("Reading documents" in first.stderr, "Reading documents" in again.stderr) == (True, False)
    assert stored() == before


def test_a_refusal_is_signed_by_no_model_and_rows_share_their_header(folder):
    assert "Answered by" not in kancha("ask", "Who won the cup in 1930?", "--model", "lab/x", cwd=folder).stdout
    (folder / "docs/hotels.csv").write_text("City,Hotel limit\nLondon,190\nLima,90\n")
    lines = kancha("ask", "What is the hotel limit in London?", "--quote", cwd=folder).stdout.splitlines()
    assert [line.strip() for line in lines if "|" in line] == ["City | Hotel limit", "London | 190", "Lima | 90"]


def test_commands_use_the_running_server(folder, model, tmp_path):
    model.add(Say("One.", expect="27 days"), Say("Two.", expect="zebra"), "Three.")
    with serving(folder) as (child, url):
        (folder / "kancha.yaml").write_text("broken, so only the running server can answer")
        assert "Restart it" in kancha("ask", LEAVE, "--model", "lab/other", cwd=folder).stderr
        (folder / "docs/new.txt").write_text("The mascot is a zebra.")
        assert "new.txt" in kancha("ask", "What is the mascot?", "--url", url, cwd=tmp_path).stdout
        assert kancha("ask", LEAVE, "--no-rag", cwd=folder).stdout.startswith("Three.\n")
        assert "dataset policies  healthy    Files: 3." in kancha("health", cwd=folder).stdout
        child.terminate()
        assert child.wait(20) == 0
    assert [request["model"] for request in model.requests] == ["other", "scripted", "scripted"]
    assert "No server answers" in kancha("health", "--url", url, status=3).stderr


def test_chat_remembers_until_it_is_told_to_start_anew(folder, model):
    model.add("Hello Ana.", "Ana.", "No idea.")
    said = kancha(
        "chat", "--agent", "plain", cwd=folder, input="I am Ana.\n\nWho am I?\n/new\nWho am I?\n/exit\nUnheard\n"
    )
    assert "No idea." in said.stdout
    assert [len(request["messages"]) for request in model.requests] == [2, 4, 2]


@pytest.mark.parametrize(
    ("arguments", "status", "told"),
    [
        (["ask", "Hi", "--agent", "helpr"], 2, "no agent 'helpr'. Did you mean 'helper'?"),
        (["ask", "Hi", "--model", "labb/x"], 2, "no provider 'labb'. Did you mean 'lab'?"),
        (["ask", "Hi", "--model", "local/nothing"], 2, "nothing"),
        (["ask", "Hi", "--docs", "nowhere"], 2, "There is nothing at nowhere."),
        (["ask", " "], 2, "The question is empty."),
        (["ask", "Hi", "--project", "docs"], 2, "kancha init"),
        (["serve", "--host", "0.0.0.0"], 2, "loopback only"),
    ],
)
def test_a_mistake_gets_one_line_with_the_next_step(folder, arguments, status, told):
    [line] = kancha(
        *arguments, *(["--no-rag"] if arguments[0] == "ask" else []), cwd=folder, status=status
    ).stderr.splitlines()
    assert line.startswith("error: ")
    assert told in line


def test_a_port_in_use_and_a_cut_answer_exit_with_3(folder, model):
    with listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        assert kancha("serve", "--port", port, cwd=folder, status=3).stderr.startswith(f"error: Port {port} is in use.")
    model.add(Cut("Half an"))
    done = kancha("ask", "Go", "--agent", "plain", cwd=folder, status=3)
    assert (done.stdout, done.stderr[:29]) == ("Half an\n", "error: Provider 'lab' stopped")


def test_help_imports_nothing_heavy():
    report = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kancha", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in report.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {
        "aiohttp",
        "asyncio",
        "fastapi",
        "numpy",
        "onnxruntime",
        "pydantic",
        "rich",
        "ruamel",
        "sqlalchemy",
    }


def test_a_server_imports_what_documents_and_tools_need_only_when_they_are_used():
    code = "import sys, kancha.project.wiring, kancha.server.hosting; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "fastapi" in loaded
    assert not {"alembic", "jsonschema", "mcp", "numpy", "onnxruntime", "pypdfium2", "websockets"} & set(loaded)
