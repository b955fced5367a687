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
RIVALS = {"none": 4, "original": 10, "generated": 8, "filtered": 24, "learnability": 12, "prefix": 20}
RIVALS |= {"untargeted": 16, "harnessed": 14}
TASKS = 40


@pytest.fixture
def with_wins(stored, tmp_path):
    """Writes the report of a run in which each arm wins its first so many of 40 held-out tasks, on both seeds."""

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
                marks = {"test": [[1, int(n < won), int(n < won), 9, 0] for n in range(TASKS)]}
                note = {"budget": budget, "spent": {"agent_steps": budget}, "marks": marks}
                store.put_note("checkpoint", f"{arm}/{seed}/{budget}", note)
        envrig.write_report(out)
        return out

    return write


def answer(page):
    return page.locator('.answers [href="#results"] > *').all_inner_texts()[1:]


@pytest.mark.parametrize(
    ("rigged", "headline"), [(36, "Yes: +30 points"), (26, "Unclear"), (12, "No: \N{MINUS SIGN}30 points")]
)
def test_rigged_is_set_against_the_best_of_eight_rivals(rigged, headline, with_wins, visit):
    page = visit(with_wins(RIVALS | {"rigged": rigged}))
    said, detail = answer(page)
    assert said == headline
    assert f"rigged {rigged / TASKS:.0%} against filtered 60%, the best of 8 other arms" in detail
    assert page.locator(".arms td:first-child b").all_inner_texts() == [*RIVALS, "rigged"]
    assert page.locator(".arms tr", has_text="best rival").locator("b").inner_text() == "filtered"
    styles = "all => all.map(line => getComputedStyle(line)).map(style => [style.stroke, style.strokeDasharray])"
    colours, dashes = zip(*page.locator(".plot polyline").evaluate_all(styles), strict=True)
    assert len(set(colours)) == len(set(dashes)) == page.locator(".key").count() == 8
    columns = page.locator(".tasks th.figure").all_inner_texts()
    assert [column.split()[0] for column in columns] == ["none", "original", "filtered", "rigged"]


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
