"""The search of an agent's documents that comes before its first model call, and what follows from it."""

from functools import partial

from kancha.agents.retrieval import Question, nothing_found, retrieve
from kancha.agents.summaries import is_instruction
from kancha.agents.work import Work
from kancha.core.errors import RequestError
from kancha.core.items import Search
from kancha.knowledge.quotes import Findings


class Grounding:
    """The documents that a request names are its `file_search` tool, and so subject to its `tool_choice`.

    With `is_forced`, the answer comes only from the documents. With `is_required`, even a greeting is searched for, and
    the search is the call that `tool_choice: required` asks for.
    """

    def __init__(self, work: Work) -> None:
        request, choice = work.request, work.request.choice
        self._work = work
        is_allowed = choice.allowed is None or any(pick.kind == "file_search" for pick in choice.allowed)
        self._asked = request.knowledge if is_allowed and choice.mode != "none" and work.calls_left != 0 else {}
        self._stores = [*work.agent.knowledge, *self._asked] if request.retrieval else []
        self.is_forced = bool(choice.forced and choice.forced.kind == "file_search")
        self.is_required = self.is_forced or (choice.mode == "required" and not choice.forced and bool(self._asked))
        self.is_required &= bool(self._stores)
        self.found: Findings | None = None
        if self.is_forced and not self._stores:
            raise RequestError(
                "tool_choice asks for file_search, but there is nothing to search. "
                "Add a file_search tool, and leave retrieval on.",
                param="tool_choice",
            )

    async def search(self, *, has_tools: bool) -> str | None:
        """Returns what to say if the search leaves a model with nothing to go on."""
        if not self._stores:
            return None
        question = Question.of(self._work.request.items)
        if not (question.needs_search or (self.is_required and not self.is_forced and question.text.strip())):
            return None
        if self._asked:
            self._work.spend_a_call()
        found = self.found = await self._work.stage("search", partial(self._search, question))
        is_refused = not found.relevant and self._has_only_documents(has_tools) and question.needs_documents
        return nothing_found(found) if is_refused else None

    async def _search(self, question: Question) -> Findings:
        work = self._work
        shelf = await work.equipment.library.shelf(work.caller.who, self._stores, work.request.top_k, self._asked)
        found = await retrieve(shelf, question)
        search: Search = {
            "type": "file_search_call",
            "id": work.output.new_id("fs_"),
            "queries": [found.query],
            "status": "completed",
            "relevant": found.relevant,
            "results": found.sources,
            "quotes": found.quotes,
        }
        work.output.add_whole(search)
        await work.flush()
        return found

    def _has_only_documents(self, has_tools: bool) -> bool:
        """Whether there is nothing else to answer from. A caller's instructions may hold facts, or another task."""
        agent, request = self._work.agent, self._work.request
        if request.output or agent.output:
            return False
        is_instructed = request.instructions or any(map(is_instruction, request.items))
        return self.is_forced or (bool(agent.knowledge) and not has_tools and not is_instructed)
