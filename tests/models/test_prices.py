import pytest

from envrig.core.types import Tokens
from envrig.models.lookup import model_name
from envrig.models.prices import cost, has_price


@pytest.mark.parametrize("name", ["openai/gpt-4o-mini", "gpt-4o-mini", "gpt-4o-mini-2024-07-18"])
def test_a_hosted_model_costs_its_list_price(name):
    assert has_price(name)
    assert cost(Tokens(name, 10_000, 1000)) == pytest.approx((10_000 * 0.15 + 1000 * 0.60) / 1e6)


def test_cache_reads_and_writes_have_their_own_prices():
    tokens = Tokens("anthropic/claude-haiku-4-5", 10_000, 100, cached=8000, cache_written=1000)
    assert cost(tokens) == pytest.approx((1000 * 1 + 8000 * 0.1 + 1000 * 1.25 + 100 * 5) / 1e6)


def test_gemini_is_priced():
    assert cost(Tokens("gemini/gemini-2.5-flash", 1000, 10)) > 0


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
