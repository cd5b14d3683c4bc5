"""Items as a client is shown them: without what we keep for ourselves, or what it did not ask to `include`."""

from collections.abc import Collection
from typing import Any

from kancha.core.items import PARTS_FIELDS, Item, Json, Part

WITHOUT_A_STATUS = ("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "compaction")


def output_item(item: Item, include: Collection[str]) -> Any:
    if item["type"] == "file_search_call" and "file_search_call.results" not in include:
        return {**item, "results": None}
    if item["type"] == "web_search_call":
        action = item["action"] if "web_search_call.action.sources" in include else {**item["action"], "sources": None}
        return {**item, "action": action, "results": item["results"] if "web_search_call.results" in include else None}
    return item


def listed_item(item: Item, include: Collection[str]) -> Json:
    """An item of a list, which may also be one that a client sent."""
    shown: Json = {
        **({} if item["type"] in WITHOUT_A_STATUS else {"status": "completed"}),
        **output_item(item, include),
    }
    if (field := PARTS_FIELDS.get(item["type"])) and isinstance(shown[field], list):
        shown[field] = [_part(part, include) for part in shown[field]]
    return shown


def _part(part: Part, include: Collection[str]) -> Any:
    if part["type"] == "input_file":
        source = part["source"] or ""
        where = {"file_url" if ":" in source else "file_id": source} if source else {}
        return {"type": "input_file", "filename": part["filename"], **where}
    if part["type"] == "input_image":
        source = part.get("source") or (part["image_url"] if "message.input_image.image_url" in include else "")
        where = {"image_url" if ":" in source else "file_id": source} if source else {}
        return {"type": "input_image", "detail": part["detail"], **where}
    return part
