"""Tools that the client runs. A chat model knows only functions, so every other kind is shown to it as one."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import orjson

from kancha.agents.params.items import ExecAction, PatchOperation, ShellAction
from kancha.core.errors import RequestError
from kancha.core.items import BridgedCall, BridgedOutput, FunctionCall, FunctionOutput, Json
from kancha.core.params import Shape
from kancha.core.tool import ToolSpec

MAX_NAME_LENGTH = 64  # OpenAI's limit, which other providers follow.
Kind = Literal["function", "custom", "shell", "local_shell", "apply_patch"]
ID_PREFIXES = {"function": "fc_", "custom": "ctc_", "shell": "sh_", "local_shell": "lsh_", "apply_patch": "apc_"}
_SHAPES: dict[str, tuple[str, type[Shape]]] = {
    "shell": ("action", ShellAction),
    "local_shell": ("action", ExecAction),
    "apply_patch": ("operation", PatchOperation),
}


@dataclass(frozen=True, slots=True)
class ClientTool:
    """`spec` has the name that the model sees, and `name` the one that the client gave."""

    kind: Kind
    name: str
    spec: ToolSpec
    namespace: str | None = None

    def within(self, namespace: str, purpose: str) -> "ClientTool":
        description = "\n\n".join(filter(None, [purpose, self.spec.description])) or None
        spec = replace(self.spec, name=flat_name(namespace, self.name), description=description)
        return replace(self, spec=spec, namespace=namespace)

    def item(self, call: FunctionCall) -> FunctionCall | BridgedCall:
        """The call as the client should get it. Raises `RequestError` if the model's arguments do not make one."""
        named = {"name": self.name, **({"namespace": self.namespace} if self.namespace else {})}
        if self.kind == "function":
            return cast(FunctionCall, {**call, **named})
        common = {"id": call["id"], "call_id": call["call_id"], "status": call["status"]}
        if self.kind == "custom":
            return cast(
                BridgedCall, {"type": "custom_tool_call", **common, **named, "input": _input(call["arguments"])}
            )
        field, shape = _SHAPES[self.kind]
        details = shape.read(parse_arguments(call["arguments"])).model_dump(exclude_none=self.kind == "apply_patch")
        return cast(BridgedCall, {"type": f"{self.kind}_call", **common, field: details})


def flat_name(*parts: str | None) -> str:
    """A name that every provider takes."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", whole := "__".join(filter(None, parts)))
    if len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{name[: MAX_NAME_LENGTH - 9]}_{hashlib.sha256(whole.encode()).hexdigest()[:8]}"


def parse_arguments(arguments: str) -> Json:
    try:
        value = orjson.loads(arguments or "{}")
    except orjson.JSONDecodeError as error:
        raise RequestError(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise RequestError("The arguments must be a JSON object.")
    return value


def function(spec: ToolSpec) -> ClientTool:
    return ClientTool("function", spec.name, spec)


def custom(name: str, description: str | None, grammar: tuple[str, str] | None) -> ClientTool:
    rule = "The input must follow this {} grammar:\n{}".format(*grammar) if grammar else "The input, as plain text."
    return ClientTool(
        "custom", name, ToolSpec(name, description, _object(input={"type": "string", "description": rule}))
    )


def shell(skills: Sequence[str]) -> ClientTool:
    purpose = "Run shell commands on the user's computer, one after another, and get their output."
    if skills:
        purpose += "\nEach of these skills is a folder. Read its SKILL.md before you use it:\n" + "\n".join(skills)
    parameters = _object(commands=_STRINGS)
    parameters["properties"] |= {"timeout_ms": {"type": "integer"}, "max_output_length": {"type": "integer"}}
    return ClientTool("shell", "shell", ToolSpec("shell", purpose, parameters))


def lower_call(call: FunctionCall | BridgedCall) -> FunctionCall:
    """A call from the history, as the model would have made it."""
    name = call.get("name") or call["type"].removesuffix("_call")
    if call["type"] == "function_call":
        arguments = readable(call["arguments"])
    else:
        details = call.get("action") or call.get("operation") or {"input": call.get("input")}
        arguments = orjson.dumps({key: value for key, value in details.items() if value is not None}).decode()
    name = flat_name(call["namespace"], name) if "namespace" in call else name
    return {"type": "function_call", "call_id": call["call_id"], "name": name, "arguments": arguments}


def lower_output(item: BridgedOutput) -> FunctionOutput:
    output = item["output"]
    if item["type"] == "shell_call_output":
        output = "\n\n".join(map(_command_output, output))
    elif item["type"] == "apply_patch_call_output":
        output = f"{'The patch failed' if item.get('status') == 'failed' else 'The patch was applied'}. {output or ''}"
    return {"type": "function_call_output", "call_id": item["call_id"], "output": output}


def readable(arguments: str) -> str:
    """Many providers refuse a whole history over one call whose arguments are not a JSON object."""
    try:
        parse_arguments(arguments)
    except RequestError:
        return orjson.dumps({"unreadable": arguments}).decode()
    return arguments or "{}"


def _input(arguments: str) -> str:
    """Models often leave off the wrapping, or give its one field another name."""
    try:
        fields = parse_arguments(arguments)
    except RequestError:
        return arguments
    text = fields.get("input", next(iter(fields.values())) if len(fields) == 1 else None)
    return text if isinstance(text, str) else arguments


def _command_output(result: Json) -> str:
    outcome = result["outcome"]
    ending = "It timed out." if outcome["type"] == "timeout" else f"Exit code: {outcome.get('exit_code')}"
    return "\n".join(filter(None, [result["stdout"], result["stderr"] and f"stderr: {result['stderr']}", ending]))


def _object(**required: Any) -> Json:
    return {"type": "object", "properties": required, "required": list(required), "additionalProperties": False}


_STRINGS = {"type": "array", "items": {"type": "string"}}
_EXEC = _object(command=_STRINGS | {"description": "The program, and then each of its arguments."})
_EXEC["properties"] |= {"working_directory": {"type": "string"}, "timeout_ms": {"type": "integer"}}
LOCAL_SHELL = ClientTool(
    "local_shell",
    "local_shell",
    ToolSpec("local_shell", "Run a program on the user's computer, and get its output.", _EXEC),
)
_PATCH = _object(
    type={"type": "string", "enum": ["create_file", "update_file", "delete_file"]}, path={"type": "string"}
)
_PATCH["properties"]["diff"] = {
    "type": "string",
    "description": (
        "To create a file: its lines, each starting with '+'. To update one: for each change, a line '@@', then about "
        "three unchanged lines that start with a space, the lines to remove with '-', the lines to add with '+', and "
        "three more unchanged lines. Use no file headers and no line numbers. Leave it out to delete a file."
    ),
}
APPLY_PATCH = ClientTool(
    "apply_patch", "apply_patch", ToolSpec("apply_patch", "Create, update or delete one file of the user's.", _PATCH)
)
