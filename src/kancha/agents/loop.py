"""The agent loop: retrieve, then call the model and its tools until it has answered.

Invariants:
- There is one path. Events go to `emit` as they happen; a plain reply is the same run with nobody listening.
- Every search, model call and tool call goes through `once`, under a key that is the same each time the loop runs.
- The loop returns only when the response is `completed` or `incomplete`. Anything else is raised, and leaves in the
  response what had been made.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from kancha.agents import prompt, structured, truncation
from kancha.agents.definition import Definition, Request
from kancha.agents.output import MessageDraft, Output, Reply, ReplyDraft
from kancha.agents.retrieval import Question, nothing_found, retrieve
from kancha.core.errors import KanchaError, RequestError, UpstreamError, suggest
from kancha.core.events import Event, Response
from kancha.core.ids import new_id
from kancha.core.items import FunctionCall, FunctionOutput, Search, ServerCall, text_of
from kancha.core.model import TOO_LONG, Model, ModelRequest, Profile, ToolChoice
from kancha.core.principal import Principal
from kancha.core.tool import ToolResult
from kancha.knowledge.library import Library
from kancha.knowledge.quotes import Findings
from kancha.knowledge.support import Evidence

T = TypeVar("T")
Emit = Callable[[list[Event]], Awaitable[None]]


class Once(Protocol):
    def __call__(self, key: str, call: Callable[[], Awaitable[T]], /) -> Awaitable[T]: ...


def directly(key: str, call: Callable[[], Awaitable[T]], /) -> Awaitable[T]:
    return call()


@dataclass(frozen=True, slots=True)
class Setting:
    """Where a loop runs: for whom, with which documents, who listens, and how its calls are made."""

    who: Principal
    library: Library
    emit: Emit | None = None
    once: Once = directly


class Loop:
    def __init__(self, agent: Definition, request: Request, response: Response, setting: Setting) -> None:
        self._agent, self._request, self._response, self._setting = agent, request, response, setting
        self._output = Output(response)
        self._format = request.output or agent.output
        self._client_tools = {spec.name for spec in request.tools}
        self._tools = [*(tool.spec for tool in agent.tools.values()), *request.tools]
        self._turns = prompt.turns_of(request.items)
        self._findings: Findings | None = None
        self._check()

    async def run(self) -> None:
        if refusal := await self._retrieve():
            draft = MessageDraft(self._output)
            draft.write(refusal)
            draft.close("completed")
        else:
            await self._converse()
        self._response.status = "completed" if self._response.finish_reason == "stop" else "incomplete"

    def unsent_events(self) -> list[Event]:
        """The events that close the last items. They are left to the caller, who sends them with the response's end."""
        self._output.start()
        return self._output.take_events()

    def _check(self) -> None:
        names = [spec.name for spec in self._tools]
        if len(set(names)) < len(names):
            twice = next(name for name, count in Counter(names).items() if count > 1)
            raise RequestError(f"There are two tools named {twice!r}, counting the agent's. Rename one.", param="tools")
        choice = self._request.tool_choice
        if choice.mode == "required" and (not names or choice.name not in (None, *names)):
            hint = suggest(choice.name or "", names) or " Give the request a tool."
            raise RequestError(f"tool_choice requires a tool that is not there.{hint}", param="tool_choice")
        if self._request.only_documents and not self._has_documents:
            raise RequestError(
                "tool_choice asks for file_search, but there is nothing to search. "
                "Add a file_search tool, and leave retrieval on.",
                param="tool_choice",
            )
        if self._request.output:
            structured.check_format(self._request.output)

    @property
    def _has_documents(self) -> bool:
        return self._request.retrieval and bool(self._agent.knowledge or self._request.knowledge)

    @property
    def _has_only_documents(self) -> bool:
        """Whether there is nothing else to answer from. A caller's instructions may hold facts, or another task."""
        request = self._request
        if self._format:
            return False
        is_instructed = request.instructions or any(
            item["type"] == "message" and item["role"] in ("system", "developer") for item in request.items
        )
        return request.only_documents or (bool(self._agent.knowledge) and not self._tools and not is_instructed)

    async def _retrieve(self) -> str | None:
        """Search the agent's knowledge. Returns what to say if that leaves a model with nothing to go on."""
        request, setting = self._request, self._setting
        if not self._has_documents:
            return None
        question = Question.of(request.items)
        if not (question.needs_search or (request.must_search and question.text.strip())):
            return None
        shelf = await setting.library.shelf(setting.who, [*self._agent.knowledge, *request.knowledge], request.top_k)
        found = await setting.once("search", partial(retrieve, shelf, question))
        self._findings = found
        search: Search = {
            "type": "file_search_call",
            "id": new_id("fs_"),
            "queries": [found.query],
            "status": "completed",
            "relevant": found.relevant,
            "results": found.sources,
            "quotes": found.quotes,
        }
        self._output.finish(
            self._output.add({**search, "status": "in_progress", "results": None, "quotes": []}), search
        )
        await self._flush()
        is_refused = not found.relevant and self._has_only_documents and question.needs_documents
        return nothing_found(found) if is_refused else None

    async def _converse(self) -> None:
        choice, max_turns = self._request.tool_choice, self._agent.max_turns
        for turn in range(max_turns):
            if turn:  # A forced call has been made; forcing it again would never end.
                choice = ToolChoice("none" if turn == max_turns - 1 else "auto")
            reply = await self._setting.once(f"model/{turn}", partial(self._call_model, choice))
            self._response.usage += reply.finish.usage
            self._response.finish_reason = reply.finish.reason
            if reply.finish.reason != "stop":
                return
            if not reply.calls:
                if self._format and reply.message:
                    self._response.parsed = structured.parse(text_of(reply.message), self._format, self._response.model)
                return
            ours = [call for call in reply.calls if call["name"] not in self._client_tools]
            results = await self._call_tools(turn, ours)
            if len(ours) < len(reply.calls):
                return
            self._turns += [*filter(None, [reply.message]), *reply.calls, *results]
            if self._tokens_left() == 0:
                self._response.finish_reason = "length"
                return
        raise UpstreamError(
            f"{self._response.model} was still calling tools after {max_turns} turns. "
            "Raise the agent's max_turns, or use another model.",
            code="max_turns",
        )

    async def _call_model(self, choice: ToolChoice) -> Reply:
        made = len(self._response.output)
        return await self._agent.route.attempt(partial(self._ask, choice), lambda: len(self._response.output) > made)

    async def _ask(self, choice: ToolChoice, model: Model) -> Reply:
        profile = await model.profile()
        self._response.model = profile.name
        request, evidence = self._compose(profile, choice)
        if self._request.truncate and profile.context_tokens:
            request = truncation.fitted(request, profile.context_tokens)
        made = len(self._response.output)
        while True:
            try:
                return await self._stream(model, request, evidence)
            except KanchaError as error:
                # Our count of tokens is an estimate, and a provider's limit is not known at all.
                may_retry = self._request.truncate and error.code == TOO_LONG and len(self._response.output) == made
                if not (shorter := may_retry and truncation.halved(request)):
                    raise
                request = shorter

    async def _stream(self, model: Model, request: ModelRequest, evidence: Evidence | None) -> Reply:
        draft = ReplyDraft(self._output, self._client_tools, evidence)
        try:
            async with aclosing(model.stream(request)) as stream:
                async for deltas in stream:
                    draft.take(deltas)
                    await self._flush()
        except BaseException:
            draft.close(broken=True)
            raise
        return draft.close()

    def _compose(self, profile: Profile, choice: ToolChoice) -> tuple[ModelRequest, Evidence | None]:
        agent, found = self._agent, self._findings
        note = prompt.NOTHING_FOUND if found and not found.relevant and not profile.needs_opening else None
        request = ModelRequest(
            turns=prompt.with_instructions(self._turns, [agent.instructions, self._request.instructions], note),
            tools=self._tools,
            tool_choice=choice,
            output=self._format,
            options={**agent.options, **self._request.options},
            stream=self._setting.emit is not None,
        )
        if (tokens_left := self._tokens_left()) is not None:
            request.options["max_tokens"] = tokens_left
        if not (found and found.relevant):
            return request, None
        request.turns = prompt.with_context(list(request.turns), prompt.context(found, profile, agent.passage_tokens))
        if self._format:
            return request, None
        if profile.needs_opening and (choice.mode == "none" or not self._tools):
            request.opening = prompt.OPENING
        return request, Evidence(found.query, found.sources)

    async def _call_tools(self, turn: int, calls: list[FunctionCall]) -> list[FunctionOutput]:
        async def run(position: int, call: FunctionCall) -> FunctionOutput:
            item: ServerCall = {
                "type": "mcp_call",
                "id": new_id("mcp_"),
                "server_label": self._agent.name,
                "name": call["name"],
                "arguments": call["arguments"],
                "output": None,
                "status": "in_progress",
            }
            index = self._output.add(item)
            await self._flush()
            result = await self._setting.once(f"tool/{turn}/{position}", partial(self._call_tool, call))
            self._output.finish(
                index, {**item, "output": result.text, "status": "failed" if result.failed else "completed"}
            )
            await self._flush()
            return {"type": "function_call_output", "call_id": call["call_id"], "output": result.text}

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run(position, call)) for position, call in enumerate(calls)]
        return [task.result() for task in tasks]

    async def _call_tool(self, call: FunctionCall) -> ToolResult:
        if tool := self._agent.tools.get(call["name"]):
            return await tool.call(call["arguments"])
        hint = suggest(call["name"], (spec.name for spec in self._tools))
        return ToolResult(f"Error: there is no tool named {call['name']!r}.{hint}", failed=True)

    def _tokens_left(self) -> int | None:
        """The request's limit covers all of its model calls together."""
        limit: int | None = self._request.options.get("max_tokens")
        return None if limit is None else max(limit - self._response.usage.output_tokens, 0)

    async def _flush(self) -> None:
        if (events := self._output.take_events()) and self._setting.emit:
            await self._setting.emit(events)
