"""Runs and their events in the shapes, and under the names, that llama-agents-client loads."""

import re
from datetime import UTC, datetime
from typing import Any

from kancha.core.items import Json

STATUSES = {
    "running": ("queued", "in_progress", "waiting"),
    "completed": ("completed",),
    "failed": ("failed", "set_aside"),
    "cancelled": ("cancelled",),
}
HTTP_STATUSES = {"running": 202, "completed": 200, "failed": 500, "cancelled": 500}
# A project's file is loaded under a module name of our making; the caller knows it by the file's own.
_OUR_MODULES = re.compile(r"^kancha\.(?=workflows\.)|^kancha_(\w+)_[0-9a-f]{12}(?=\.)")


def handler(record: Json) -> Json:
    status = next(name for name, ours in STATUSES.items() if record["status"] in ours)
    return {
        "handler_id": record["id"],
        "workflow_name": record["name"],
        "run_id": record["id"],
        "error": record["error"] if status == "failed" else None,
        "result": record["output"] and envelope(record["output"]),
        "result_unreadable": False,
        "status": status,
        "started_at": _time(record["started_at"]),
        "updated_at": _time(record["ended_at"] or record["started_at"]),
        "completed_at": record["ended_at"] and _time(record["ended_at"]),
    }


def bare_result(result: Json | None) -> Any:
    return result and (result["value"].get("result") if result["type"] == "StopEvent" else result["value"])


def envelope(event: Json, *, qualified: bool = True) -> Json:
    return {
        "value": _renamed_inside(event["value"]),
        "qualified_name": _renamed(event["qualified_name"]) if qualified else None,
        "type": event["type"],
        "types": event["types"] or None,
    }


def _renamed(name: Any) -> Any:
    return _OUR_MODULES.sub(lambda match: match[1] or "", name) if isinstance(name, str) else name


def _renamed_inside(value: Any) -> Any:
    """A field may hold another event, or an exception, with the name of its class."""
    if isinstance(value, list):
        return list(map(_renamed_inside, value))
    if not isinstance(value, dict):
        return value
    tag = "qualified_name" if "__is_pydantic" in value else "exception_type" if "exception_message" in value else None
    return {key: _renamed(item) if key == tag else _renamed_inside(item) for key, item in value.items()}


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
