import openai
import pytest

from kancha.testing import Call, Say, ScriptedModel, serve

HI = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}


def client(url):
    return openai.OpenAI(base_url=url, api_key="none", max_retries=0, _strict_response_validation=True)


def test_the_server_satisfies_the_official_sdk():
    with serve(ScriptedModel("Good day.", Call("add", {"a": 1}), "Good night.")) as url, client(url) as sdk:
        assert sdk.chat.completions.create(**HI).choices[0].message.content == "Good day."
        assert sdk.chat.completions.create(**HI).choices[0].message.tool_calls[0].function.arguments == '{"a": 1}'
        with sdk.chat.completions.stream(**HI, stream_options={"include_usage": True}) as stream:
            final = stream.get_final_completion()
        assert (final.choices[0].message.content, final.usage.completion_tokens) == ("Good night.", 2)
        assert [model.id for model in sdk.models.list()] == ["scripted"]


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ([], "after the end of the script"),
        ([Say("x", expect="Bye")], "should have held 'Bye'"),
        (["x", "y"], "never reached"),
    ],
)
def test_a_script_is_strict_even_if_the_caller_swallows_errors(script, complaint):
    def careless_program():
        with serve(ScriptedModel(*script)) as url, client(url) as sdk:
            try:
                sdk.chat.completions.create(**HI)
            except openai.BadRequestError:
                return

    with pytest.raises(AssertionError, match=complaint):
        careless_program()
