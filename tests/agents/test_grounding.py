import pytest

from kancha.testing import Call, Say

LEAVE = "How many days of annual leave do I get?"
OFF_TOPIC = "What is the capital of Mongolia?"


def prompt(model):
    return model.requests[-1]["messages"][-1]["content"]


async def test_only_supported_sentences_are_cited(project, model):
    model.add(Say("Employees get 27 days of paid annual leave. They also get a free pony.", expect="27 days"))
    reply = await project.agent("helper").run(LEAVE)
    [citation] = reply.citations
    assert reply.text[citation["start_index"] : citation["index"]] == "Employees get 27 days of paid annual leave."
    assert (citation["filename"], citation["page"]) == ("leave.pdf", 1)
    assert (
        citation["quote"]
        == reply.quotes[0]["text"]
        == "Full-time employees get 27 days of paid annual leave each year."
    )
    assert reply.model == "lab/scripted"
    assert "From leave.pdf, page 1: Annual leave" in prompt(model)
    assert prompt(model).endswith(LEAVE)


async def test_passages_are_cut_to_the_budget_around_the_best_sentence(open_project, model):
    project = await open_project(
        agents={"helper": {"model": "default", "knowledge": ["handbook"], "passage_tokens": 20}}
    )
    model.add("In March.")
    await project.agent("helper").run("When do unused days expire?")
    assert "expire in March" in prompt(model)
    assert not any(other in prompt(model) for other in ("27 days", "parents", "train"))


async def test_with_nothing_relevant_it_says_so_and_calls_no_model(project, model):
    reply = await project.agent("helper").run(OFF_TOPIC)
    assert reply.text.startswith("I found nothing about that in the documents. The nearest passages are:")
    assert reply.quotes[0]["text"] in reply.text
    assert (reply.citations, reply.model, model.requests) == ([], "helper", [])


@pytest.mark.parametrize(
    "message",
    [
        "hello",
        "Hi there!",
        "Thanks a lot :)",
        "What can you do?",
        "Bonjour",
        "My name is Ana.",
        "Summarise this: The cat sat on the mat.",
    ],
)
async def test_talk_that_needs_no_documents_goes_to_the_model_without_them(project, model, message):
    model.add("Hello.")
    assert (await project.agent("helper").run(message)).text == "Hello."
    assert prompt(model) == message


async def test_a_greeting_does_not_hide_the_question_after_it(project, model):
    model.add(Say("Yes.", expect="27 days"))
    assert (await project.agent("helper").run(f"Hello! {LEAVE}")).sources


@pytest.mark.parametrize(
    "message", ["Summarise this", "What is this about?", "Give me an overview of the handbook", "tl;dr"]
)
async def test_a_summary_is_made_from_every_document(project, model, message):
    model.add("Leave and travel.")
    await project.agent("helper").run(message)
    assert all(words in prompt(model) for words in ("27 days", "16 weeks", "Take the train"))


@pytest.mark.parametrize("message", ["And when do they expire?", "Why?", "Say that in French", "Summarise this"])
async def test_a_follow_up_is_searched_with_the_question_before_it(project, model, message):
    model.add("27 days.", Say("Fine.", expect="Unused days expire in March"))
    first = await project.agent("helper").run(LEAVE)
    second = await project.agent("helper").run(message, previous_response_id=first.id)
    assert second.sources[0]["page"] == 1
    assert [entry["content"] for entry in model.requests[1]["messages"][1:3]] == [LEAVE, "27 days."]


async def test_a_new_topic_is_judged_by_itself(project, model):
    model.add("27 days.", "Economy.")
    await project.agent("helper").run(LEAVE, session_id="s")
    assert "found nothing" in (await project.agent("helper").run(OFF_TOPIC, session_id="s")).text
    assert (await project.agent("helper").run("Which class are flights booked in?", session_id="s")).sources[0][
        "filename"
    ] == "travel.md"


async def test_an_agent_with_tools_may_use_them_when_the_documents_are_silent(project, model):
    model.add(Call("atlas", {"country": "Mongolia"}, expect="found nothing"))
    reply = await project.agent("helper").run(OFF_TOPIC, tools=[{"type": "function", "name": "atlas"}])
    assert reply.output[-1]["name"] == "atlas"
    assert prompt(model) == OFF_TOPIC


async def test_retrieval_can_be_turned_off(project, model):
    model.add("Ulaanbaatar.")
    assert (await project.agent("helper").run(OFF_TOPIC, retrieval=False)).sources == []
