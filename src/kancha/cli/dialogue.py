"""Questions to a server, and who is to answer them."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote

from kancha.cli.connection import Target, connect
from kancha.cli.transcript import NOTHING_FOUND, Transcript
from kancha.client.client import Client, error_from
from kancha.core.errors import (
    ConfigError,
    DocumentError,
    NotFoundError,
    RequestError,
    UnavailableError,
    UpstreamError,
    suggest,
)
from kancha.core.events import BETWEEN_MESSAGES
from kancha.core.items import Json
from kancha.observability.activity import Notice
from kancha.observability.display import ProgressDisplay

WITHOUT_A_PROJECT = "local/auto"
MAX_NAMED = 5
MAX_ROUNDS = 25  # Of calls that were approved beforehand. Each round gives the agent its max_turns afresh.


@dataclass(frozen=True, slots=True)
class Choice:
    agent: str | None = None
    model: str | None = None
    session: str | None = None
    retrieval: bool = True
    quote_only: bool = False
    approved: Sequence[str] = ()


class Dialogue:
    """`name` answers from its own knowledge, if it is an agent, and from `added`. `knowledge` is both together."""

    def __init__(
        self, client: Client, project: Json, target: Target, choice: Choice, transcript: Callable[[], Transcript]
    ) -> None:
        self._client, self._choice, self._transcript = client, choice, transcript
        self.name = _who_answers(project, target, choice)
        agent = project["agents"].get(self.name)
        self._is_bare_model = agent is None
        self._added = [target.knowledge] if target.docs else [] if agent else project["knowledge"]
        self.knowledge = [*(agent["knowledge"] if agent else ()), *self._added]
        if choice.quote_only and not (choice.agent or target.docs):
            self.knowledge = project["knowledge"]
        self._thread: Json = {"session_id": choice.session}
        self._waiting: list[Json] = []

    def forget(self) -> None:
        self._thread = {}

    async def ask(self, question: str) -> Json:
        """The summary's `approvals` are the calls that the answer stopped at, and that `decide` takes up."""
        with self._transcript() as transcript:
            return await (self._quote if self._choice.quote_only else self._converse)(question, transcript)

    async def decide(self, verdicts: Mapping[str, bool]) -> Json:
        with self._transcript() as transcript:
            return await self._converse(self._answers(verdicts), transcript)

    def _answers(self, verdicts: Mapping[str, bool]) -> list[Json]:
        return [
            {
                "type": "mcp_approval_response",
                "approval_request_id": call["id"],
                "approve": verdicts.get(call["id"], call["name"] in self._choice.approved),
            }
            for call in self._waiting
        ]

    async def _converse(self, said: str | list[Json], transcript: Transcript) -> Json:
        output: list[Json] = []
        for _ in range(MAX_ROUNDS):
            response = await self._respond(said, transcript)
            output += response["output"]
            self._go_on_from(response)
            undecided = [call for call in self._waiting if call["name"] not in self._choice.approved]
            if undecided or not self._waiting:
                transcript.sign(response, is_waiting=bool(undecided))
                return _conclusion(response, output, undecided, transcript)
            said = self._answers({})
        raise UpstreamError(f"{self.name} was still calling tools after {MAX_ROUNDS} rounds. Ask for less at once.")

    def _go_on_from(self, response: Json) -> None:
        if not self._thread.get("session_id"):
            self._thread = {"previous_response_id": response["id"]}
        self._waiting = [item for item in response["output"] if item["type"] == "mcp_approval_request"]

    async def _quote(self, question: str, transcript: Transcript) -> Json:
        if not self.knowledge:
            raise RequestError("There are no documents to quote. Give the agent `knowledge`, or use --docs.")
        found = await self._client.call("/rag/query", {"query": question, "knowledge": self.knowledge})
        transcript.quotes(found["quotes"], relevant=found["relevant"])
        answer = " ".join(sentence["text"] for sentence in found["quotes"]) if found["relevant"] else NOTHING_FOUND
        return _summary(answer, None, found["run_id"], found["sources"], found["relevant"])

    async def _respond(self, said: str | list[Json], transcript: Transcript) -> Json:
        body: Json = {"model": self.name, "input": said, "stream": True, "include": ["file_search_call.results"]}
        body |= {"retrieval": self._choice.retrieval, "truncation": "auto", **self._thread}
        if self._added:
            body["tools"] = [{"type": "file_search", "vector_store_ids": self._added}]
            if self._choice.retrieval and self._is_bare_model:
                body["tool_choice"] = {"type": "file_search"}
        async with self._client.stream("/responses", body) as events:
            async for event in events:
                if event["type"] in ("error", "response.failed"):
                    failed = event.get("response", {})
                    if any(item.get("approval_request_id") for item in failed.get("output", ())):
                        self._go_on_from(failed)
                    raise error_from(failed.get("error") or event)
                transcript.show(event)
                if event["type"] in ("response.completed", "response.incomplete"):
                    return dict(event["response"])
        raise UnavailableError("The server stopped before its answer was complete. Check its log, and try again.")


@asynccontextmanager
async def open_dialogue(target: Target, choice: Choice, *, quiet: bool = False) -> AsyncIterator[Dialogue]:
    """Connect, and bring the documents that will be searched up to date. With `quiet`, answers are not printed."""
    if choice.agent and choice.model:
        raise RequestError("--agent and --model both say who answers. Leave one out.")
    with ProgressDisplay() as display:
        async with connect(target, display) as client:
            project = await client.call("/project")
            dialogue = Dialogue(client, project, target, choice, lambda: Transcript(display, quiet=quiet))
            datasets = [
                name for name, dataset in project["datasets"].items() if dataset["knowledge"] in dialogue.knowledge
            ]
            if choice.retrieval:
                reports = [await client.call(f"/datasets/{quote(name)}/process", {}) for name in datasets]
                for line in (line for report in reports for line in _remarks(report)):
                    display(Notice(line))
                if target.docs and not any(report["ingested"] or report["unchanged"] for report in reports):
                    raise NothingToReadError(
                        "None of the files at --docs could be read, so there is nothing to answer from."
                    )
            yield dialogue


class NothingToReadError(DocumentError):
    exit_code = 1


def _who_answers(project: Json, target: Target, choice: Choice) -> str:
    agents = project["agents"]
    if choice.agent and choice.agent not in agents:
        hint = suggest(choice.agent, agents) or " Declare it under `agents` in kancha.yaml."
        raise NotFoundError(f"This project has no agent {choice.agent!r}.{hint}")
    if name := choice.agent or choice.model:
        return name
    if agents and not target.docs:
        return str(next(iter(agents)))
    if "default" in project["aliases"]:
        return "default"
    if target.docs or choice.quote_only:
        return WITHOUT_A_PROJECT
    raise ConfigError("This project has no agent. Declare one under `agents` in kancha.yaml, or pass --model NAME.")


def _remarks(report: Json) -> Iterator[str]:
    for failure in report["failed"]:
        yield f"{failure['file']} was not read: {failure['error']}"
    if skipped := report["skipped"]:
        more = f" and {len(skipped) - MAX_NAMED} more" if len(skipped) > MAX_NAMED else ""
        yield f"Skipped, as Kancha reads no files of their type: {', '.join(skipped[:MAX_NAMED])}{more}."


def _conclusion(response: Json, output: list[Json], waiting: list[Json], transcript: Transcript) -> Json:
    search: Json = next((item for item in output if item["type"] == "file_search_call"), {})
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    answer = BETWEEN_MESSAGES.join(filter(None, (part.get("text") or part.get("refusal") for part in parts)))
    return _summary(answer, response["model"], response["id"], search.get("results") or [], search.get("relevant")) | {
        "status": response["status"],
        "refused": any(part["type"] == "refusal" for part in parts),
        "approvals": [{key: call[key] for key in ("id", "server_label", "name", "arguments")} for call in waiting],
        "citations": transcript.citations,
        "unsupported": transcript.unsupported,
    }


def _summary(answer: str, model: str | None, run_id: str, sources: list[Json], relevant: bool | None) -> Json:
    return {
        "answer": answer,
        "model": model,
        "run_id": run_id,
        "relevant": relevant,
        "sources": [
            {"file": source["filename"], **{key: source[key] for key in ("page", "heading", "text", "quote", "score")}}
            for source in sources
        ],
    }
