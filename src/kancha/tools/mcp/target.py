"""Where an MCP server is, and how to speak of it without giving a secret away."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from kancha.config.values import MASK
from kancha.core.errors import UpstreamError

SHORTEST_SECRET = 4
LONGEST_QUOTE = 500


@dataclass(frozen=True, slots=True, repr=False)
class Command:
    words: list[str]
    env: Mapping[str, str]
    folder: Path
    is_logged: bool = True


@dataclass(frozen=True, slots=True, repr=False)
class Remote:
    url: URL
    headers: Mapping[str, str]
    session: Callable[[], aiohttp.ClientSession]


@dataclass(frozen=True, slots=True)
class Target:
    """`label` starts a sentence, and `settings` names what to check when the server fails."""

    label: str
    settings: str
    place: Command | Remote
    secrets: list[str] = field(repr=False)

    def quote(self, text: str) -> str:
        """The server's own words, on one short line. A server may repeat what it was sent."""
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        return "".join(filter(str.isprintable, " ".join(text.split())))[:LONGEST_QUOTE]

    def failure(self, what: str, **details: Any) -> UpstreamError:
        return UpstreamError(f"{self.label} {what.rstrip('.')}. Check {self.settings}.", **details)


def secrets_of(place: Command | Remote, others: Iterable[str] = ()) -> list[str]:
    """Longest first, so that a value is masked whole before its parts are."""
    if isinstance(place, Command):
        values = [*place.env.values()]
    else:
        tokens = [value.rpartition(" ")[2] for value in place.headers.values()]
        url = place.url
        values = [*place.headers.values(), *tokens, url.raw_query_string, *url.query.values(), url.password or ""]
    return sorted({value for value in (*values, *others) if len(value) >= SHORTEST_SECRET}, key=len, reverse=True)
