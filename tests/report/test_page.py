"""The page's answers and sections, in real Chromium."""

import re
import shutil
from contextlib import closing, suppress

import pytest
from corridor import Corridor, Drafting, walker
from duels.players import model
from scripted import Scripted, error

import envrig
from envrig import Component, Draft, Observation, Verdict
from envrig.cli import main
from envrig.runtime.store import Store

pytestmark = pytest.mark.slow
MARKUP = "</script><img src=x.png onerror=alert(1)><!-- <b id=injected>$data \u2028`"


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
    assert page.locator(".weakness li:has(a)").count() < page.locator(".weakness li").count()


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
        "Are the tasks in the band?",
        "What did it cost?",
    ]
    assert f"{len(result.harnesses)} of 3 rigged" in page.locator(".answers").inner_text()
    for task, row in zip(result.tasks, page.locator("#results tbody tr").all(), strict=True):
        assert task.task in row.inner_text()
        assert (f"made {task.direction}" if task.outcome == "rigged" else "needed none") in row.inner_text()
        assert row.locator("rect.band").count() == 1
        assert row.locator(".whisker").count() == 2


def test_a_weakness_shows_the_evidence_that_diagnose_prints(rigged, visit):
    diagnosis, page = envrig.diagnose(rigged[0]), visit(rigged[0])
    finding, support = diagnosis.findings[0], page.locator(".weakness .support").first
    assert f"Cause of {finding.losses} of {diagnosis.lost} losses" in support.inner_text()
    in_losses, in_wins = support.locator(".share .figure").all_inner_texts()
    assert in_losses.startswith(f"{finding.in_losses} of {diagnosis.lost} (")
    assert in_wins.startswith(f"{finding.in_wins} of {diagnosis.won} (")
    support.get_by_text("Read ").click()
    assert page.get_by_label("Cause", exact=True).input_value() == finding.weakness
    assert "cause: " + finding.weakness.replace("_", " ") in page.locator(".cited").inner_text()


def test_a_weakness_that_only_harnesses_bring_out_is_the_answer(visit, tmp_path):
    result = envrig.rig(env=Corridor, agent=walker(1, retries=False), task="3-a", max_rollouts=60, out=tmp_path)
    assert (result.tasks[0].before, result.tasks[0].weakness) == (1, "no_retry")
    page = visit(tmp_path)
    assert page.locator(".answers b").first.inner_text() == "No retry"
    assert "made harder" in page.locator("#results tbody").inner_text()


def test_a_task_given_up_accounts_for_all_its_rollouts_and_says_what_to_try(visit, tmp_path):
    harmless = Draft([Component(contract={"kit": "fail_first_try", "params": {"share": 0.5}})], "no_retry")
    options = {"designer": Drafting(harmless), "max_rollouts": 60, "out": tmp_path}
    (task,) = envrig.rig(env=Corridor, agent=walker(1), task="3-a", **options).tasks
    assert task.outcome == "gave_up"
    assert main(["report", str(tmp_path)]) == 0
    row = visit(tmp_path).locator("#results tbody tr").inner_text()
    said = (f"Rollouts played: {task.rollouts} of the 60 allowed", "1 missed the band", "To try next: Widen --band")
    assert [words for words in said if words not in row] == []


def test_the_page_rounds_as_the_terminal_does(visit, tmp_path, capsys):
    (tmp_path / "agent.py").write_text(
        "turns = iter(range(8))\n"
        "async def agent(session):\n"
        "    for action in () if next(turns) else await session.privileged.solution():\n"
        "        await session.step(action)\n"
    )
    given = ["--agent", f"py:{tmp_path / 'agent.py'}:agent", "--limit", "1", "--rollouts", "8"]
    main(["eval", *given, "--out", str(tmp_path / "run")])
    assert "Success 0.12 " in capsys.readouterr().out
    page = visit(tmp_path / "run")
    assert "12% success" in page.locator(".answers").inner_text()
    rates = [sign * part / whole for whole in (16, 40, 200, 400) for part in range(1, whole) for sign in (1, -1)]
    written = page.evaluate("rates => rates.map(rate => [points(rate), signed(10 * rate, 1)])", rates)
    expected = [[f"{r:+.2f}"[0] + str(round(100 * float(f"{abs(r):.2f}"))), f"{10 * r:+.1f}"] for r in rates]
    assert [[text.replace("\N{MINUS SIGN}", "-") for text in pair] for pair in written] == expected


def test_a_rig_of_the_first_release_opens_with_its_harnesses(stored, visit):
    page = visit(stored / "rig")
    page.locator("#harnesses summary").first.click()
    page.locator("#harnesses details.card[open]").get_by_text("No test is recorded").wait_for()
    page.get_by_text("Watch it act").click()
    assert "kept" in page.locator('.list [aria-current="true"] .tag').all_inner_texts()


def test_a_weakness_links_to_the_step_that_shows_it(rigged, visit):
    page = visit(rigged[0])
    link = page.locator(".weakness li a").first
    task, step = re.fullmatch(r"(\S+) \(episode \d+\), step (\d+)", link.inner_text()).groups()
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
    before, after = (f"{100 * side.rate:.0f}%" for side in (harness.measured.before, harness.measured.after))
    assert f"easier: {before} → {after}" in card.locator("summary").first.inner_text()
    assert f"+{int(after[:-1]) - int(before[:-1])} points" in card.inner_text()
    assert harness.measured.after.method == "posterior"
    assert f"from its {harness.measured.after.rollouts} rollouts and those of nearby settings" in card.inner_text()
    assert f"With it, at this and nearby settings: {harness.weakness.summary}" in card.inner_text()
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
    assert all(words in row.inner_text() for words in ("outside band", "This is the nearest."))
    row.get_by_text("details").click()
    card = page.locator("#harnesses details.card[open]").inner_text()
    assert [w for w in ("outside band", "p = 0.0042", "over 3 tasks", "save resets: crash") if w not in card] == []


def test_it_follows_the_systems_theme(rigged, visit):
    page = visit(rigged[0], color_scheme="dark")

    def brightness():
        return sum(page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"))

    assert brightness() < 150
    page.get_by_label("Switch between light and dark").press("Enter")
    assert brightness() > 700


def test_text_from_environments_stays_text(hostile, visit):
    page = visit(hostile, bypass_csp=True)  # the policy is only the second guard
    page.locator(".episode summary").first.click()
    page.locator(".episode li").first.wait_for()
    assert page.locator("img, #injected, i").count() == 0
    for place in ("#results tbody", ".episode h3", ".episode pre", ".episode li", "#weaknesses"):
        assert MARKUP[:45] in page.locator(place).first.text_content()
    assert page.title().startswith("<i>run")


def test_text_stays_text_in_the_search_and_in_the_address(hostile, visit):
    page = visit(hostile, bypass_csp=True)
    page.get_by_label("Search the report").fill(MARKUP[9:40])
    assert page.locator(".hits mark").first.text_content() == MARKUP[9:40]
    page.locator(".hits a", has_text="episode").last.click()
    assert MARKUP[:45] in page.locator(".episode h3").text_content()
    for place in ("episode", "harness", "task", "cause", "weakness"):
        page.evaluate("place => location.hash = new URLSearchParams(place)", {place: MARKUP + "?"})
        page.locator(".missing", has_text=MARKUP[:45]).wait_for()
        assert page.locator("img, #injected, i").count() == 0
        page.locator("nav").get_by_text("Cost").click()


def test_a_duel_shows_the_heat_map_ratings_and_findings(stored, visit):
    page = visit(stored / "duel")
    shades = page.locator(".heat td[style]").evaluate_all("all => all.map(c => getComputedStyle(c).backgroundColor)")
    assert len(set(shades)) > 1
    assert page.locator("#ratings .whisker").count() >= 2
    page.locator("#audits details.card summary").first.click()
    page.locator("#audits details.card[open]").get_by_text("First try").wait_for()
