"""The headers that a config or a request may have Kancha send."""

import re

SET_BY_US = frozenset(
    {"host", "connection", "content-length", "transfer-encoding", "upgrade", "expect", "mcp-session-id"}
)


def header_flaw(name: str, value: str) -> str | None:
    """What is wrong with a header, in words that give none of its value away."""
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,128}", name):
        return "A header's name is not valid. Use letters, digits and '-', as in X-Api-Key."
    if name.lower() in SET_BY_US:
        return f"Kancha sets the header {name} itself. Leave it out."
    if not (value.isascii() and value.isprintable()):
        return f"The header {name} holds a line break or a character outside ASCII. Remove it."
    return None
