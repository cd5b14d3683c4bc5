"""`kancha ask` and `kancha chat`."""

from pathlib import Path
from typing import Annotated

import typer

from kancha.cli.options import ApiKeyOption, JsonOption, ProjectOption, UrlOption, print_json
from kancha.core.errors import RequestError
from kancha.core.items import Json
from kancha.observability.terminal import printable

DocsOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--docs", metavar="PATH", help="Answer from this file or folder; no project is needed. May be repeated."
    ),
]
AgentOption = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Default: the project's first agent.")]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="NAME",
        help="Let this alias or PROVIDER/MODEL answer from the documents, in place of an agent.",
    ),
]
SessionOption = Annotated[
    str | None, typer.Option("--session", metavar="ID", help="Continue the conversation of this name, or begin it.")
]
NoRagOption = Annotated[bool, typer.Option("--no-rag", help="Do not search the documents.")]
ApproveOption = Annotated[
    list[str] | None,
    typer.Option("--approve", metavar="TOOL", help="Approve every call to this tool, unseen. May be repeated."),
]


def ask(
    question: Annotated[str, typer.Argument(help="What to ask.")],
    docs: DocsOption = None,
    agent: AgentOption = None,
    model: ModelOption = None,
    session: SessionOption = None,
    no_rag: NoRagOption = False,
    approve: ApproveOption = None,
    quote: Annotated[
        bool, typer.Option("--quote", help="Answer with the documents' own sentences, and no chat model.")
    ] = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask one question: show the sentences that answer it, then stream a model's answer."""
    from kancha.cli.approvals import tell_how_to_approve
    from kancha.cli.connection import Target
    from kancha.cli.dialogue import Choice, open_dialogue
    from kancha.cli.running import run

    if not printable(question).strip():
        raise RequestError('The question is empty. Write it in quotes: kancha ask "How much leave do I have?"')
    if quote and (model or session or no_rag or approve):
        raise RequestError(
            "--quote only searches, so it cannot go with --model, --session, --no-rag or --approve. Leave one out."
        )
    target = Target(project, url, api_key, docs or (), needs_project=not (docs or model))
    choice = Choice(agent, model, session, not no_rag, quote, approve or ())

    async def work() -> Json:
        async with open_dialogue(target, choice, quiet=as_json) as dialogue:
            return await dialogue.ask(printable(question))

    answer = run(work())
    if as_json:
        print_json(answer)
    if answer.get("approvals"):
        tell_how_to_approve(answer["approvals"])
        raise typer.Exit(1)


def chat(
    docs: DocsOption = None,
    agent: AgentOption = None,
    model: ModelOption = None,
    session: SessionOption = None,
    no_rag: NoRagOption = False,
    approve: ApproveOption = None,
    project: ProjectOption = None,
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
) -> None:
    """Talk with an agent, which remembers the conversation."""
    from kancha.cli.connection import Target
    from kancha.cli.dialogue import Choice
    from kancha.cli.repl import converse

    target = Target(project, url, api_key, docs or (), needs_project=not (docs or model))
    converse(target, Choice(agent, model, session, not no_rag, approved=approve or ()))
