"""What kind of message this is, as far as its wording tells.

These cues decide only what a search cannot: "hello" and "summarise this: ..." match no passage, yet deserve an answer.
Each must account for the whole message, so that a question never hides behind a greeting. They are English, with
greetings in a few more languages.
"""

import re

from kancha.knowledge.queries import MAX_SHORT_MESSAGE, topic
from kancha.knowledge.terms import content_terms, terms

MIN_PASTED_WORDS = 5

_CLAUSE = re.compile(r"[^,;.!?\n]+[,;.!?\n]*")
_ASKS = re.compile(r"\?|^\W*(?:(?:and|but|so|ok) )?(?:who|what|when|where|which|why|how)\b", re.IGNORECASE)
_ADDRESSEE = re.compile(
    r"\b(hi|hello|hey|dear|morning|afternoon|evening|thanks|thank you|cheers|bye)"
    r"(?: \w+|, (?-i:[A-Z])\w+)(?=[,.!]|\s*$)",
    re.IGNORECASE,
)
_COURTESIES = frozenset(
    terms(
        """hi hello hey hiya howdy yo greetings morning afternoon evening goodnight welcome thanks thx ty cheers ta
        appreciate grateful ok okay alright great good cool nice perfect awesome brilliant excellent wonderful fantastic
        amazing lovely super fine wow lol haha oops hmm got understood noted sense interesting help helpful useful sorry
        apologies bye goodbye see later care mind nevermind worries problem question test all needed done
        hallo danke guten bonjour bonsoir salut merci hola gracias buenos buenas ciao grazie olá obrigado obrigada
        你好 您好 谢谢 こんにちは ありがとう привет спасибо"""
    )
)
_PLEASANTRIES = _COURTESIES | frozenset(
    terms(
        """again very really lot bunch million ever just exactly quick clear clears up answer explanation explaining
        info information reply everything everyone folks team friend now today tomorrow day night weekend one job work
        well makes sounds looks know meet hope doing take talk soon never no not nothing else yes right oh ah say
        kind best big wanted looking time tag morgen abend schön vielen dank beaucoup muchas días tardes mille"""
    )
)
_TO_THE_AGENT = re.compile(
    r"""\W*+(?:(?:hi|hello|hey|and|so)\ )?(?:
        how\ (?:are|r)\ (?:you|u|things)(?:\ doing)? | how(?:['’]s|\ is|\ was)\ (?:it\ going|your\ day|everything)
        | how\ (?:have\ you\ been|do\ you\ (?:do|work)|does\ this\ work) | (?:who|what)\ (?:are|made|built)\ you
        | what(?:['’]?s|\ is)\ (?:your\ (?:name|purpose|job)|up) | (?:what|how)\ (?:else\ )?(?:can|do)\ you\ (?:do|help)
        | (?:can|could|will)\ you\ (?:help|hear) | (?:can|may)\ i\ ask(?:\ you)?\ (?:a\ question|something)
        | are\ you\ (?:still\ )?(?:there|here|ok|real|human|an?\ (?:bot|robot|ai|human|(?:real\ )?person))
        | (?:is\ )?any(?:one|body)\ there | introduce\ yourself | tell\ me\ about\ yourself | hi | hello | hey | you
    )(?:\ (?:me|with|for|today|please|something))*\W*+""",
    re.IGNORECASE | re.VERBOSE,
)
_OF_THE_SPEAKER = re.compile(
    r"""\W*+(?:and\ )?(?:
        (?:my\ name\ is|call\ me|i\ am|i['’]m|i\ work\ (?:in|as|at))(?:\ [\w'’-]+){1,4}\W*+
        | (?:please\ )?(?:remember|note)(?:\ that|:)?\ (?:i|my|we|our)\b.*
    )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_OPENS_KINDLY = re.compile(r"\W*(?:hi|hello|hey|good \w+)\b|.*\b(?:thanks|thank you|cheers)\b", re.IGNORECASE)
_REMARK = re.compile(r"\W*(?:i|we|you|your|that|this|it|thanks|thank you|cheers)\b", re.IGNORECASE)
_LACKS = re.compile(
    r"\b(?:need|want|like|know|remember|recall|forg[eo]t|wonder|tell|give|show|explain)\b", re.IGNORECASE
)
_WANTS_TO_KNOW = re.compile(
    r"\?|\b(?:who|what|when|where|which|why|how|if|whether|about|curious|wondering|interested|looking|asking|after)\b",
    re.IGNORECASE,
)
_LEANS_BACK = re.compile(
    r"""^\W*(?:and|but|so|also|then|what\ about|how\ about|what\ if|even)\b
    | \b(?:it|its|they|them|their|he|him|his|she|her|that|this|those|these|one|instead|else|too)\b
    | \bthe\ \w+\W*$""",
    re.IGNORECASE | re.VERBOSE,
)
_REWORK = re.compile(
    r"""\W*+(?:(?:hi|hello|please|now|(?:can|could|would)\ you|give\ me\ a|write\ a)\W++)*+
    (?:summar\w+|sum\ up|tl;?dr|translate|rewrite|rephrase|proofread|shorten)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_POINTS_AT_TEXT = re.compile(r"\b(?:this|these|following|below|above)\b", re.IGNORECASE)
_END_OF_ORDER = re.compile(r"""[:\n"“]|[.?!]\s""")
_ANNOUNCES_A_TOPIC = re.compile(r"\b(?:on|about|of|for|regarding)\W*$", re.IGNORECASE)


def is_small_talk(message: str) -> bool:
    if len(message) > MAX_SHORT_MESSAGE:
        return False
    clauses = _CLAUSE.findall(_ADDRESSEE.sub(r"\1", message))
    others = [clause for clause in clauses if not _TO_THE_AGENT.fullmatch(clause)]
    said = set(content_terms(" ".join(others)))
    is_courteous = len(others) < len(clauses) or not said.isdisjoint(_COURTESIES) or not terms(message)
    return is_courteous and said <= _PLEASANTRIES and not any(map(_ASKS.search, others))


def asks_nothing(message: str) -> bool:
    """Such as "My name is Ana." or "Thanks, you're a star": it cannot go unanswered."""
    if len(message) > MAX_SHORT_MESSAGE:
        return False
    is_kind = _OPENS_KINDLY.match(message)

    def only_tells(clause: str) -> bool:
        is_remark = is_kind and _REMARK.match(clause) and not _LACKS.search(clause)
        return bool(is_remark or _OF_THE_SPEAKER.fullmatch(clause)) and not _WANTS_TO_KNOW.search(clause)

    return all(is_small_talk(clause) or only_tells(clause) for clause in _CLAUSE.findall(message))


def text_to_rework(message: str) -> str:
    """The TEXT of "Summarise this: TEXT", or of TEXT with such an order on its last line. Otherwise nothing."""
    message = message.strip()
    if (verb := _REWORK.match(message)) and (end := _END_OF_ORDER.search(message, verb.end(), MAX_SHORT_MESSAGE)):
        order, text = message[: end.start()], message[end.end() :]
    elif verb and len(message) > MAX_SHORT_MESSAGE:
        order, text = " ".join(message.split(maxsplit=3)[:3]), message
    else:
        text, _, order = message.rpartition("\n" if "\n" in message else ". ")
    is_about_the_text = _POINTS_AT_TEXT.search(order) or not (topic(order) or _ANNOUNCES_A_TOPIC.search(order))
    return text.strip() if _REWORK.match(order) and is_about_the_text else ""


def brings_its_own_text(message: str) -> bool:
    """A few words, or a question, may as well say what to look up: "Summarise: parental leave"."""
    text = text_to_rework(message)
    return len(text) > MAX_SHORT_MESSAGE or (len(text.split()) >= MIN_PASTED_WORDS and not text.endswith("?"))


def may_lean_on_earlier(message: str) -> bool:
    return len(message) <= MAX_SHORT_MESSAGE and bool(_LEANS_BACK.search(message))
