import json
import lzma
import sys
from pathlib import Path

import pytest
from docs_examples import ROOT, commands
from scripted import Scripted, call

import envrig
from envrig import Action, InputError
from envrig.cli import main
from envrig.envs.webshop import WebShop

pytest.importorskip("thefuzz")
EVAL, CHECK, RIG = commands("docs/guides/benchmarks.md#WebShop")
FIRST_TRY_FAILS = """
def filter_action(action, ctx):
    if action.args["text"] == "{}" and not ctx.memory:
        ctx.memory["tried"] = True
        return Block("Try again.")
    return action
"""


def item(asin, name, query="mugs", path="Home \u203a Kitchen \u203a Mugs", pricing="$12.50", about="", **options):
    """A made-up product, as items_shuffle.json spells one."""
    variants = {option: [{"value": value} for value in values] for option, values in options.items()}
    listing = {"asin": asin, "name": name, "query": query, "product_category": path, "pricing": pricing}
    return listing | {"full_description": about, "small_description": "", "customization_options": variants or ""}


WANTED = item("A1", "Ceramic coffee mug with lid", pricing="$5.00 - $95.00", Color=["Navy Blue", "Red/White"])
ITEMS = [
    WANTED,
    item("A2", "Ceramic coffee mug with lid", about="It is Dishwasher Safe.", pricing="$1,200.00", Color=["sky blue"]),
    item("A3", "Steel hammer", about="dishwasher safe"),
    item("A4", "A lid", "lids", "Garden \u203a Bins", about="dishwasher safe"),
    item("A5", "A mug for coffee", "gifts", "Garden \u203a Bins", about="dishwasher safe"),
    item("nan", None),
]
WISHES = {
    "A1": {
        "attributes": ["safe dishwashers"],
        "instruction": "Find me dishwasher safe mugs",
        "instruction_attributes": ["dishwasher safe"],
    }
}


def write_shop(folder, items=ITEMS, wishes=WISHES):
    (folder / "items_shuffle_1000.json").write_text(json.dumps(items), encoding="utf-8-sig")
    (folder / "items_ins_v2_1000.json").write_text(json.dumps(wishes), encoding="utf-8")
    return folder


def start(shop, words, seed=0):
    return next(seen for task in shop.tasks("test") if words in (seen := shop.reset(task, seed)).goal)


def play(shop, *texts):
    return [shop.step(Action("do", {"text": text})) for text in texts][-1]


def printed(capsys, command, env, model="", *more):
    assert main([*({"webshop:DIR": env, "MODEL": model}.get(word, word) for word in command), *more, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def buy(shop, asin, *options):
    play(shop, "search[mug lid hammer]", f"click[{asin}]", *(f"click[{o}]" for o in options), "click[Buy Now]")
    return shop.evaluate()


@pytest.fixture
def shop(tmp_path):
    shop = WebShop(write_shop(tmp_path))
    start(shop, "navy blue")
    return shop


@pytest.fixture
def real(shared):
    pytest.importorskip("en_core_web_sm")
    return f"webshop:{shared / 'data/webshop'}"


@pytest.mark.parametrize(
    ("asin", "options", "score"),
    [("A1", ["navy blue"], 1), ("A1", ["red | white"], 2 / 3), ("A1", [], 2 / 3), ("A2", ["sky blue"], 2 / 3)],
)
def test_a_purchase_scores_the_share_of_attributes_options_and_price_that_it_meets(shop, asin, options, score):
    assert buy(shop, asin, *options) == envrig.Verdict(score == 1, pytest.approx(score))


@pytest.mark.slow
@pytest.mark.parametrize(("asin", "factor"), [("A3", 0), ("A4", 1), ("A5", 1)])
def test_the_nouns_of_the_titles_scale_the_score(shop, asin, factor):
    pytest.importorskip("en_core_web_sm")
    assert buy(shop, asin).score == pytest.approx(factor * 2 / 3)


@pytest.mark.slow
@pytest.mark.parametrize(("nouns", "query", "factor"), [(6, "lids", 0.5), (6, "mugs", 1), (12, "mugs", 0.1)])
def test_few_shared_nouns_cut_the_score(tmp_path, nouns, query, factor):
    pytest.importorskip("en_core_web_sm")
    things = ["lid", "mug", "spoon", "saucer", "box", "tray", "bag", "brush", "kettle", "pot", "jar", "bowl"]
    wanted = WANTED | {"name": " and ".join(f"a {thing}" for thing in things[:nouns])}
    shop = WebShop(write_shop(tmp_path, [wanted, ITEMS[3] | {"query": query}]))
    start(shop, "navy blue")
    assert buy(shop, "A4").score == pytest.approx(factor * 2 / 3)


def test_the_servers_way_of_matching_options_can_make_a_goal_unwinnable(tmp_path):
    write_shop(tmp_path, [item("A1", "Coffee mug", Color=["2005brown"])])
    for match, wins in ("values", True), ("pairs", False):
        shop = WebShop(tmp_path, match=match)
        shop.reset("0", 0)
        assert (shop.solution() is not None, buy(shop, "A1", "2005brown").success) == (wins, wins)


def test_a_missing_tagger_stops_the_run_instead_of_changing_a_score(tmp_path, monkeypatch):
    from envrig.envs.webshop import _reward

    monkeypatch.setitem(sys.modules, "spacy", None)
    monkeypatch.setattr(_reward, "_tagger", _reward._tagger.__wrapped__)
    options = {"env": f"webshop:{write_shop(tmp_path, [WANTED, item('A3', 'Untagged hammer')])}", "split": "test"}

    async def careless(session):
        for command in "search[hammer]", "click[a3]", "click[buy now]":
            await session.step(command)

    assert envrig.evaluate(**options, agent="reference", rollouts=1).success_rate == 1
    with pytest.raises(InputError, match="python -m spacy download en_core_web_sm"):
        envrig.evaluate(**options, agent=careless, rollouts=1)


def test_the_seed_fixes_the_price_limit_and_the_wanted_product_is_always_under_it(shop):
    goals = set()
    for seed in range(20):
        goals.add(goal := start(shop, "navy blue", seed).goal)
        assert start(shop, "navy blue", seed).goal == goal
        assert buy(shop, "A1", "navy blue").success
    assert len(goals) > 3
    assert goal.startswith("Find me dishwasher safe mugs with color: navy blue, and price lower than ")


def test_leaving_a_product_forgets_its_options_but_reading_about_it_does_not(shop):
    play(shop, "search[ceramic mugs]", "click[a1]", "click[navy blue]", "click[features]", "click[< prev]")
    assert shop.state()["chosen"] == {"color": "navy blue"}
    play(shop, "click[< prev]", "click[a1]")
    assert shop.state()["chosen"] == {}


@pytest.mark.parametrize("command", ["", "buy", "click[buy now]", "search[ ]", "click[a1]", f"search[{'a ' * 9999}]"])
def test_a_command_that_fits_no_button_is_refused(shop, command):
    assert play(shop, command).refused
    assert shop.state()["page"] == "search"


def test_a_search_is_words_and_never_query_syntax(shop):
    play(shop, 'search[NOT "hammer* AND (text: \0 ^]')
    assert shop.state()["listed"] == ["A3"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "items_shuffle_1000.json").unlink(), "no products.*setup.sh"),
        (lambda folder: (folder / "items_ins_v2_1000.json").unlink(), "no goals.*setup.sh"),
        (lambda folder: write_shop(folder, [WANTED, {"asin": "B"}]), "item 2: name"),
        (lambda folder: (folder / "a_1000.documents.jsonl").write_text("\n{"), "line 2 cannot be read"),
        (lambda folder: (folder / "items_shuffle.json").write_text("[]"), "several catalogues"),
        (lambda folder: write_shop(folder, wishes={}), "none of its 5 products has a goal"),
    ],
)
def test_missing_or_broken_data_is_named(tmp_path, damage, message):
    damage(write_shop(tmp_path))
    with pytest.raises(InputError, match=message):
        WebShop(tmp_path)


@pytest.mark.slow
def test_the_real_products_are_read_as_webshops_own_loader_stored_them(shared):
    folder = shared / "data/webshop"
    shop = WebShop(folder)
    assert [len(shop.tasks(split)) for split in ("test", "eval", "train")] == [500, 1000, 5410]
    assert len(WebShop(folder, goals="human").tasks("test")) == 13
    with lzma.open(folder / "products_1000.documents.jsonl.xz", "rt", encoding="utf-8") as lines:
        stored = {document["id"]: document["product"] for document in map(json.loads, lines)}
    for task in shop.tasks("test")[:60]:
        first, hidden = shop.reset(task, 0), json.dumps(shop.state())
        page = play(shop, *shop.solution()[:-1])
        product = stored[shop.state()["product"]]
        assert product["asin"].lower() not in f"{first} {hidden}".lower()
        assert shop.state()["options"] == product["options"]
        assert f"{product['Title']}\nPrice: {product['Price']}\n" in page.text
        assert play(shop, "click[buy now]").done
        assert shop.evaluate().success


@pytest.mark.slow
def test_it_conforms_and_its_example_is_certified_without_giving_the_product_away(real, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    envrig.check_env(real)
    assert printed(capsys, EVAL, real, "", "--out", str(tmp_path))["success_rate"] == 1
    checked = printed(capsys, CHECK, real)
    assert checked["ok"]
    assert "click[b0" not in json.dumps(checked).lower()


@pytest.mark.slow
@pytest.mark.parametrize(("command", "faults"), [("click[buy now]", []), ("click[a1]", ["trivial"])])
def test_a_contract_may_quote_a_button_but_not_the_wanted_product(tmp_path, command, faults):
    pytest.importorskip("en_core_web_sm")
    flaky = {"contract": {"code": FIRST_TRY_FAILS.format(command)}}
    (tmp_path / "h.json").write_text(json.dumps({"format": 1, "env": "webshop", "task": "0", "components": [flaky]}))
    checked = envrig.check(tmp_path / "h.json", env=f"webshop:{write_shop(tmp_path)}")
    assert [fault.kind for fault in checked.faults] == faults


@pytest.mark.slow
def test_a_scripted_model_is_rigged(real, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = WebShop(real.partition(":")[2])
    shop.reset("1501", 0)
    plan = shop.solution()

    def shopper(request):
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        return call("do", {"text": plan[turn]}) if turn < len(plan) else "I am done."

    flaky = {"contract": {"kit": "fail_first_try", "params": {"pattern": "buy now"}}}
    draft = json.dumps({"weakness": "no_retry", "components": [flaky]})
    with Scripted(shopper) as agent, Scripted(lambda _: draft) as designer:
        (task,) = printed(capsys, RIG, real, agent.spec, "--designer", designer.spec)["tasks"]
    assert (task["outcome"], task["before"]) == ("rigged", 1)
    assert plan[1] not in Path(task["harness"]).read_text(encoding="utf-8")
