"""Turns the deltas of one model call into output.

Invariant: an item is done before the next is added. Whatever comes while a call's arguments are still unfinished is
held back until the reply ends.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from kancha.agents.bridges import ID_PREFIXES, ClientTool, parse_arguments, readable
from kancha.agents.output import MessageDraft, Output, ReasoningDraft
from kancha.core.errors import RequestError
from kancha.core.events import ArgumentsDelta
from kancha.core.ids import new_id
from kancha.core.items import FunctionCall, ItemStatus, Message
from kancha.core.model import CallPiece, Delta, Finish, Refusal, Text, Thought, Turn
from kancha.core.usage import Usage
from kancha.knowledge.support import Evidence


@dataclass(frozen=True, slots=True)
class Reply:
    """What one model call said, as its `turns`. `calls` are the server's to answer; with `handed_over`, the client has
    some too. This is stored in journals."""

    turns: list[Turn]
    calls: list[FunctionCall]
    handed_over: bool
    finish: Finish

    @property
    def answer(self) -> Message | None:
        return next((turn for turn in reversed(self.turns) if turn["type"] == "message"), None)


@dataclass(slots=True, eq=False)
class CallDraft:
    """`index` is its place in the output, once it has one. Only a call to a client's function is streamed."""

    call: FunctionCall
    tool: ClientTool | None
    given_id: str
    arguments: list[str] = field(default_factory=list)
    index: int | None = None

    def whole(self, status: ItemStatus) -> FunctionCall:
        return {**self.call, "arguments": "".join(self.arguments), "status": status}

    def is_finished(self) -> bool:
        try:
            return bool(self.arguments) and parse_arguments("".join(self.arguments)) is not None
        except RequestError:
            return False


class ReplyDraft:
    def __init__(
        self, output: Output, client_tools: Mapping[str, ClientTool], evidence: Evidence | None, *, parallel: bool
    ) -> None:
        self._output, self._client_tools, self._evidence, self._parallel = output, client_tools, evidence, parallel
        self._open: MessageDraft | ReasoningDraft | CallDraft | None = None
        self._said: list[Turn] = []
        self._calls: list[CallDraft] = []
        self._by_number: dict[int, CallDraft] = {}
        self._ids: set[str] = set()
        self._held: list[Text | Refusal | Thought] = []
        self._holding = False
        self._finish = Finish("stop", Usage())

    def take(self, deltas: Iterable[Delta]) -> None:
        for delta in deltas:
            if type(delta) is Text and type(draft := self._open) is MessageDraft and not draft.is_refusal:
                draft.write(delta)
            elif isinstance(delta, CallPiece):
                self._take_call(delta)
            elif isinstance(delta, Finish):
                self._finish = delta
            elif (isinstance(delta, Text) and delta.text.isspace()) or not self._may_go_on():
                self._held.append(delta)  # White space alone, as models put before a call, is no message.
            else:
                self._say(delta)

    def close(self, *, broken: bool = False) -> Reply:
        status: ItemStatus = "completed" if self._finish.reason == "stop" and not broken else "incomplete"
        if isinstance(self._open, CallDraft) or self._calls:
            self._close_open(status)
        ours = [draft.whole(status) for draft in self._calls if not self._hand_over(draft, status)]
        if self._held and not (self._calls and all(delta.text.isspace() for delta in self._held)):
            self._say(self._held.pop())
        self._close_open(status)
        if not (self._calls or broken or any(turn["type"] == "message" for turn in self._said)) and (
            status == "completed" or not self._said
        ):
            self._said.append(MessageDraft(self._output).close(status))
        made = [{**draft.call, "arguments": readable("".join(draft.arguments))} for draft in self._calls]
        return Reply([*self._said, *made], ours, len(ours) < len(self._calls), self._finish)  # type: ignore[list-item]

    def _may_go_on(self) -> bool:
        if isinstance(self._open, CallDraft) and not self._holding:
            self._holding = not self._open.is_finished()
        return not self._holding

    def _say(self, last: Text | Refusal | Thought) -> None:
        deltas, self._held = [*self._held, last], []
        for delta in deltas:
            if isinstance(delta, Thought):
                if not isinstance(self._open, ReasoningDraft):
                    self._close_open("completed")
                    self._open = ReasoningDraft(self._output, delta.seal)
                self._open.write(delta)
                continue
            refusal = isinstance(delta, Refusal)
            if not (isinstance(self._open, MessageDraft) and self._open.is_refusal == refusal):
                self._close_open("completed")
                self._open = MessageDraft(self._output, self._evidence, refusal=refusal)
            self._open.write(delta) if isinstance(delta, Text) else self._open.refuse(delta.text)

    def _take_call(self, piece: CallPiece) -> None:
        draft = self._by_number.get(piece.index)
        # Some servers number every call 0, and tell them apart by id alone.
        if draft is None or (piece.name and piece.call_id not in ("", draft.given_id)):
            draft = self._by_number[piece.index] = self._begin_call(piece)
        if piece.arguments:
            draft.arguments.append(piece.arguments)
            if draft is self._open and draft.index is not None:
                self._output.events.append(ArgumentsDelta(draft.index, piece.arguments))

    def _begin_call(self, piece: CallPiece) -> CallDraft:
        tool = self._client_tools.get(piece.name)
        call_id = piece.call_id if piece.call_id and piece.call_id not in self._ids else new_id("call_")
        self._ids.add(call_id)  # Some servers give every call the same id, or none.
        call: FunctionCall = {
            "type": "function_call",
            "id": self._output.new_id(ID_PREFIXES[tool.kind] if tool else "fc_"),
            "call_id": call_id,
            "name": piece.name,
            "arguments": "",
            "status": "in_progress",
        }
        draft = CallDraft(call, tool, piece.call_id)
        if self._calls and not self._parallel:
            return draft  # Not every provider keeps to `parallel_tool_calls: false`, so the further calls are dropped.
        self._calls.append(draft)
        if tool and tool.kind != "function":
            self._holding = True
        elif tool and self._may_go_on():
            self._close_open("completed")
            self._open, draft.index = draft, self._output.add(tool.item(call))
        return draft

    def _close_open(self, status: ItemStatus) -> None:
        draft, self._open = self._open, None
        if not isinstance(draft, CallDraft):
            self._said += [draft.close(status)] if draft else []
        elif draft.tool and draft.index is not None:
            if not draft.arguments and status == "completed":
                draft.arguments.append("{}")
                self._output.events.append(ArgumentsDelta(draft.index, "{}"))
            self._output.finish(draft.index, draft.tool.item(draft.whole(status)))

    def _hand_over(self, draft: CallDraft, status: ItemStatus) -> bool:
        """A call whose arguments make no sense is left to the server, which tells the model so."""
        if draft.tool and draft.index is None and status == "completed":
            call = draft.whole(status)
            try:
                self._output.add_whole(draft.tool.item({**call, "arguments": call["arguments"] or "{}"}))
            except RequestError:
                return False
        return draft.tool is not None
