"""Retrieval before the first model call. Small models choose tools badly, so the search is not left to them.

A message that follows others is searched twice, alone and after the questions before it, and the results decide which
reading holds. A word such as "it" only lowers the bar for the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from kancha.agents import intent
from kancha.core.items import Item, place, text_of
from kancha.knowledge.library import Shelf
from kancha.knowledge.queries import MAX_SHORT_MESSAGE, speaks_of_the_documents, topic
from kancha.knowledge.quotes import Findings, findings_of
from kancha.knowledge.search import Results
from kancha.knowledge.terms import names, terms

MAX_EARLIER_QUESTIONS = 3
# What a message must show to be read in context: a higher score, or a cosine with the questions before it.
MARGIN = 0.05
MARGIN_WITHOUT_A_CUE = 0.2
MARGIN_FOR_EACH_FURTHER_TERM = 0.1


@dataclass(frozen=True, slots=True)
class Question:
    """The user's latest message.

    `earlier` holds the questions that it may lean on, oldest first. `given` holds the texts that a model can answer
    from without documents: its last reply, and what the user has told it.
    """

    text: str
    earlier: list[str]
    given: list[str]
    has_attachment: bool

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Question":
        messages = [item for item in items if item["type"] == "message"]
        asked = [item for item in messages if item["role"] == "user"]
        if not asked:
            return cls("", [], [], False)
        before = [text_of(item) for item in asked[:-1]]
        earlier: list[str] = []
        for text in reversed(before):
            if topic(text) and not intent.is_small_talk(text):
                earlier.insert(0, text)
                if not intent.may_lean_on_earlier(text) or len(earlier) == MAX_EARLIER_QUESTIONS:
                    break
        given = [text for text in before if intent.asks_nothing(text) or intent.text_to_rework(text)]
        given += [text_of(item) for item in messages if item["role"] == "assistant"][-1:]
        has_attachment = any(part["type"] in ("input_image", "input_file") for part in asked[-1]["content"])
        return cls(text_of(asked[-1]), earlier, given, has_attachment)

    @property
    def needs_search(self) -> bool:
        return not (intent.is_small_talk(self.text) or intent.brings_its_own_text(self.text))

    @property
    def needs_documents(self) -> bool:
        """False when a model can answer from the conversation itself."""
        text = self.text
        if self.has_attachment or not self.needs_search or intent.asks_nothing(text) or intent.text_to_rework(text):
            return False
        return not self.given or bool(topic(text).difference(terms(" ".join(self.given))))


async def retrieve(shelf: Shelf, question: Question) -> Findings:
    text = question.text
    if not question.earlier or len(text) > MAX_SHORT_MESSAGE:
        return await shelf.find(text)
    if (topic(text) or speaks_of_the_documents(text)) and (overview := await shelf.overview(text)):
        return overview
    context = question.earlier[:1]
    for later in question.earlier[1:]:
        context = [later] if (await _search(shelf, context, later)).query == later else [*context, later]
    return await findings_of(await _search(shelf, context, text))


async def _search(shelf: Shelf, context: list[str], text: str) -> Results:
    """The results for the better reading of `text`: by itself, or as a follow-up to `context`."""
    # The latest message counts twice, so that its words outweigh those that it only leans on.
    together = await shelf.search("\n".join([*context, text, text]))
    if not topic(text):
        return together
    alone = await shelf.search(text)
    if not together.relevant:
        return alone
    has_cue = intent.may_lean_on_earlier(text)
    margin = MARGIN if has_cue else MARGIN_WITHOUT_A_CUE
    if alone.relevant:
        return together if together.score > alone.score + margin else alone
    # The earlier questions make `together` relevant whatever follows them, so the message must be near to them.
    unknown = topic(text).difference(*(passage.terms for passage in together.passages))
    if unknown & names(text):
        return alone
    if has_cue and len(unknown) <= len(topic(text) - unknown):
        return together
    margin += MARGIN_FOR_EACH_FURTHER_TERM * max(len(unknown) - 1, 0)
    nearness = await alone.similarity("\n".join(context))
    return together if (has_cue and len(unknown) == 1 if nearness is None else nearness >= margin) else alone


def nothing_found(findings: Findings) -> str:
    """The reply of an agent that has only documents, when they do not hold the answer."""
    if not findings.quotes:
        return "I found nothing about that: there are no documents to search, or none that could be read."
    nearest = "".join(f'\n- "{quote["text"]}" ({place(quote["filename"], quote["page"])})' for quote in findings.quotes)
    return f"I found nothing about that in the documents. The nearest passages are:\n{nearest}"
