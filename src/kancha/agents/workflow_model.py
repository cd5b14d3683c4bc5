"""A workflow in the place of a model, which is how one is served as an agent."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from kancha.core.errors import RequestError
from kancha.core.events import BETWEEN_MESSAGES
from kancha.core.items import Json, text_of
from kancha.core.model import Delta, Finish, ModelRequest, Profile, Text
from kancha.core.usage import Usage
from kancha.knowledge.terms import count_tokens, cut
from kancha.runs.envelopes import Envelope
from kancha.runs.errands import Errands, fields_of, result_text
from kancha.runs.served import Served


class Allowance:
    """A request's limit on tokens. It cuts the text, and lets the workflow finish its work."""

    def __init__(self, tokens: int | None) -> None:
        self._left, self.is_overrun = tokens, False

    def spend(self, texts: list[str]) -> list[Delta]:
        return [Text(kept) for text in texts if (kept := self._fit(text))]

    def _fit(self, text: str) -> str:
        if self._left is None:
            return text
        left, self._left = self._left, self._left - count_tokens(text)
        self.is_overrun = self._left < 0
        return cut(text, left)[0] if left > 0 else ""


class WorkflowModel:
    """Its start event gets `input`, the user's latest text, and `messages`, the whole conversation.

    An event with text in `delta` or `text` is streamed. The result is the reply; in a stream, it goes on from the text
    so far if it begins with that, and otherwise follows it.
    """

    def __init__(self, name: str, served: Served, errands: Errands) -> None:
        self._name, self._served, self._errands = name, served, errands

    async def profile(self) -> Profile:
        return Profile(self._name)

    async def stream(self, request: ModelRequest) -> AsyncGenerator[list[Delta], None]:
        assert request.caller is not None
        said: list[str] = []
        allowance = Allowance(request.options.get("max_tokens"))
        async with self._errands.run(self._served, Envelope(None, self._fields(request)), request.caller) as errand:
            async with aclosing(errand.events()) as stream:
                async for events in stream:
                    texts = [text for event in events if (text := _text_in(event))]
                    said += texts
                    if request.stream and (deltas := allowance.spend(texts)):
                        yield deltas
            record, so_far = await errand.record(), "".join(said)
        reply = _question(record) if record["status"] == "waiting" else result_text(await errand.result()) or so_far
        if request.stream and so_far:
            reply = reply.removeprefix(so_far) if reply.startswith(so_far) else BETWEEN_MESSAGES + reply
        usage = Usage(record["input_tokens"], record["output_tokens"])
        yield [*allowance.spend([reply]), Finish("length" if allowance.is_overrun else "stop", usage)]

    def _fields(self, request: ModelRequest) -> Json:
        if request.tools and request.tool_choice.mode != "none":
            raise RequestError(
                f"{self._name!r} is a workflow, which calls no tools of yours. Leave them out.", param="tools"
            )
        for name in ("logprobs", "stop"):
            if request.options.get(name):
                raise RequestError(f"{self._name!r} is a workflow, which has no {name}. Leave it out.", param=name)
        said = [turn for turn in request.turns if turn["type"] == "message"]
        if any(part["type"] == "input_image" for turn in said for part in turn["content"]):
            raise RequestError(
                f"{self._name!r} is a workflow, which takes only text. Leave the image out.", param="input"
            )
        messages = [{"role": turn["role"], "content": text_of(turn)} for turn in said]
        asked = next((entry["content"] for entry in reversed(messages) if entry["role"] == "user"), "")
        return {"input": asked, "messages": messages}


def _text_in(event: Json) -> str | None:
    if {event["type"], *event["types"]} & {"StopEvent", "InputRequiredEvent"}:
        return None
    fields = fields_of(event)
    return next((text for name in ("delta", "text") if isinstance(text := fields.get(name), str)), None)


def _question(record: Json) -> str:
    asked = (fields_of(wait["question"]) for wait in record["waits"] if wait["question"])
    texts = [
        str(fields[name]) for fields in asked for name in ("prefix", "question", "prompt", "text") if name in fields
    ]
    return "\n".join([*texts, f"The run {record['id']} is waiting for a person's answer."])
