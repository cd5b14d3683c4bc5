"""The agent loop: retrieve, then call the model and its tools until it has answered.

Invariants:
- There is one path. Events go to the listener as they happen; a plain reply is the same run with nobody listening.
- Every search, model call and tool call goes through `once`, under a key that is the same each time the loop runs.
- The loop returns only when the response is `completed` or `incomplete`. Anything else is raised, and leaves in the
  response what had been made.
"""

from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from itertools import count

from kancha.agents import compaction, prompt, structured, summaries, truncation
from kancha.agents.bridges import ClientTool
from kancha.agents.calls import Calls
from kancha.agents.definition import Connector
from kancha.agents.grounding import Grounding
from kancha.agents.output import MessageDraft
from kancha.agents.reply import Reply, ReplyDraft
from kancha.agents.toolbox import AnyTool, Toolbox, open_toolbox
from kancha.agents.turns import Approvals, size_of, turns_of
from kancha.agents.work import Work
from kancha.agents.workflow_model import WorkflowModel
from kancha.core.errors import KanchaError, RequestError, UpstreamError
from kancha.core.items import Compaction, Json, text_of
from kancha.core.model import TOO_LONG, Counting, Model, ModelRequest, Profile, Text, ToolChoice, Turn
from kancha.core.usage import Usage
from kancha.knowledge.support import Evidence


class Loop:
    _toolbox: Toolbox
    _calls: Calls
    _turns: list[Turn]

    def __init__(self, work: Work) -> None:
        self._work, self._agent, self._request, self._response = work, work.agent, work.request, work.response
        self._format = work.request.output or work.agent.output
        self._grounding = Grounding(work)
        self._written = 0
        self._has_called = False
        if work.request.output:
            structured.check_format(work.request.output)
        if work.request.compact_at is not None:
            self._check_can_summarise("context_management")

    async def run(self) -> None:
        if not self._request.generate:
            await self.check()
            self._response.status = "completed"
            return
        await self._prepare()
        if refusal := await self._grounding.search(has_tools=bool(self._toolbox.tools)):
            await self._work.stage("refusal", partial(self._say, refusal))
        else:
            if due := Approvals.of(summaries.unfolded(self._request.items)).due:
                self._turns += await self._calls.make_approved(list(due.values()))
            await self._converse()
        self._response.status = "completed" if self._response.finish_reason == "stop" else "incomplete"

    async def check(self) -> None:
        """Raise what is wrong with the request, as far as can be told without asking an MCP server."""
        if self._request.servers or any(isinstance(tool, Connector) for tool in self._agent.tools):
            turns_of(self._request.items)
        else:
            await self._prepare()

    async def count(self) -> int:
        """The tokens that the first model call would be given."""
        await self._prepare()
        await self._grounding.search(has_tools=bool(self._toolbox.tools))

        async def measure(model: Model) -> int:
            request, _ = self._compose(await model.profile(), *self._offer(0))
            return await model.count(request) if isinstance(model, Counting) else truncation.estimate(request)

        return await self._agent.route.attempt(measure, lambda: False)

    async def compact(self) -> None:
        """Make the response's output one item that stands for the whole conversation."""
        self._check_can_summarise("model")
        turns = turns_of(self._request.items)
        instructions = list(filter(summaries.is_instruction, turns))
        if len(instructions) == len(turns):
            raise RequestError("There is nothing to compact. Send the conversation as input.", param="input")
        said = [turn for turn in turns if not summaries.is_instruction(turn)]
        old = prompt.with_instructions(said, [self._request.instructions], None)
        _, self._response.usage = await self._summarise(old, instructions, self._request.options)

    async def _prepare(self) -> None:
        self._toolbox = await open_toolbox(self._work)
        self._calls = Calls(self._work, self._toolbox)
        self._turns = turns_of(self._request.items, self._toolbox.name_for_model)
        self._offer(0)

    async def _say(self, text: str) -> None:
        draft = MessageDraft(self._work.output)
        draft.write(Text(text))
        draft.close("completed")

    async def _converse(self) -> None:
        response = self._response
        for turn in count():
            if self._request.compact_at is not None:
                await self._compact_if_long(turn, self._request.compact_at)
            tools, choice = self._offer(turn)
            reply = await self._work.stage(f"model/{turn}", partial(self._call_model, tools, choice))
            response.usage += reply.finish.usage
            self._written += reply.finish.usage.output_tokens
            response.finish_reason = reply.finish.reason
            if reply.finish.reason != "stop" or not (reply.calls or reply.handed_over):
                return self._read_answer(reply)
            offered = {tool.spec.name: tool for tool in tools if choice.mode != "none"}
            results = await self._calls.make(turn, reply.calls, offered)
            if reply.handed_over or self._calls.is_waiting:
                return None
            self._turns += [*reply.turns, *results]
            self._has_called |= not all(isinstance(offered.get(call["name"]), ClientTool) for call in reply.calls)
            if self._tokens_left() == 0:
                response.finish_reason = "length"
                return None
            if turn + 1 == self._max_turns:
                break
        limit = "the agent's max_turns" if self._agent.max_turns else "max_tool_calls"
        raise UpstreamError(
            f"{response.model} was still calling tools after {self._max_turns} turns. "
            f"Raise {limit}, or use another model.",
            code="max_turns",
        )

    @property
    def _max_turns(self) -> int:
        """An agent's limit is its operator's. A bare model has as many turns as the request's calls need."""
        limit = self._request.max_tool_calls
        return self._agent.max_turns or max(10, (limit or 0) + 1)

    def _offer(self, turn: int) -> tuple[Sequence[AnyTool], ToolChoice]:
        """A call is forced only once, or it would never end. One that the client could not get does not count."""
        choice, tools, grounding = self._request.choice, self._toolbox.tools, self._grounding
        is_spent = self._work.calls_left is not None and self._work.calls_left <= 0
        if choice.mode == "none" or grounding.is_forced:
            return tools, ToolChoice("none")
        if is_spent or (turn and turn == self._max_turns - 1):
            if not (clients := [tool for tool in tools if isinstance(tool, ClientTool)]):
                return tools, ToolChoice("none")
            tools = list(clients)
        if self._has_called or choice.mode == "auto" or grounding.is_required or self._is_answering_approvals():
            return tools, ToolChoice()
        forced = self._toolbox.select([choice.forced]) if choice.forced else tools
        if not forced:
            raise RequestError(
                "tool_choice requires a tool that is not there. Give the request a tool.", param="tool_choice"
            )
        if choice.forced and len(forced) == 1 and forced[0] in tools:
            return tools, ToolChoice("required", forced[0].spec.name)
        return forced, ToolChoice("required")

    def _is_answering_approvals(self) -> bool:
        return bool(self._request.items) and self._request.items[-1]["type"] == "mcp_approval_response"

    def _read_answer(self, reply: Reply) -> None:
        answer = reply.answer
        if self._format and reply.finish.reason == "stop" and answer and answer["content"][0]["type"] != "refusal":
            self._response.parsed = structured.parse(text_of(answer), self._format, self._response.model)

    async def _call_model(self, tools: Sequence[AnyTool], choice: ToolChoice) -> Reply:
        made = len(self._response.output)
        return await self._agent.route.attempt(
            partial(self._ask, tools, choice), lambda: len(self._response.output) > made
        )

    async def _ask(self, tools: Sequence[AnyTool], choice: ToolChoice, model: Model) -> Reply:
        profile = await model.profile()
        self._response.model = profile.name
        request, evidence = self._compose(profile, tools, choice)
        clients = {tool.spec.name: tool for tool in tools if isinstance(tool, ClientTool) and choice.mode != "none"}
        made = len(self._response.output)
        while True:
            parallel = request.options.get("parallel_tool_calls") is not False
            try:
                return await self._stream(
                    model, request, ReplyDraft(self._work.output, clients, evidence, parallel=parallel)
                )
            except KanchaError as error:
                # Our count of tokens is an estimate, and a provider's limit is not known at all.
                may_retry = self._request.truncate and error.code == TOO_LONG and len(self._response.output) == made
                if not (shorter := may_retry and truncation.halved(request)):
                    raise
                request = shorter

    async def _stream(self, model: Model, request: ModelRequest, draft: ReplyDraft) -> Reply:
        try:
            async with aclosing(model.stream(request)) as stream:
                async for deltas in stream:
                    draft.take(deltas)
                    await self._work.flush()
        except BaseException:
            draft.close(broken=True)
            raise
        return draft.close()

    def _compose(
        self, profile: Profile, tools: Sequence[AnyTool], choice: ToolChoice
    ) -> tuple[ModelRequest, Evidence | None]:
        agent, found = self._agent, self._grounding.found
        note = prompt.NOTHING_FOUND if found and not found.relevant and not profile.needs_opening else None
        request = ModelRequest(
            turns=prompt.with_instructions(self._turns, [agent.instructions, self._request.instructions], note),
            tools=[tool.spec for tool in tools],
            tool_choice=choice,
            output=self._format,
            options={**agent.options, **self._request.options},
            stream=self._work.listener is not None,
            caller=self._work.caller,
        )
        if (tokens_left := self._tokens_left()) is not None:
            request.options["max_tokens"] = tokens_left
        sources = list(self._calls.pages)
        if found and found.relevant:
            sources += found.sources
            request.turns = prompt.with_context(
                list(request.turns), prompt.context(found, profile, agent.passage_tokens)
            )
            if profile.needs_opening and not self._format and (choice.mode == "none" or not tools):
                request.opening = prompt.OPENING
        if self._request.truncate and profile.context_tokens:
            request = truncation.fitted(request, profile.context_tokens)
        return request, Evidence(found.query if found else "", sources) if sources and not self._format else None

    async def _compact_if_long(self, turn: int, asked: int) -> None:
        profile = await self._agent.route.attempt(lambda model: model.profile(), lambda: False)
        limit = compaction.threshold(asked, profile)
        if sum(map(size_of, self._turns)) > limit:
            old, kept = compaction.divide(self._turns, limit // 2)
            if old:
                summary, spent = await self._work.stage(f"compact/{turn}", partial(self._summarise, old, kept, {}))
                self._turns = summaries.retold(summary, kept)
                self._response.usage += spent

    def _check_can_summarise(self, param: str) -> None:
        if any(isinstance(model, WorkflowModel) for model in self._agent.route.models):
            message = f"{self._agent.name!r} is a workflow, which cannot write a summary. Compact with a model."
            raise RequestError(message, param=param, code="unsupported_parameter")

    async def _summarise(self, old: list[Turn], kept: list[Turn], options: Json) -> tuple[str, Usage]:
        """The item comes only with its summary: an empty one in a stored response would lose the conversation."""
        work = self._work
        summary, spent = await self._agent.route.attempt(
            lambda model: compaction.summarise(model, old, options, work.caller), lambda: False
        )
        packed = summaries.pack(summary, kept)
        work.output.add_whole(Compaction(type="compaction", id=work.output.new_id("cmp_"), encrypted_content=packed))
        return summary, spent

    def _tokens_left(self) -> int | None:
        """The request's limit covers all of its model calls together."""
        limit: int | None = self._request.options.get("max_tokens")
        return None if limit is None else max(limit - self._written, 0)
