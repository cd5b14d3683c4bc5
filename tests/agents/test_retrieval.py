"""What is searched for and what is refused, on the example's handbook and the real embedder."""

import shutil
from pathlib import Path

import pytest
import pytest_asyncio

from kancha import Project
from kancha.core.model import Finish, Profile, Text
from kancha.core.usage import Usage

pytestmark = pytest.mark.asyncio(loop_scope="module")

LEAVE = "How many days of annual leave do I get?"
PARENTS = "How long is parental leave?"
HOTEL = "What is the hotel limit in London?"
LAPTOPS = "How often are laptops replaced?"
REPLY = "It is pro rata."


class Agreeable:
    async def profile(self):
        return Profile("agreeable")

    async def stream(self, request):
        yield [Text(REPLY), Finish("stop", Usage())]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def handbook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retrieval") / "handbook"
    shutil.copytree(Path(__file__).parents[2] / "examples/handbook", folder, ignore=shutil.ignore_patterns(".*"))
    async with Project.open(folder, models={"default": Agreeable()}, on_activity=lambda _: None) as project:
        yield project


async def ask(handbook, *messages):
    turns = [{"role": role, "content": c} for text in messages for role, c in (("user", text), ("assistant", REPLY))]
    return await handbook.agent("helper").run(turns[:-1], store=False)


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ((LEAVE, "Is it possible to work from home?"), "from home"),
        ((LEAVE, "And what about laptops?"), "Laptops"),
        ((LEAVE, "What about courses?"), "courses"),
        ((LAPTOPS, "And parking fines?"), "Parking"),
        ((HOTEL, "Is it OK to fly business class?"), "economy"),
        ((HOTEL, "If my colleague is ill, does he need a note?"), "doctor"),
        ((LEAVE, "And for part-timers?"), "Part-time"),
        ((PARENTS, "Is it paid?"), "full pay"),
        ((PARENTS, "Do fathers get it too?"), "New parents"),
        ((PARENTS, "Thanks!", "Why?", "Can it be split?"), "two blocks"),
        ((HOTEL, "And in Tokyo?"), "Tokyo"),
        ((LAPTOPS, "What if I lose it?"), "lost or stolen"),
        (("How do I claim expenses?", "What is the deadline?"), "30 days"),
        ((LEAVE, "And what about laptops?", "Tell me more"), "Laptops"),
        (("Summarise the policy on: parental leave",), "16 weeks"),
        (("Summarise: parental leave",), "16 weeks"),
        (("Can I shorten my parental leave: is that allowed?",), "16 weeks"),
        (("Can you summarise the rules for working from another country?",), "20 working days"),
        (("My wife and I are expecting a child in the spring. " * 9 + "Can I shorten parental leave?",), "16 weeks"),
        (("Hi team, how much can I claim for meals?",), "45 euros"),
        (("Thanks. Laptops?",), "Laptops"),
    ],
)
async def test_a_question_gets_the_passage_that_answers_it(handbook, messages, words):
    reply = await ask(handbook, *messages)
    assert (reply.text, reply.output[0]["relevant"]) == (REPLY, True)
    assert words in reply.sources[0]["text"]


@pytest.mark.parametrize(
    "messages",
    [
        (LEAVE, "Is it raining in Paris?"),
        (HOTEL, "Is it raining in Paris?"),
        (LEAVE, "is it raining?"),
        (PARENTS, "Who is Messi and where does he play?"),
        (LAPTOPS, "And how far is it to the moon?"),
        (LAPTOPS, "Is it safe to eat raw eggs?"),
        ("I'm curious who won the World Cup",),
        ("I am bored, tell me about Mars",),
        ("I can't remember the capital of Peru",),
        ("I'm curious about Mars",),
        ("Hi! I can't remember the capital of Peru",),
        ("Hi team, who won the World Cup?",),
        ("Thanks, and the capital of Peru",),
        ("Summarise the French Revolution",),
        ("Summarise the book on: dragons and their eggs in winter",),
        ("Can I shorten my trousers: is that hard?",),
    ],
)
async def test_an_off_topic_question_is_refused_however_it_is_put(handbook, messages):
    assert "found nothing" in (await ask(handbook, *messages)).text


SMALL_TALK = """Hi team! | Hello everyone | Hey there, how are you today? | Good morning, Kancha! | Morning all
    | Thanks, that was very helpful | Thank you so much for the quick answer! | Great, that makes sense. | Many thanks
    | Perfect, exactly what I needed | ok got it | Cheers mate | I really appreciate it | Have a nice day | 👍
    | That's all for now, bye | Never mind | Are you a bot? | Can I ask you a question? | I have a question
    | Hi, what can you help me with? | Nice to meet you | Vielen Dank! | Sorry about that | Hello? | Well done"""


@pytest.mark.parametrize("message", [message.strip() for message in SMALL_TALK.split("|")])
async def test_small_talk_is_answered_without_a_search(handbook, message):
    reply = await ask(handbook, message)
    assert (reply.text, reply.sources) == (REPLY, [])


@pytest.mark.parametrize(
    "message",
    [
        "Translate into French: The cat sat on the mat.",
        "Please proofread this note to my landlord.\nThe tap in the kitchen drip all night.",
        "The cat sat on the mat. The dog lay by the door.\nSummarise the above",
        "Summarise this " + "the cat sat on the mat and " * 30,
    ],
)
async def test_a_text_to_rework_is_not_searched_for(handbook, message):
    reply = await ask(handbook, message)
    assert (reply.text, reply.sources) == (REPLY, [])


@pytest.mark.parametrize(
    "messages",
    [
        ("Hi, I'm Ana.",),
        ("Translate: good luck",),
        ("Thanks a million, you're a star",),
        ("Hi! I just joined the company",),
        (LEAVE, "Does it roll over?"),
        ("My name is Ana", "What is my name?"),
        ("Remember that my favourite colour is blue", "What is my favourite colour?"),
        ("Summarise this: The cat sat on the mat.", "Who sat on the mat?"),
        ("Summarise this", "Shorter, please"),
        *(
            (LEAVE, message)
            for message in (
                "What does pro rata mean?",
                "Are you sure?",
                "I don't understand",
                "Can you put that in 4 bullet points?",
                "Is that a lot?",
                "What did I just ask?",
                "Where does it say that?",
                "OK, anything else I should know?",
                "Thanks! Now in Spanish",
                "Explain it more simply",
            )
        ),
    ],
)
async def test_what_the_conversation_can_answer_is_not_refused(handbook, messages):
    assert (await ask(handbook, *messages)).text == REPLY


EVERY_FILE = {"expenses.md", "hotel-limits.csv", "leave.pdf", "working-here.md"}


@pytest.mark.parametrize(
    ("messages", "files"),
    [
        (("Summarise expenses.md",), {"expenses.md"}),
        (("What's in leave.pdf?",), {"leave.pdf"}),
        (("Give me a quick summary of the expenses policy",), {"expenses.md"}),
        (("Summarize working-here.md and leave.pdf in 5 bullet points",), {"working-here.md", "leave.pdf"}),
        ((LEAVE, "Now summarise expenses.md"), {"expenses.md"}),
        (("What topics do you know about?",), EVERY_FILE),
        ((LEAVE, "What topics do you know about?"), EVERY_FILE),
        ((LEAVE, "Summarise the handbook"), EVERY_FILE),
        (("What can I ask you about?",), EVERY_FILE),
        (("Which documents do you have?",), EVERY_FILE),
        (("What do these files cover?",), EVERY_FILE),
        (("Hi! Could you give me the key takeaways, please?",), EVERY_FILE),
        (("Tell me about this document",), EVERY_FILE),
    ],
)
async def test_an_overview_is_of_the_files_that_are_named_or_of_all(handbook, messages, files):
    reply = await ask(handbook, *messages)
    assert (reply.text, {source["filename"] for source in reply.sources}) == (REPLY, files)
    assert reply.quotes


async def test_an_overview_can_be_quoted_with_no_model(handbook):
    found = await handbook.search("Summarise expenses.md")
    assert found.relevant
    assert [quote["filename"] for quote in found.quotes] == ["expenses.md"] * 2
