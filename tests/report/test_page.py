"""The page itself, in real Chromium."""

import shutil
from contextlib import closing, suppress
from pathlib import Path

import pytest
from corridor import Corridor, careless, walker
from duels.players import model
from scripted import Scripted, error

import envrig
from envrig import Harness, Observation, Verdict
from envrig.runtime.store import Store

pytestmark = pytest.mark.slow
V1 = Path(__file__).parents[1] / "formats/v1"
MARKUP = "</script><img src=x.png onerror=alert(1)><!-- <b id=injected>$data \u2028`"
MEDDLING = """
def filter_action(action, ctx):
    if action.args["text"] == "shout":
        return Block("Hush.")
    return Action("do", {"text": action.args["text"].lower()})

def filter_observation(obs, ctx):
    obs.text = obs.text.replace("Sign", "Smudge")
    return obs
"""


@pytest.fixture(scope="module")
def rigged(tmp_path_factory):
    out = tmp_path_factory.mktemp("rigged")
    tasks = ["8-a", "9-b", "2-c"]
    return out, envrig.rig(env=Corridor, agent=careless, task=tasks, max_rollouts=60, out=out)


@pytest.fixture(scope="module")
def meddled(tmp_path_factory):
    async def shouter(session):
        for action in ("shout", "OPEN BLUE 0", "open green 1"):
            await session.step(action)

    out = tmp_path_factory.mktemp("meddled")
    harness = Harness(env="Corridor", task="2-a", components=[{"contract": {"code": MEDDLING}}])
    envrig.evaluate(env=Corridor, agent=shouter, harness=harness, out=out)
    return out


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    class Hostile(Corridor):
        def reset(self, task, seed):
            return Observation(f"{MARKUP} \ud800", [MARKUP], goal=MARKUP)

        def step(self, action):
            return Observation(MARKUP, [MARKUP], refused=True)

        def evaluate(self):
            return Verdict(False, 0)

    out = tmp_path_factory.mktemp("hostile") / "<i>run"
    envrig.evaluate(env=Hostile, agent="random", task=MARKUP, max_steps=4, rollouts=2, out=out)
    return out


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = Path(shutil.copytree(V1, tmp_path_factory.mktemp("stored") / "v1"))
    for command in ("evolve", "duel"):
        envrig.write_report(folder / command)
    return folder


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Runs that hold little, or not what a report mostly gets."""
    out = tmp_path_factory.mktemp("odd")

    async def halfway(session):
        await session.step("open blue 0")

    async def down(session):
        raise OSError("no route")

    envrig.evaluate(env=Corridor, agent=halfway, task="2-a", out=out / "partial")
    with suppress(envrig.RunStopped):
        envrig.rig(env=Corridor, agent=down, task="2-a", objective="steps", out=out / "broken")
    same = {"env": Corridor, "agent": walker(0), "task": "2-a"}
    envrig.evaluate(**same, rollouts=40, out=out / "first")
    envrig.rig(**same, baseline=out / "first", max_rollouts=20, metric="score", out=out / "second")
    with Scripted(lambda _: error(500)) as server:
        options = {"model": server.spec, "count": 2, "model_options": {"max_retries": 0}}
        envrig.author(**options, out=out / "unwritten")
        envrig.duel(**options, out=out / "unplayed")
    with Scripted(model()) as server:
        envrig.author(model=server.spec, out=out / "written")
    return out


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("partial", ["0% success", "mean score 0.50"]),
        ("broken", ["Every episode ended in an error.", "Too early", "0 of 1 tasks are done"]),
        ("first", ["It lost 40 of 40 episodes"]),
        ("second", ["The baseline is an earlier run"]),
        ("unwritten", ["No environment has been written."]),
        ("unplayed", ["0 of 2 environments are done"]),
        ("written", ["1 of 1 valid"]),
    ],
)
def test_the_top_of_the_page_fits_the_run(name, said, odd, visit):
    top = visit(odd / name).locator("header").inner_text()
    assert [words for words in said if words not in top] == []


def test_a_step_whose_episode_was_left_out_is_no_link(rigged, visit, tmp_path):
    envrig.write_report(shutil.copytree(rigged[0], tmp_path / "run"), episodes=1)
    page = visit(tmp_path / "run")
    assert page.locator(".weakness li a").count() < page.locator(".weakness li").count()


def test_the_range_that_errors_leave_a_rate_is_at_the_top(visit, tmp_path):
    async def breaks_once(session):
        if session.privileged.task == "1-b":
            raise ConnectionError("down")
        await session.step("open blue 0")

    envrig.evaluate(env=Corridor, agent=breaks_once, task=["1-a", "1-b"], out=tmp_path)
    assert "success: 0.50 to 1.00 (1 error)" in visit(tmp_path).locator("header .notice li").inner_text()


def test_it_answers_four_questions_in_order(rigged, visit):
    out, result = rigged
    page = visit(out)
    assert page.locator("h2").all_inner_texts()[:4] == [
        "What is my agent bad at?",
        "What did envrig do about it?",
        "Did it help?",
        "What did it cost?",
    ]
    assert f"{len(result.harnesses)} of 3 rigged" in page.locator(".answers").inner_text()
    for task, row in zip(result.tasks, page.locator("#results tbody tr").all(), strict=True):
        assert task.task in row.inner_text()
        assert row.locator("rect.band").count() == 1
        assert row.locator(".whisker").count() == 2


def test_a_weakness_links_to_the_step_that_shows_it(rigged, visit):
    page = visit(rigged[0])
    link = page.locator(".weakness li a").first
    task, step = link.inner_text().split(", step ")
    link.click()
    assert page.locator(".cited").get_attribute("data-step") == step
    assert page.locator(".episode h3").inner_text().startswith(task)
    assert "You fall into a pit." in page.locator(".cited").inner_text()


def test_a_harness_shows_its_words_code_curve_and_witness(rigged, visit):
    out, result = rigged
    harness, page = result.harnesses[0], visit(out)
    page.locator("#results a", has_text="details").first.click()
    card = page.locator("#harnesses details.card[open]")
    card.get_by_text("As code").first.click()
    card.get_by_text(f"task: {harness.task}").first.wait_for()
    assert "played for it" in card.inner_text()
    assert "Cut short" not in card.inner_text()
    assert str(harness.witness[-1]) in card.inner_text()
    assert card.locator(".plot .mark.before").count() == len(harness.measured.curve) > 0


def test_a_harness_outside_the_band_is_called_so_and_shows_its_evidence(rigged, visit, tmp_path):
    out, task = shutil.copytree(rigged[0], tmp_path / "run"), rigged[1].harnesses[0].task
    with closing(Store(out / "run.sqlite")) as store:
        notes = store.notes("outcome")
        key, outcome = next((key, note) for key, note in notes.items() if note["bare"]["task"] == task)
        outcome["reason"], outcome["after"]["rate"] = "This is the nearest.", 0.704
        outcome["harness"]["measured"]["effect"] = {"p_value": 0.0042, "tasks": 3}
        outcome["harness"]["certificate"]["skipped"] = ["crash"]
        store.put_note("outcome", key, outcome)
    envrig.write_report(out)
    page = visit(out)
    others = [t for t in rigged[1].tasks if t.task != task]
    inside = sum(0.3 <= (t.before if t.after is None else t.after) <= 0.7 for t in others)
    assert f"→ {inside} of 3 tasks" in page.locator(".answers").inner_text()
    assert "outside the band" in page.locator(".answers").inner_text()
    row = page.locator("#results tbody tr", has_text=task)
    assert all(words in row.inner_text() for words in ("rigged, outside band", "This is the nearest."))
    row.get_by_text("details").click()
    card = page.locator("#harnesses details.card[open]").inner_text()
    assert [w for w in ("outside band", "p = 0.0042", "over 3 tasks", "save resets: crash") if w not in card] == []


def test_the_viewer_sets_the_true_beside_the_shown_and_marks_what_the_harness_did(meddled, visit):
    page = visit(meddled)
    (_, blocked, nothing), (_, shown, true) = (
        page.locator(f'[data-step="{step}"] > div').all_inner_texts() for step in (1, 2)
    )
    assert ("Hush." in blocked, "blocked" in blocked, nothing) == (True, True, "Nothing reached the environment.")
    assert all(text in shown for text in ("OPEN BLUE 0", "Smudge", "rewritten", "altered"))
    assert all(text in true for text in ("open blue 0", "Sign"))


def test_search_filters_and_the_episode_list_work_by_keyboard(rigged, visit):
    page = visit(rigged[0])
    rows, current = page.locator("#results tbody tr"), page.locator('.list [aria-current="true"]')
    page.keyboard.press("/")
    page.keyboard.type("9-B")
    assert rows.count() == 1
    assert page.locator(".episode h3").inner_text().startswith("9-b")
    page.keyboard.press("Escape")
    assert rows.count() == 3
    page.get_by_label("Result", exact=True).select_option("lost")
    assert set(page.locator(".list .tag").all_inner_texts()) == {"lost"}
    page.locator(".list button").first.press("Enter")
    page.keyboard.press("ArrowDown")
    assert current.evaluate("node => node === document.activeElement && node === node.parentNode.children[1]")


def test_it_follows_the_systems_theme_and_fits_a_phone(rigged, visit):
    page = visit(rigged[0], color_scheme="dark", viewport={"width": 390, "height": 800})

    def brightness():
        return sum(page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"))

    assert brightness() < 150
    page.get_by_label("Switch between light and dark").press("Enter")
    assert brightness() > 700
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_text_from_environments_stays_text(hostile, visit):
    page = visit(hostile, bypass_csp=True)  # the policy is only the second guard
    page.locator(".episode summary").first.click()
    page.locator(".episode li").first.wait_for()
    assert page.locator("img, #injected, i").count() == 0
    for place in ("#results tbody", ".episode h3", ".episode pre", ".episode li", "#weaknesses"):
        assert MARKUP[:45] in page.locator(place).first.text_content()
    assert page.title().startswith("<i>run")


def test_evolve_shows_curves_and_the_arms_table(stored, visit):
    page = visit(stored / "evolve")
    assert page.locator("#results .plot").first.locator("polyline").count() == 2
    arms = page.locator("#results table").first.locator("tbody td:nth-child(2)").all_inner_texts()
    assert arms[:4] == ["none", "original", "rigged", "rigged \N{MINUS SIGN} original"]


def test_a_duel_shows_the_heat_map_ratings_and_findings(stored, visit):
    page = visit(stored / "duel")
    shades = page.locator(".heat td[style]").evaluate_all("all => all.map(c => getComputedStyle(c).backgroundColor)")
    assert len(set(shades)) > 1
    assert page.locator("#ratings .whisker").count() >= 2
    page.locator("#audits details.card summary").first.click()
    page.locator("#audits details.card[open]").get_by_text("First try").wait_for()
