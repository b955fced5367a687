import pytest
from scripted import Scripted

from envrig import InputError
from envrig.models.lookup import model_spec, open_model, output_cap
from envrig.models.options import check_scopes, options_for

OPTIONS = {"ollama/Qwen3:8b:top_p": 4, "designer:top_p": 3, "openai:top_p": 2, "top_p": 1}


@pytest.mark.parametrize(
    ("spec", "role", "value"),
    [
        ("anthropic/claude", "agent", 1),
        ("openai/gpt-6", "agent", 2),
        ("openai/gpt-6", "designer", 3),
        ("ollama/qwen3:8b", "designer", 4),
        ("openai/gpt-oss@http://localhost:1", None, 1),
    ],
)
def test_the_narrowest_scope_wins(spec, role, value):
    assert options_for(OPTIONS, model_spec(spec), role) == {"top_p": value}


def test_a_scope_that_names_nothing_in_the_run_is_refused():
    specs = [model_spec("ollama/qwen3:8b")]
    check_scopes(["top_p", "Designer:top_p", "qwen3:8b:top_p", "ollama:top_p"], specs)
    with pytest.raises(InputError, match=r"desinger:top_p.*designer.*ollama/qwen3:8b"):
        check_scopes(["desinger:top_p"], specs)


@pytest.mark.parametrize(
    ("options", "asked", "cap"),
    [
        ({}, None, None),
        ({}, 9, 9),
        ({"max_tokens": None}, 9, None),
        ({"max_completion_tokens": 5}, 9, 5),
        ({"max_completion_tokens": 5, "scripted:max_tokens": 7}, 9, 7),
    ],
)
def test_the_cap_is_known_before_the_call(ask, options, asked, cap):
    with Scripted(["ok"]) as server:
        assert output_cap(open_model(server.spec, options=options), asked) == cap
        ask(server.spec, options=options, max_tokens=asked)
    assert [value for key, value in server.requests[0].items() if key.startswith("max_")] == [cap] * bool(cap)
