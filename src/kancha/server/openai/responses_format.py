"""A response as OpenAI's Responses API writes it."""

from kancha.agents.history import UNFINISHED, Thread
from kancha.core.errors import RequestError
from kancha.core.events import Response
from kancha.core.items import Json
from kancha.core.usage import Usage
from kancha.server.openai.items_format import output_item

DEFAULTS: Json = {
    "object": "response",
    "background": False,
    "metadata": {},
    "parallel_tool_calls": True,
    "service_tier": "default",
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_logprobs": 0,
    "truncation": "disabled",
    # The API's defaults, since typed clients want numbers here. The provider is sent none, and uses its own.
    "temperature": 1.0,
    "top_p": 1.0,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    **dict.fromkeys(("instructions", "max_output_tokens", "max_tool_calls", "reasoning")),
    **dict.fromkeys(("prompt_cache_key", "safety_identifier")),
}
INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
ERROR_CODES = {"rate_limit_error": "rate_limit_exceeded", RequestError.type: "invalid_prompt"}


def response_object(response: Response, thread: Thread) -> Json:
    error, incomplete, include = response.error, response.status == "incomplete", thread.echo.get("include", ())
    fields = {
        "id": response.id,
        **DEFAULTS,
        **thread.echo,
        "created_at": int(response.created_at),
        "completed_at": int(response.completed_at) if response.completed_at and not incomplete else None,
        "status": response.status,
        "model": response.model,
        "output": [output_item(item, include) for item in response.output],
        "error": error and {"code": ERROR_CODES.get(error["type"] or "", "server_error"), "message": error["message"]},
        "incomplete_details": {"reason": INCOMPLETE_REASONS[response.finish_reason]} if incomplete else None,
        "previous_response_id": thread.previous_id,
        "conversation": {"id": thread.conversation_id} if thread.conversation_id else None,
        "store": thread.store,
        "usage": None if response.status in UNFINISHED else usage_object(response.usage),
    }
    fields.pop("include", None)
    return fields


def usage_object(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
