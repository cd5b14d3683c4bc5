"""Retrieval before the first model call. Small models choose tools badly, so the search is not left to them."""

from collections.abc import Sequence
from dataclasses import dataclass

from kancha.agents import intent
from kancha.core.items import Item, place, text_of
from kancha.knowledge.library import Shelf
from kancha.knowledge.quotes import Findings

MAX_EARLIER_QUESTIONS = 3


@dataclass(frozen=True, slots=True)
class Question:
    """The user's latest message. `earlier` holds what they asked before it, back to the start of the topic."""

    text: str
    earlier: list[str]
    has_image: bool

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Question":
        asked = [item for item in items if item["type"] == "message" and item["role"] == "user"]
        if not asked:
            return cls("", [], False)
        earlier: list[str] = []
        for text in map(text_of, reversed(asked[:-1])):
            if not intent.is_small_talk(text):
                earlier.insert(0, text)
                if not intent.leans_on_earlier(text) or len(earlier) == MAX_EARLIER_QUESTIONS:
                    break
        has_image = any(part["type"] == "input_image" for part in asked[-1]["content"])
        return cls(text_of(asked[-1]), earlier, has_image)

    @property
    def is_follow_up(self) -> bool:
        return bool(self.earlier) and intent.leans_on_earlier(self.text)

    @property
    def needs_search(self) -> bool:
        text = self.text
        return bool(text.strip()) and not intent.is_small_talk(text) and not intent.brings_its_own_text(text)

    @property
    def needs_documents(self) -> bool:
        """False when a model can answer from the conversation itself."""
        return not (self.is_follow_up or self.has_image or intent.tells_of_the_speaker(self.text))


async def retrieve(shelf: Shelf, question: Question) -> Findings:
    text = question.text
    if question.is_follow_up:
        # The latest message counts twice, so that its words outweigh those that it only leans on.
        in_context = await shelf.find("\n".join([*question.earlier, text, text]))
        if in_context.relevant or not intent.has_topic(text):
            return in_context
    if intent.wants_summary(text) and not intent.has_topic(text, besides=[store.name for store in shelf.stores]):
        return await shelf.overview(text)
    return await shelf.find(text)


def nothing_found(findings: Findings) -> str:
    """The reply of an agent that has only documents, when they do not hold the answer."""
    if not findings.quotes:
        return "I found nothing about that: there are no documents to search, or none that could be read."
    nearest = "".join(f'\n- "{quote["text"]}" ({place(quote["filename"], quote["page"])})' for quote in findings.quotes)
    return f"I found nothing about that in the documents. The nearest passages are:\n{nearest}"
