import pytest

from probreward.data.messages import Renderer
from probreward.data.records import Candidate, Turn
from tests.tiny import assistant, user

PLAIN = Candidate((Turn("user", "Capital?"),), (Turn("assistant", "Paris."),))


def call(arguments):
    return {"type": "function", "function": {"name": "find", "arguments": arguments}}


@pytest.mark.parametrize(
    ("prompt", "completion"),
    [
        ("Capital?", " Paris.\n"),
        ([user("Capital?")], [assistant("Paris.")]),
        ([{"role": "User", "content": [{"type": "text", "text": "Capital?"}]}], "Paris."),
        ("\n\nHuman: Capital?\n\nAssistant:", " Paris."),
        ("Capital?", [user("Capital?"), assistant("Paris.")]),
        (None, [user("Capital?"), assistant("Paris.")]),
        ("Capital?", [assistant("Paris.", reasoning_content="hmm", tool_calls=None)]),
        (
            "Capital?",
            [
                assistant(
                    [{"type": "thinking", "thinking": "hmm"}, {"type": "text", "text": "Paris."}]
                )
            ],
        ),
        ("Capital?", [assistant(None, refusal="Paris.")]),
        ("Capital?\n<think>\n", "hmm</think>Paris."),
    ],
)
def test_every_way_to_write_an_exchange_reads_the_same(prompt, completion):
    assert Renderer().candidate(prompt, completion) == PLAIN


def test_reasoning_that_the_prompt_opened_and_nothing_closed_is_an_empty_answer():
    assert Renderer().candidate("Capital?<think>", "hmm, so").completion == (Turn("assistant", ""),)


def test_kept_reasoning_reads_the_same_from_a_field_or_a_block():
    renderer = Renderer(keep_reasoning=True)
    from_field = renderer.candidate("Capital?", [assistant("Paris.", reasoning_content="hmm")])
    assert from_field == renderer.candidate("Capital?", "<think>hmm</think>Paris.")
    assert "hmm" in from_field.completion[0].text


@pytest.mark.parametrize("arguments", ['{"b":2, "a":"é"}', {"a": "é", "b": 2, "unset": None}])
def test_tool_calls_are_answer_and_results_are_context(arguments):
    completion = [
        assistant(None, tool_calls=[call(arguments)]),
        {"role": "tool", "content": {"city": "Paris"}},
        assistant("Paris."),
    ]
    assert Renderer().candidate("Capital?", completion).completion == (
        Turn("assistant", 'find({"a": "é", "b": 2})'),
        Turn("tool", '{"city": "Paris"}'),
        Turn("assistant", "Paris."),
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_calls": [{"name": "find", "parameters": {"a": 1}}]},
        {"tool_calls": [{"name": "find", "args": {"a": 1}}]},
        {"function_call": {"name": "find", "arguments": '{"a": 1}'}},
    ],
)
def test_other_spellings_of_a_call_keep_their_arguments(fields):
    candidate = Renderer().candidate("Capital?", [assistant(None, **fields)])
    assert candidate.completion[0].text == 'find({"a": 1})'


@pytest.mark.parametrize(
    ("completion", "remedy"),
    [
        (None, "string or a list of messages"),
        (4.5, "string or a list of messages"),
        ([user("Capital?")], "End it with an assistant message"),
        (["Paris."], "Write messages as"),
        ([{"role": "narrator", "content": "x"}], "Use system, user"),
        ([{"role": "assistant", "text": "x"}], "Put its text there"),
        ([assistant([{"type": "image"}])], "only text"),
        ([assistant(7)], "Give a string"),
        ([assistant("", tool_calls=["find"])], "not a tool call"),
    ],
)
def test_what_is_not_text_is_refused_with_a_remedy(completion, remedy):
    with pytest.raises(ValueError, match=remedy):
        Renderer().candidate("Capital?", completion)
