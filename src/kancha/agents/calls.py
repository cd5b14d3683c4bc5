"""Makes the calls that are the server's to make. Whatever goes wrong with one becomes a result that the model sees.

The calls of one reply run at once, and their items are added one after another.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from kancha.agents.bridges import ClientTool, parse_arguments
from kancha.agents.output import begun, web_source
from kancha.agents.toolbox import AnyTool, ServerTool, Toolbox, WebTool
from kancha.agents.turns import exchange, web_results
from kancha.agents.work import Work
from kancha.core.errors import KanchaError, RequestError, suggest
from kancha.core.items import (
    ApprovalRequest,
    FunctionCall,
    FunctionOutput,
    Item,
    Json,
    ServerCall,
    Source,
    WebSearchCall,
)
from kancha.core.model import Turn
from kancha.core.tool import ToolResult

MAX_ARGUMENT_CHARS = 2**20
CALLS_AT_ONCE = 16
SECONDS_TO_SEARCH = 30
NO_APPROVER = "This tool needs a person's approval, which cannot be asked for here, so it was not run. Say so."
NO_CALLS_LEFT = "The limit on tool calls has been reached, so this one was not made. Answer with what you have."


@dataclass(frozen=True, slots=True)
class Outcome:
    """`fields` complete the call's item. This is stored in journals."""

    result: ToolResult
    fields: Json


@dataclass(frozen=True, slots=True)
class Job:
    item: ServerCall | WebSearchCall
    run: Callable[[], Awaitable[Outcome]]


class Calls:
    """`pages` collects what web searches found. `is_waiting` is set once a call has been put up for approval."""

    def __init__(self, work: Work, toolbox: Toolbox) -> None:
        self._work, self._toolbox = work, toolbox
        self._slots = asyncio.Semaphore(CALLS_AT_ONCE)
        self.pages: list[Source] = []
        self.is_waiting = False

    async def make_approved(self, approved: Sequence[ApprovalRequest]) -> list[Turn]:
        jobs, turns = [], list[Turn]()
        for request in approved:
            if not (tool := self._toolbox.server_tool(request["server_label"], request["name"])):
                raise RequestError(
                    f"The approved tool {request['name']!r} of {request['server_label']!r} is not in this request. "
                    "Send the same tools as before.",
                    param="tools",
                )
            self._work.spend_a_call()
            job = self._job(tool.label, tool.name, request["arguments"], partial(_call, tool, request["arguments"]))
            jobs.append(Job(cast(ServerCall, {**job.item, "approval_request_id": request["id"]}), job.run))
        for request, text in zip(approved, await self._run("approved", jobs), strict=True):
            name = self._toolbox.name_for_model(request["server_label"], request["name"])
            turns += exchange(request["id"], name, request["arguments"], text)
        return turns

    async def make(
        self, turn: int, calls: Sequence[FunctionCall], offered: Mapping[str, AnyTool]
    ) -> list[FunctionOutput]:
        plans = [self._plan(call, offered) for call in calls]
        texts = iter(await self._run(f"tool/{turn}", [plan for plan in plans if isinstance(plan, Job)]))
        if asking := [plan for plan in plans if isinstance(plan, dict)]:
            self.is_waiting = True
            await self._work.stage(f"ask/{turn}", partial(self._ask, asking))
        return [
            {
                "type": "function_call_output",
                "call_id": call["call_id"],
                "output": plan if isinstance(plan, str) else next(texts),
            }
            for call, plan in zip(calls, plans, strict=True)
            if not isinstance(plan, dict)
        ]

    def _plan(self, call: FunctionCall, offered: Mapping[str, AnyTool]) -> Job | ApprovalRequest | str:
        """A call to make, one to ask about, or the reason why it is passed over."""
        work, tool, arguments = self._work, offered.get(call["name"]), call["arguments"] or "{}"
        label, name = (tool.label, tool.name) if isinstance(tool, ServerTool) else (work.agent.name, call["name"])
        try:
            _check(call, tool, offered)
        except RequestError as error:
            return self._job(label, name, arguments, partial(_refused, error.message))
        if isinstance(tool, ServerTool) and tool.terms.approval and not work.request.can_approve:
            return self._job(label, name, arguments, partial(_refused, NO_APPROVER))
        if not work.spend_a_call():
            return NO_CALLS_LEFT
        if not isinstance(tool, ServerTool):
            return self._search(parse_arguments(arguments)["query"])
        if tool.terms.approval:
            key = work.output.new_id("mcpr_")
            return ApprovalRequest(
                type="mcp_approval_request", id=key, server_label=label, name=name, arguments=arguments
            )
        return self._job(label, name, arguments, partial(_call, tool, arguments))

    def _job(self, label: str, name: str, arguments: str, call: Callable[[], Awaitable[ToolResult]]) -> Job:
        async def run() -> Outcome:
            result = await call()
            error = {"type": "mcp_tool_execution_error", "content": result.text} if result.failed else None
            return Outcome(result, {"output": result.text, "error": error})

        item: ServerCall = {
            "type": "mcp_call",
            "id": self._work.output.new_id("mcp_"),
            "server_label": label,
            "name": name,
            "arguments": arguments,
            "output": None,
            "status": "in_progress",
        }
        return Job(item, run)

    def _search(self, text: str) -> Job:
        web, template = self._work.equipment.web, self._work.request.web
        action = {"type": "search", "query": text, "queries": [text]}

        async def run() -> Outcome:
            assert web and template  # noqa: PT018
            try:
                found = await asyncio.wait_for(web.search(replace(template, text=text)), SECONDS_TO_SEARCH)
            except (KanchaError, TimeoutError) as error:
                return Outcome(await _refused(str(error) or "The search took too long."), {})
            results = [{"type": "text_result", **result} for result in found]
            sources = [{"type": "url", "url": result["url"]} for result in found]
            return Outcome(
                ToolResult(web_results(results)), {"results": results, "action": action | {"sources": sources}}
            )

        item_id = self._work.output.new_id("ws_")
        return Job(
            {"type": "web_search_call", "id": item_id, "status": "in_progress", "action": action, "results": None}, run
        )

    async def _run(self, key: str, jobs: list[Job]) -> list[str]:
        work, texts = self._work, []

        async def start(position: int, job: Job) -> Outcome:
            async with self._slots:
                return await work.caller.once(f"{key}/{position}", job.run)

        tasks = [asyncio.create_task(start(position, job)) for position, job in enumerate(jobs)]
        try:
            for position, (job, task) in enumerate(zip(jobs, tasks, strict=True)):
                await work.stage(f"shown/{key}/{position}", partial(self._show, job.item, task))
                outcome = await task
                work.response.usage += outcome.result.usage
                self.pages += map(web_source, outcome.fields.get("results", ()))
                texts.append(outcome.result.text)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return texts

    async def _show(self, item: Item, task: Awaitable[Outcome]) -> None:
        index = self._work.output.add(begun(item))
        await self._work.flush()
        outcome = await task
        status = "failed" if outcome.result.failed else "completed"
        self._work.output.finish(index, {**item, **outcome.fields, "status": status})  # type: ignore[arg-type]
        await self._work.flush()

    async def _ask(self, requests: list[ApprovalRequest]) -> None:
        for request in requests:
            self._work.output.add_whole(request)


def _check(call: FunctionCall, tool: AnyTool | None, offered: Mapping[str, AnyTool]) -> None:
    if tool is None:
        raise RequestError(f"there is no tool named {call['name']!r}.{suggest(call['name'], offered)}")
    if len(call["arguments"]) > MAX_ARGUMENT_CHARS:
        raise RequestError(f"The arguments are longer than {MAX_ARGUMENT_CHARS:,} characters. Send less at once.")
    arguments = parse_arguments(call["arguments"])
    if isinstance(tool, ClientTool):
        tool.item(call)
    if isinstance(tool, WebTool) and not (isinstance(query := arguments.get("query"), str) and query.strip()):
        raise RequestError("The argument 'query' must be the text to search for.")


async def _refused(why: str) -> ToolResult:
    return ToolResult(f"Error: {why}", failed=True)


async def _call(tool: ServerTool, arguments: str) -> ToolResult:
    terms = tool.terms
    try:
        async with asyncio.timeout(terms.timeout) as deadline:
            result = await tool.call(parse_arguments(arguments))
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
            raise  # We are being cancelled. Otherwise it was something that the tool waited for.
        why = error.message if isinstance(error, KanchaError) else f"{type(error).__name__}: {error}"
        result = await _refused(f"no result after {terms.timeout:g} s" if deadline.expired() else why)
    text = result.text
    if len(text) > terms.max_result_chars:
        text = f"{text[: terms.max_result_chars]}\n[Cut here: the result had {len(text):,} characters.]"
    return replace(result, text=text.encode(errors="replace").decode())
