"""Markdown, read by way of HTML so that the HTML inside it needs no second reader."""

import re
from collections.abc import Iterator
from html import escape

from markdown_it import MarkdownIt
from markdown_it.token import Token

from kancha.core.errors import DocumentError
from kancha.knowledge.parsers import Block, Source
from kancha.knowledge.parsers.html import html_blocks
from kancha.knowledge.parsers.text import decode

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n((?:#.*\n)*+[\w-]+ ?[:=].*\n(?:.*\n)*?)\1[ \t]*(?:\n|\Z)")
_TITLE = re.compile(r"title\s*[:=](.+)", re.IGNORECASE)
_FORMATTING = re.compile(
    r"<!--|</?(?:a|abbr|b|br|code|del|em|font|i|img|ins|kbd|li|mark|ol|p|s|small|span|strong|sub|sup|u|ul)[\s/>]",
    re.IGNORECASE,
)
_MAX_NESTING = 100


def parse(source: Source) -> Iterator[Block]:
    text = decode(source.data)
    if front := _FRONT_MATTER.match(text):
        yield from _front_matter(front[2].splitlines())
        text = text[front.end() :]
    markdown = MarkdownIt("commonmark", {"maxNesting": _MAX_NESTING}).enable(["table", "strikethrough"])
    tokens = markdown.parse(text)
    # The library drops what lies deeper, without a word.
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        raise DocumentError("The lists or quotes are nested too deep. Flatten them.", code="too_large")
    for token in tokens:
        _keep_placeholders(token)
    yield from html_blocks(markdown.renderer.render(tokens, markdown.options, {}))


def _front_matter(lines: list[str]) -> Iterator[Block]:
    yield from (Block("heading", title[1].strip(" \"'"), level=1) for line in lines if (title := _TITLE.match(line)))
    yield from (Block("text", line) for line in lines if not _TITLE.match(line))


def _keep_placeholders(token: Token) -> None:
    """In a sentence, `<name>` and `List<String>` are words that HTML would swallow."""
    for child in token.children or ():
        if child.type == "html_inline" and not _FORMATTING.match(child.content):
            child.content = escape(child.content)
