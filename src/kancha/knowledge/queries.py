"""What a query is about, and whether it asks for an overview, as far as its English wording tells."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from kancha.knowledge.terms import content_terms, terms

MAX_SHORT_MESSAGE = 400

_SUMMARY = re.compile(
    r"""\b(?:summar\w+ | sum\ (?:\w+\ )?up | overview | outline | tl;?dr | gist | recap | rundown
        | takeaways | highlights | (?:main|key|important)\ (?:points|ideas|things|facts)
        | topics | subjects | contents)\b
    | \bwhat(?:['’]s|\ is|\ are)\ (?:in\b|covered|.{1,60}\babout\W*$)
    | \bwhat\ do(?:es)?\ .{1,60}\b(?:cover|contain|say|know|know\ about)\W*$
    | \b(?:what|which)\ (?:documents|docs|files|information|(?:\w+\ ){0,3}can\ (?:i\ ask|you\ answer))\b
    | \b(?:about|describe|explain|list)\ (?:all\ )?(?:the|this|these|your)\ (?:doc|file|handbook|manual)""",
    re.IGNORECASE | re.VERBOSE,
)
_THE_DOCUMENTS = frozenset(
    terms(
        """doc document file pdf handbook manual report paper everything topic subject contents information know
        knowledge cover contain ask"""
    )
)
_THE_REPLY = frozenset(
    terms(
        """above again all answer anything back bit briefly brief bullet certain clarify clear continue correct detail
        didn don earlier elaborate else exactly example expand explain fact few first further gist give go highlight
        idea important instead just key kind language last like line list little long longer lot main make mean meant
        mention message more name need no not now ok okay one only other outline overview paragraph plain point previous
        provide put question quick quickly really recap repeat rephrase reply rewrite right rundown said say sentence
        short shorten shorter show simple simpler simplify simply something source sum summarise summarize summary sure
        table takeaway terms text thank thing think three tl dr tldr told too translate true two understand up want way
        whole word write wrong yes describe english french german spanish italian portuguese dutch chinese japanese
        general high level overall page quote sound"""
    )
)
_OF_A_FILE = frozenset(terms("policy rules guide section"))
_ASIDE = re.compile(
    r"^\W*(?:hi|hello|hey|thanks|great)(?: \w+)?[,.!]"
    r"|\b\w+ (?:bullet point|bullet|point|sentence|line|word|paragraph)s\b|\blike i.m \w+",
    re.IGNORECASE,
)


def topic(query: str) -> set[str]:
    """Empty for "Why?", "Explain more" and "Summarise this", which name nothing to search for."""
    if len(query) <= MAX_SHORT_MESSAGE:
        query = _ASIDE.sub("", query)
    return set(content_terms(query)) - _THE_REPLY - _THE_DOCUMENTS


def wants_summary(query: str) -> bool:
    return len(query) <= MAX_SHORT_MESSAGE and bool(_SUMMARY.search(query))


def speaks_of_the_documents(query: str) -> bool:
    return not _THE_DOCUMENTS.isdisjoint(terms(query))


def files_to_summarise(query: str, filenames: Collection[str], stores: Collection[str]) -> set[str] | None:
    """The files that `query` names: none if it is about them all, and None if it is about anything besides files."""
    about, said = topic(query) - _OF_A_FILE, set(terms(query))
    named = {name for name in filenames if PurePosixPath(name).name.lower() in query.lower()} or {
        name for name in filenames if (words := topic(PurePosixPath(name).stem)) and words <= said
    }
    return None if about.difference(terms(" ".join([*named, *stores]))) else named
