import pytest

from envrig import InputError
from envrig.core.types import Tokens
from envrig.models.lookup import model_name
from envrig.models.prices import cost, has_price, highest_cost, read_prices


@pytest.mark.parametrize("name", ["openai/gpt-4o-mini", "gpt-4o-mini", "gpt-4o-mini-2024-07-18"])
def test_a_hosted_model_costs_its_list_price(name):
    assert has_price(name)
    assert cost(Tokens(name, 10_000, 1000)) == pytest.approx((10_000 * 0.15 + 1000 * 0.60) / 1e6)


def test_cache_reads_and_writes_have_their_own_prices():
    tokens = Tokens("anthropic/claude-haiku-4-5", 10_000, 100, cached=8000, cache_written=1000)
    assert cost(tokens) == pytest.approx((1000 * 1 + 8000 * 0.1 + 1000 * 1.25 + 100 * 5) / 1e6)


@pytest.mark.parametrize(
    "name",
    [
        "gemini/gemini-2.5-flash",
        "azure/gpt-4o",
        "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "vertex/claude-sonnet-4-5@20250929",
    ],
)
def test_other_providers_are_priced(name):
    assert cost(Tokens(name, 1000, 10)) > 0


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("Mine", "mine@server"),
        ("mine@http://localhost:1/v1", "mine@server"),
        ("openai/gpt-oss", "openai/gpt-oss@server"),
        ("qwen3:8b", "ollama/qwen3:8b"),
        ("openai/gpt-4o", "openai/gpt-4o"),
    ],
)
def test_the_users_price_wins_over_the_table(given, name):
    prices = read_prices({given: "2, 10, 0.5"})
    assert has_price(name, prices)
    assert not has_price("other@server", prices)
    assert cost(Tokens(name, 1000, 100, 400, 100), prices) == pytest.approx((600 * 2 + 400 * 0.5 + 100 * 10) / 1e6)


@pytest.mark.parametrize("price", [3, "3", "3,x", "3,-1", "nan,1", [1, 2, 3, 4, 5], [1, None], None])
def test_what_is_no_price_is_refused(price):
    with pytest.raises(InputError, match=r"price..mine..: .* such as 3,15"):
        read_prices({"mine": price})


def test_the_highest_cost_allows_for_writing_the_cache():
    assert highest_cost("anthropic/claude-haiku-4-5", 1000, 100) == pytest.approx((1000 * 1.25 + 100 * 5) / 1e6)
    assert highest_cost("mine@server", 1000, 100) is None


@pytest.mark.parametrize(
    "name",
    [model_name("gpt-4o-mini@http://localhost/v1"), "ollama/gpt-4o-mini", "gpt-oss:20b", "openai/no-such", "mine", ""],
)
def test_a_local_or_unlisted_model_has_no_price(name):
    assert not has_price(name)
    assert cost(Tokens(name, 10, 10)) is None


@pytest.mark.parametrize("counts", [(None, 5), (5, None), (5, 5, 9), (-1, 5)])
def test_unknown_or_impossible_counts_have_no_cost(counts):
    assert cost(Tokens("gpt-4o-mini", *counts)) is None
