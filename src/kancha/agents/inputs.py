"""Fetches what a request only points to: stored items, images and files.

This happens once, before a turn is stored. A provider is never handed a URL, since it might reach what we may not.
"""

import asyncio
import base64
import binascii
import mimetypes
from collections.abc import Sequence
from typing import Any, cast
from urllib.parse import unquote_to_bytes

from kancha.agents.history import History
from kancha.core.errors import DocumentError, RequestError, TooLargeError
from kancha.core.items import PARTS_FIELDS, InputFile, Item, Json, Part
from kancha.core.principal import Principal
from kancha.core.tool import Download, Fetcher
from kancha.knowledge.files import Files
from kancha.knowledge.parsers import Block, Parsers

MAX_BYTES = 32 * 2**20
MAX_FETCHES = 100
MAX_TOTAL_BYTES = 64 * 2**20
MAX_FILE_CHARACTERS = 4_000_000
READ_AS_THEY_ARE = (".txt", ".md", ".markdown")
IMAGE_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


class Inputs:
    def __init__(self, history: History, files: Files, parsers: Parsers, fetcher: Fetcher) -> None:
        self._history, self._files, self._parsers, self._fetcher = history, files, parsers, fetcher

    async def resolve(self, who: Principal, items: list[Item]) -> list[Item]:
        if wanted := [item["id"] for item in items if item["type"] == "item_reference"]:
            if len(set(wanted)) < len(wanted):
                raise RequestError("The input refers to one item twice. Leave one reference out.", param="input")
            found = await self._history.items(who, wanted)
            items = [found[item["id"]] if item["type"] == "item_reference" else item for item in items]
        budget, resolved = Budget(), []
        for item in items:
            parts = item.get(field := PARTS_FIELDS.get(item["type"], ""))
            if isinstance(parts, list) and any(map(_is_pointer, parts)):
                item = cast(Item, {**item, field: [await self._part(who, part, budget) for part in parts]})
            resolved.append(item)
        return resolved

    async def inline(self, messages: Sequence[Json]) -> None:
        """For Chat Completions messages that are relayed: put each image, video or sound in place of its URL."""
        budget = Budget()
        for part in (part for entry in messages if isinstance(entry.get("content"), list) for part in entry["content"]):
            for name, pointer in part.items() if isinstance(part, dict) else ():
                holder, key = (pointer, "url") if isinstance(pointer, dict) else (part, name)
                if name.endswith("_url") and isinstance(url := holder.get(key), str) and not url.startswith("data:"):
                    download = budget.spend(await self._fetcher.get(url, budget.next()))
                    holder[key] = (
                        _image_url(download) if name == "image_url" else _data_url(download, download.media_type)
                    )

    async def _part(self, who: Principal, part: Part, budget: "Budget") -> Part:
        if not _is_pointer(part):
            return part
        if part["type"] == "input_image":
            download = await self._download(who, part["image_url"], budget)
            return {**part, "image_url": _image_url(download), "source": part["image_url"]}
        file = cast(InputFile, part)
        source = file["source"] or ""
        download = await self._download(who, source, budget)
        filename = file["filename"] or download.filename or "attachment"
        content = await asyncio.to_thread(self._read, download, filename)
        return {
            **file,
            "filename": filename,
            "source": None if source.startswith("data:") else source,
            "content": content,
        }

    async def _download(self, who: Principal, source: str, budget: "Budget") -> Download:
        limit = budget.next()
        if source.startswith("data:"):
            return budget.spend(_decode(source))
        if ":" in source:
            return budget.spend(await self._fetcher.get(source, limit))
        file = await self._files.get(who, source)
        if file.size > limit:
            raise TooLargeError(
                f"{file.filename} is too large to attach. Put it in a vector store, and use file_search.", param="input"
            )
        data = await asyncio.to_thread(self._files.path(file.sha256).read_bytes)
        return budget.spend(Download(data, "", file.filename))

    def _read(self, download: Download, filename: str) -> str:
        """Its name decides how it is read, or else its media type. Any text, such as source code, is read as text."""
        from kancha.knowledge.parsers.text import decode  # Its library is not needed until a file comes.

        names = [filename, f"file{mimetypes.guess_extension(download.media_type) or ''}"]
        name = next(filter(self._parsers.supports, names), ".txt")
        try:
            is_text = name.lower().endswith(READ_AS_THEY_ARE)
            text = decode(download.data) if is_text else _laid_out(self._parsers.parse_bytes(download.data, name))
        except DocumentError as error:
            raise DocumentError(
                f"{filename[:200]} was not read: {error.message}", param="input", code=error.code
            ) from None
        if len(text) > MAX_FILE_CHARACTERS:
            raise TooLargeError(f"{filename[:200]} has too much text to attach. Use file_search.", param="input")
        return text


class Budget:
    """What one request may have us fetch and read."""

    def __init__(self) -> None:
        self._count, self._bytes = MAX_FETCHES, MAX_TOTAL_BYTES

    def next(self) -> int:
        self._count -= 1
        if self._count < 0 or self._bytes <= 0:
            raise TooLargeError(
                f"A request may point to {MAX_FETCHES} images and files, of {MAX_TOTAL_BYTES // 2**20} MB in all. "
                "Send fewer.",
                param="input",
            )
        return min(self._bytes, MAX_BYTES)

    def spend(self, download: Download) -> Download:
        self._bytes -= len(download.data)
        return download


def _is_pointer(part: Any) -> bool:
    if part["type"] == "input_image":
        return not part["image_url"].startswith("data:")
    return bool(part["type"] == "input_file" and "content" not in part)


def _decode(url: str) -> Download:
    head, _, data = url.removeprefix("data:").partition(",")
    try:
        content = (
            base64.b64decode("".join(data.split()), validate=True)
            if head.endswith(";base64")
            else unquote_to_bytes(data)
        )
    except (binascii.Error, ValueError):
        raise RequestError("A file's file_data is not valid base64. Encode the file's bytes.", param="input") from None
    return Download(content, head.partition(";")[0].lower(), "")


def _image_url(download: Download) -> str:
    """By its first bytes, since servers and file names often have the type wrong."""
    if not (kind := next((kind for start, kind in IMAGE_TYPES.items() if download.data.startswith(start)), None)):
        name = download.filename[:200] or "The image"
        raise RequestError(
            f"{name} is not a PNG, JPEG, GIF or WebP image. Convert it.", param="input", code="invalid_image"
        )
    return _data_url(download, kind)


def _data_url(download: Download, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(download.data).decode()}"


def _laid_out(blocks: list[Block]) -> str:
    return "\n".join(f"{'#' * block.level} {block.text}" if block.kind == "heading" else block.text for block in blocks)
