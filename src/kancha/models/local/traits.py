"""What a loaded model is like, and what follows from its size."""

from dataclasses import dataclass

from kancha.core.model import Profile

TINY, SMALL, MEDIUM = 0.4e9, 1e9, 3e9


@dataclass(frozen=True, slots=True)
class Traits:
    """A chat template `shows_tools` that are offered, and `shows_calls` that were made, or else drops them unseen."""

    parameters: int
    context_tokens: int
    shows_tools: bool
    shows_calls: bool

    def profile(self, name: str) -> Profile:
        budgets = ((TINY, 300), (SMALL, 600), (MEDIUM, 900))
        passage_tokens = next((tokens for size, tokens in budgets if self.parameters < size), 2000)
        return Profile(name, min(passage_tokens, self.context_tokens // 3), self.parameters < TINY, self.context_tokens)

    @property
    def reply_tokens(self) -> int | None:
        """Where a reply with no limit of its own is stopped. Beyond this, a small model is only rambling."""
        return 512 if self.parameters < TINY else 2048 if self.parameters < MEDIUM else None
