"""What kind of message this is, as far as its wording tells.

These cues decide what happens when a search alone would mislead: "hello" and "summarise this" match no passage, yet
deserve an answer. They are English, with greetings in a few more languages.
"""

import re
from collections.abc import Sequence

from kancha.knowledge.terms import content_terms, terms

MAX_SHORT_MESSAGE = 400
MIN_PASTED_TERMS = 16

_GREETING = re.compile(
    r"""(?:\W*+\b(?:
        hi | hello | hey | hiya | howdy | greetings | good\ (?:morning|afternoon|evening|day|night) | there | again
        | thanks?(?:\ you)? | thx | cheers | (?:so|very)\ much | a\ lot | for\ (?:your|the)\ help | ok(?:ay)? | great
        | cool | nice(?:\ to\ meet\ you)? | perfect | got\ it | that\ help(?:s|ed) | sorry | (?:good)?bye | see\ you
        | how\ are\ you(?:\ doing)?(?:\ today)? | how(?:['’]s|\ is)\ it\ going | (?:who|what)\ are\ you | help(?:\ me)?
        | what(?:['’]s|\ is)\ (?:your\ name|up) | (?:what|how)\ can\ you\ (?:do|help)(?:\ me)?(?:\ with|\ for\ me)?
        | can\ you\ help(?:\ me)? | please | say | and
        | hallo | danke | guten\ (?:tag|morgen|abend) | bonjour | salut | merci | hola | gracias | buenos\ días | ciao
        | grazie | olá | obrigad[oa] | 你好 | 您好 | 谢谢 | こんにちは | ありがとう | привет | спасибо
    )\b)++\W*+""",
    re.IGNORECASE | re.VERBOSE,
)
_ABOUT_THE_SPEAKER = re.compile(r"\b(?:my name is|call me|i am|i['’]m|remember)\b[^?]*$", re.IGNORECASE)
_LEANS_BACK = re.compile(
    r"""^\W*(?:and|but|so|also|then|what\ about|how\ about|what\ if|even)\b
    | \b(?:it|its|they|them|their|he|him|his|she|her|those|these|instead|else|too)\b
    | \b(?:that|this|one)\W*$ | \b(?:is|was|does|did|do|for|of|about|to|in|put|make|say)\ (?:that|this)\b
    | \b(?:(?:you|i)\ (?:just\ )?(?:said|say|ask(?:ed)?|tell|told|mention(?:ed)?|mean|wrote)|my\ name|earlier|above)\b
    | \b(?:last|previous|first|your)\ (?:answer|question|message|reply)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_SUMMARY = re.compile(
    r"\b(?:summar\w+|sum up|overview|tl;?dr|gist|recap|(?:main|key) (?:points|ideas|topics))\b"
    r"|\bwhat(?:['’]s| is| are) (?:in (?:the|this|these) (?:doc|file)|(?:this|these|it|the)\b.{0,40}\babout\W*$)",
    re.IGNORECASE,
)
_REWORK = re.compile(r"\b(?:summar\w+|sum up|tl;?dr|translate|rewrite|rephrase|proofread|shorten)\b", re.IGNORECASE)
_ABOUT_THE_REPLY = frozenset(
    terms(
        """again all answer briefly brief bullet clarify continue detail doc document elaborate english everything
        example explain file french german gist give go idea key line list longer main make more no one overview
        paragraph point quick really recap repeat rephrase sentence short shorten shorter simpler simply spanish sum
        summarise summarize summary sure text three tl dr tldr topic translate two up word write yes few"""
    )
)


def is_small_talk(message: str) -> bool:
    return len(message) <= MAX_SHORT_MESSAGE and bool(_GREETING.fullmatch(message))


def tells_of_the_speaker(message: str) -> bool:
    """Such as "My name is Ana.": it asks nothing, so there is nothing to look up."""
    return len(message) <= MAX_SHORT_MESSAGE and bool(_ABOUT_THE_SPEAKER.search(message))


def brings_its_own_text(message: str) -> bool:
    """Such as "Summarise this: ...", with the text in the message."""
    head, tail = message[:MAX_SHORT_MESSAGE], message[-MAX_SHORT_MESSAGE:]
    if not (_REWORK.search(head) or _REWORK.search(tail)):
        return False
    pasted = re.search(r"""[:\n"“]\s*\S+\s+\S""", head) or len(message) > MAX_SHORT_MESSAGE
    return bool(pasted) or len(content_terms(head)) >= MIN_PASTED_TERMS


def wants_summary(message: str) -> bool:
    return bool(_SUMMARY.search(message[:MAX_SHORT_MESSAGE]))


def has_topic(message: str, besides: Sequence[str] = ()) -> bool:
    """False for "Why?", "Explain more" and "Summarise this", which name nothing to search for."""
    return bool(set(content_terms(message[:MAX_SHORT_MESSAGE])).difference(_ABOUT_THE_REPLY, terms(" ".join(besides))))


def leans_on_earlier(message: str) -> bool:
    return len(message) <= MAX_SHORT_MESSAGE and bool(_LEANS_BACK.search(message) or not has_topic(message))
