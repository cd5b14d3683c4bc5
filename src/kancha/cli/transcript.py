"""Prints one answer as it arrives: the quotes, the text with a mark after each sentence, and the sources."""

from textwrap import shorten
from typing import Self

from kancha.cli.approvals import describe
from kancha.core.items import Json, place
from kancha.core.sentences import SentenceStream
from kancha.observability.display import ProgressDisplay
from kancha.observability.terminal import console, printable

NOTHING_FOUND = "Nothing about that was found in the documents."
UNSUPPORTED = "[unsupported]"
LONGEST_FAILURE = 200


class Transcript:
    """A sentence's citation follows the delta that begins the next one, so text is printed one event late."""

    def __init__(self, display: ProgressDisplay, *, quiet: bool) -> None:
        self._display = display
        self._console = console()
        self._console.quiet = quiet
        self._grounded = self._found_nothing = self._mid_line = False
        self._places: list[str] = []
        self.citations: list[Json] = []
        self.unsupported: list[str] = []
        self._begin_message()

    def __enter__(self) -> Self:
        self._display.resume()
        return self

    def __exit__(self, *_: object) -> None:
        self._display.pause()  # A download outlives the answer that began it, and would draw over the prompt.
        self._print_up_to(len(self._text))
        self._end_line()

    def quotes(self, quotes: list[Json], *, relevant: bool) -> None:
        nearest = " The nearest passages:" if quotes else ""
        self._line("From the documents:" if relevant else NOTHING_FOUND + nearest, "bold")
        header_above = ""
        for quote in quotes:
            if quote["header"] not in ("", header_above):
                self._line(f"  {quote['header']}", "dim")
            header_above = quote["header"]
            self._line(f"  {quote['text']}", "green" if relevant else "")
            self._line(
                f"    {place(quote['filename'], quote['page'])}"
                + (f" ({quote['heading']})" if quote["heading"] else ""),
                "dim",
            )

    def show(self, event: Json) -> None:
        match event["type"].removeprefix("response."), event.get("item"):
            case "output_text.delta", _:
                self._catch_up()
                self._text += event["delta"]
                self._closed += self._sentences.feed(event["delta"])
            case "output_text.annotation.added", _:
                self._cited[event["annotation"]["start_index"]] = event["annotation"]
            case "output_text.done", _:
                self._closed += self._sentences.close()
                self._catch_up()
                self._end_line()
                self._begin_message()
            case "output_item.done", {"type": "file_search_call", "relevant": True, "quotes": quotes}:
                self._grounded = True
                self.quotes(quotes, relevant=True)
                self._line("")
            case "output_item.done", {"type": "file_search_call"}:
                self._found_nothing = True
            case "refusal.delta", _:
                self._write(event["delta"], "yellow")
            case "refusal.done", _:
                self._end_line()
            case "output_item.added", {"type": "reasoning"}:
                self._line("Thinking...", "dim")
            case "output_item.added", {"type": "web_search_call", "action": {"query": query}}:
                self._line(f"Searching the web for {query}", "dim")
            case "output_item.added", {"type": "mcp_call"}:
                self._line(f"Calling {describe(event['item'])}", "dim")
            case "output_item.done", {"type": "mcp_call", "status": "failed", "output": str(why)}:
                self._line(f"The call failed. {shorten(why[:10_000], LONGEST_FAILURE)}", "dim")

    def _begin_message(self) -> None:
        self._text, self._printed = "", 0
        self._sentences = SentenceStream()
        self._closed: list[tuple[int, str]] = []
        self._cited: dict[int, Json] = {}

    def _catch_up(self) -> None:
        for start, sentence in self._closed:
            self._print_up_to(start + len(sentence))
            if self._grounded or start in self._cited:
                self._mark(sentence, self._cited.get(start))
        self._closed.clear()
        self._print_up_to(len(self._text.rstrip()))

    def _mark(self, sentence: str, citation: Json | None) -> None:
        if citation:
            file, page = citation.get("filename") or citation["url"], citation.get("page")
            where = place(file, page)
            if where not in self._places:
                self._places.append(where)
            self.citations.append({"sentence": sentence, "file": file, "page": page, "quote": citation["quote"]})
            self._write(f" [{self._places.index(where) + 1}]", "green")
        elif any(map(str.isalnum, sentence)) and not sentence.rstrip("*").endswith(":"):
            self.unsupported.append(sentence)
            self._write(f" {UNSUPPORTED}", "yellow")

    def sign(self, response: Json, *, is_waiting: bool) -> None:
        notes = [f"[{number}] {where}" for number, where in enumerate(self._places, 1)]
        if self.unsupported:
            notes.append(f"{UNSUPPORTED} No passage was found that says this.")
        if details := response["incomplete_details"]:
            notes.append(f"The answer was cut short ({details['reason']}).")
        # Some providers report no usage. Nor does the server's own refusal, which bears the name that was asked for.
        has_model = response["usage"]["total_tokens"] or ("/" in response["model"] and not self._found_nothing)
        if has_model and not is_waiting:
            notes.append(f"Answered by {response['model']}.")
        if notes:
            self._line("\n".join(["", *notes]), "dim")

    def _print_up_to(self, end: int) -> None:
        if end > self._printed:
            self._write(self._text[self._printed : end])
            self._printed = end

    def _line(self, text: str, style: str = "") -> None:
        self._end_line()
        self._write(text, style)
        self._end_line()

    def _end_line(self) -> None:
        if self._mid_line:
            self._console.out("")
            self._mid_line = False

    def _write(self, text: str, style: str = "") -> None:
        self._display.clear()
        self._console.out(printable(text), style=style, end="")
        self._mid_line = True
