"""The section on `evolve`'s arms, in real Chromium."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import envrig
from envrig.runtime.store import Store

pytestmark = pytest.mark.slow
ARMS_NOTE = Path(__file__).parents[1] / "formats/notes-v1/arms.json"
RIVALS = {"none": 4, "original": 10, "generated": 8, "cloned": 18, "filtered": 24, "learnability": 12, "prefix": 20}
RIVALS |= {"untargeted": 16, "harnessed": 14}
TASKS = 40


@pytest.fixture
def with_wins(stored, tmp_path):
    """Writes the report of a run in which each arm wins its first so many of 40 held-out tasks, on each of two seeds.

    An arm has one number for both seeds, or a pair.
    """

    def write(wins, planned=None):
        out = Path(shutil.copytree(stored / "evolve", tmp_path / "run"))
        with closing(Store(out / "run.sqlite")) as store:
            settings = {key: value for key, value in store.note("run", "settings").items() if "held-out" not in key}
            store.put_note("run", "settings", settings | {"held-out test": [f"t{n}" for n in range(TASKS)]})
            store.put_note("run", "arms", planned or {"format": 1, "arms": list(wins)})
            for key in store.notes("checkpoint"):
                store.drop_note("checkpoint", key)
            for (arm, won), seed in ((pair, seed) for pair in wins.items() for seed in (0, 1)):
                budget = settings["steps"] * (arm != "none")
                first = won[seed] if isinstance(won, tuple) else won
                marks = {"test": [[1, int(n < first), int(n < first), 9, 0] for n in range(TASKS)]}
                note = {"budget": budget, "spent": {"agent_steps": budget * (arm != "cloned")}, "marks": marks}
                store.put_note("checkpoint", f"{arm}/{seed}/{budget}", note)
        envrig.write_report(out)
        return out

    return write


def answer(page):
    return page.locator('.answers [href="#results"] > *').all_inner_texts()[1:]


@pytest.mark.parametrize(
    ("rigged", "headline"),
    [
        (36, "Yes: +30 points"),
        (26, "Ahead of original, not of all"),
        (17, "Less than filtered"),
        (12, "No: \N{MINUS SIGN}30 points"),
    ],
)
def test_rigged_is_set_against_the_best_of_nine_rivals(rigged, headline, with_wins, visit):
    page = visit(with_wins(RIVALS | {"rigged": rigged}))
    said, detail = answer(page)
    assert said == headline
    assert f"rigged {rigged / TASKS:.0%} against filtered 60%, the best of 9 other arms" in detail
    assert "Against original 25%: +" in detail
    assert page.locator(".arms td:first-child b").all_inner_texts() == [*RIVALS, "rigged"]
    assert page.locator(".arms tr", has_text="best rival").locator("b").inner_text() == "filtered"
    styles = "all => all.map(line => getComputedStyle(line)).map(style => [style.stroke, style.strokeDasharray])"
    colours, dashes = zip(*page.locator(".plot polyline").evaluate_all(styles), strict=True)
    assert len(set(colours)) == len(set(dashes)) == page.locator(".key").count() == 9
    columns = page.locator(".tasks th.figure").all_inner_texts()
    assert [column.split()[0] for column in columns] == ["none", "original", "filtered", "rigged"]


def test_a_lead_over_the_best_rival_is_no_yes_while_a_noisier_one_is_not_beaten(with_wins, visit):
    said, detail = answer(visit(with_wins({"original": (2, 30), "filtered": 20, "rigged": 34})))
    assert (said, "The lead over original could be chance." in detail) == ("Unclear", True)


def test_nine_arms_without_none_are_explained_and_fit_a_phone(with_wins, visit, layout_faults):
    wins = {arm: won for arm, won in RIVALS.items() if arm != "none"} | {"rigged": 36}
    page = visit(with_wins(wins), viewport={"width": 390, "height": 800})
    assert layout_faults(page) == {}
    assert len(set(page.locator(".arms td:first-child .soft").all_inner_texts()) - {""}) == 9
    cloned = page.locator(".plot .mark", has_text="cloned: 45%").locator("polyline")
    (left, height), (right, same) = (at.split(",") for at in cloned.get_attribute("points").split())
    assert (left, float(right) > 50, height) == ("0", True, same)


def test_episodes_and_harnesses_name_their_arm_and_seed(with_wins, rigged, visit):
    out = with_wins({"untargeted": 10, "rigged": 30})
    with closing(Store.read(rigged[0])) as source, closing(Store(out / "run.sqlite")) as store:
        played = [episode for episode in source.episodes(purposes=["baseline"]).values() if episode.task == "2-c"]
        won, lost = (next(episode for episode in played if episode.won is wanted) for wanted in (True, False))
        for player, number, episode in ("rigged-seed0", 0, won), ("rigged-seed1", 1, won), ("rigged-seed1", 2, lost):
            store.put_episode(f"bare/baseline@{player}/{number}", "bare", f"baseline@{player}", episode)
        store.put_note("harness", "bare", {"env": "Corridor", "task": "2-c"})
    (out / "harnesses").mkdir(exist_ok=True)
    shutil.copy(next((rigged[0] / "harnesses").iterdir()), out / "harnesses/seed7-corridor.yaml")
    envrig.write_report(out)
    page = visit(out, "#episode=bare/baseline@rigged-seed1/2")
    assert "The run keeps no held-out episode" in page.locator("#about").inner_text()
    assert "seed 7" in page.locator("#harnesses summary .soft").all_inner_texts()
    page.get_by_label("Arm", exact=True).select_option("rigged, seed 1")
    assert ["rigged, seed 1" in text for text in page.locator(".list button").all_inner_texts()] == [True, True]
    page.locator(".episode").get_by_text("Compare with a win").click()
    assert page.url.endswith("versus=bare/baseline@rigged-seed1/1")
    assert page.get_by_text("not of the same agent").count() == 0
    page.get_by_label("Compare episode 2 with").select_option(index=1)
    assert page.get_by_text("not of the same agent").count() == 1


def test_without_rigged_and_none_the_given_harnesses_are_compared(with_wins, visit):
    said, detail = answer(visit(with_wins({"original": 10, "harnessed": 30})))
    assert (said, "harnessed 75% against original 25%:" in detail) == ("Yes: +50 points", True)


def test_there_is_no_verdict_while_an_arm_has_yet_to_start(with_wins, visit):
    page = visit(with_wins({"none": 4, "original": 10, "rigged": 36}, json.loads(ARMS_NOTE.read_text())))
    assert answer(page)[0] == "Too early"
    assert "not finished" in page.locator("header").inner_text()


def test_arms_that_a_later_command_adds_stand_beside_the_earlier_ones(data_of, tmp_path):
    options = {"seeds": 1, "steps": 60, "checkpoints": 1, "sample": 2, "held_out_sample": 2, "out": tmp_path}
    envrig.evolve(arms=["original"], **options)
    assert data_of(tmp_path)["progress"] is None
    envrig.evolve(arms=["filtered"], **options)
    assert list(data_of(tmp_path)["evolve"]["arms"]) == ["original", "filtered"]


def test_a_run_of_the_first_release_shows_its_three_arms(stored, visit):
    page = visit(stored / "evolve")
    assert page.locator("#results .plot").first.locator("polyline").count() == 2
    assert page.locator(".arms").first.locator("td:first-child b").all_inner_texts() == ["none", "original", "rigged"]
    assert answer(page)[0] == "Unclear"
    page.get_by_text("Each arm against original").click()
    page.get_by_text("arm \N{MINUS SIGN} original").wait_for()
