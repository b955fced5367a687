"""What the episode viewer says of a harness, and its view of a win beside a loss, in real Chromium."""

from itertools import count

import pytest
from corridor import Corridor, walker
from refunds import Refunds

import envrig
from envrig import Action, Harness

pytestmark = pytest.mark.slow
MEDDLING = """
def filter_action(action, ctx):
    if action.args["text"] == "shout":
        return Block("Hush.")
    return Action("do", {"text": action.args["text"].lower()})

def filter_observation(obs, ctx):
    obs.text = obs.text.replace("Sign", "Smudge")
    return obs
"""
HUSHING = 'def filter_action(action, ctx):\n    return Block("Hush.") if action.args["text"] == "shout" else action\n'
STAGE = {"stage": {"actions": ["open blue 0"]}}
CHAIN = {"chain": {"then": [{"task": "2-b"}]}}
THIN = {"contract": {"kit": "thin_choices", "params": {"share": 1.0, "keep": ["open blue 0", "open green 1"]}}}


def corridor(*components):
    return Harness(env="Corridor", task="2-a", components=components)


def taking_turns(*plans):
    """An agent that plays the next of these lists of actions in each episode."""
    turn = count()

    async def agent(session):
        for action in plans[next(turn) % len(plans)]:
            await session.step(action)

    return agent


def marks(page, step):
    return page.locator(f'[data-step="{step}"] .tag').all_inner_texts()


def test_it_sets_the_true_beside_the_shown_and_marks_what_the_harness_did(visit, tmp_path):
    agent = taking_turns(["shout", "OPEN BLUE 0", "open green 1"])
    envrig.evaluate(env=Corridor, agent=agent, harness=corridor({"contract": {"code": MEDDLING}}), out=tmp_path)
    page = visit(tmp_path)
    opening, blocked, rewritten = (page.locator(f'[data-step="{step}"] > div').all_inner_texts() for step in range(3))
    assert [marks(page, step) for step in range(3)] == [["altered"], ["blocked"], ["rewritten", "altered"]]
    assert ("Smudge" in opening[0], opening[1]) == (True, "Room 0. Sign 2.")
    assert ("Hush." in blocked[0], blocked[1]) == (True, "Nothing reached the environment.")
    assert all(text in rewritten[0] for text in ("OPEN BLUE 0", "Smudge"))
    assert all(text in rewritten[1] for text in ("open blue 0", "Sign"))


@pytest.mark.parametrize("as_turns", [False, True])
@pytest.mark.parametrize(("code", "expected"), [(HUSHING, ["staged"]), (MEDDLING, ["staged", "altered"])])
def test_a_stages_opening_is_altered_only_if_a_contract_altered_it(code, expected, as_turns, data_of, tmp_path):
    harness = corridor({"stage": STAGE["stage"] | {"as_turns": as_turns}}, {"contract": {"code": code}})
    envrig.evaluate(env=Corridor, agent="idle", harness=harness, out=tmp_path)
    assert data_of(tmp_path)["episodes"][0]["start"][5] == expected


def test_choices_hidden_in_the_opening_are_found_from_the_task_without_a_harness(visit, tmp_path):
    envrig.evaluate(env=Corridor, agent=walker(1), harness=[corridor(), corridor(THIN)], rollouts=2, out=tmp_path)
    page = visit(tmp_path)
    page.locator("#results a", has_text="details").click()
    page.get_by_text("Watch it act").click()
    assert marks(page, 0) == ["choices changed"]
    assert page.locator(".cited summary").inner_text() == "1 choice, 5 hidden"


@pytest.mark.parametrize(("code", "expected"), [(HUSHING, ["next task"]), (MEDDLING, ["next task", "altered"])])
def test_a_chains_next_task_hides_no_choices(code, expected, visit, tmp_path):
    agent = taking_turns(["open blue 0", "open green 1"] * 2)
    envrig.evaluate(env=Corridor, agent=agent, harness=corridor(CHAIN, {"contract": {"code": code}}), out=tmp_path)
    page = visit(tmp_path)
    assert marks(page, 2) == expected
    assert page.locator('[data-step="2"] summary').inner_text() == "6 choices"
    assert page.locator('[data-step="2"] .true').inner_text().endswith("The next task opens:\nRoom 0. Sign 2.")


def test_the_example_of_a_harness_is_an_episode_in_which_its_contract_acts(visit, tmp_path):
    agent = taking_turns(*[["open blue 0"]] * 7, ["open blue 0", "shout"])
    harness = corridor({"contract": {"code": HUSHING}})
    envrig.evaluate(env=Corridor, agent=agent, harness=harness, rollouts=8, concurrency=1, out=tmp_path)
    page = visit(tmp_path)
    page.locator("#harnesses summary").click()
    page.get_by_text("Watch it act").click()
    assert "Hush." in page.locator(".cited").inner_text()


@pytest.mark.parametrize("reaches", [True, False])
def test_the_example_of_a_chain_opens_where_it_turns_to_the_next_task(reaches, visit, tmp_path):
    agent = taking_turns([], ["open blue 0", "open green 1"] * 2 * reaches)
    harness = corridor({"chain": {"then": [{"task": "2-b", "only_if": "won"}]}})
    envrig.evaluate(env=Corridor, agent=agent, harness=harness, rollouts=2, concurrency=1, out=tmp_path)
    page = visit(tmp_path)
    page.locator("#harnesses summary").click()
    page.get_by_text("Watch it act" if reaches else "No later task was reached in the 2 episodes").click()
    assert page.locator(".cited .tag").all_inner_texts() == ["next task"] * reaches


def test_a_contract_that_never_acted_is_not_offered_as_acting(visit, tmp_path):
    harness = corridor({"contract": {"code": HUSHING}})
    envrig.evaluate(env=Corridor, agent=walker(1), harness=harness, rollouts=3, out=tmp_path)
    page = visit(tmp_path)
    page.locator("#harnesses summary").click()
    page.get_by_text("No contract changed anything in the 3 episodes").wait_for()
    assert page.get_by_text("Watch it act").count() == 0


def test_a_row_opens_its_own_harness_and_other_settings_are_called_not_kept(rigged, data_of, visit):
    page, data = visit(rigged[0]), data_of(rigged[0])
    row = next(task for task in data["tasks"] if task["words"])
    page.locator("#results").get_by_role("link", name=row["task"]).click()
    assert f"#episode={row['harness']}/" in page.url
    assert page.locator(".episode p .tag").all_inner_texts() == ["kept"]
    page.get_by_label("Task", exact=True).select_option(row["task"])
    page.get_by_label("Harness", exact=True).select_option("not kept")
    assert row["harness"] not in page.url
    assert "tried this setting and did not keep it" in page.locator(".episode").inner_text()
    page.get_by_text("See the one that it kept").click()
    assert page.url.endswith(f"#harness={row['harness']}")


def test_a_loss_is_set_beside_the_win_most_like_it_and_opens_where_they_part(visit, tmp_path):
    knock = ["knock"] * 14
    won = ["open blue 0", *knock, "open green 1"]
    agent = taking_turns(["open blue 0", *knock, "open red 1"], ["open blue 0", "open green 1"], won)
    envrig.evaluate(env=Corridor, agent=agent, task="2-a", rollouts=3, concurrency=1, out=tmp_path)
    page = visit(tmp_path, viewport={"width": 1280, "height": 700})
    page.locator(".episode").get_by_text("Compare with a win").click()
    left, right = (side.bounding_box() | {"text": side.inner_text()} for side in page.locator(".parting .side").all())
    assert (left["text"].split()[0], right["text"].split()[0]) == ("16", "16")
    assert ("open green 1" in left["text"], "open red 1" in right["text"]) == (True, True)
    assert 0 < left["y"] == right["y"] < 700 - left["height"]
    assert left["x"] + left["width"] <= right["x"]
    page.get_by_label("Compare episode 0 with").select_option(label="episode 1, 2 steps")
    assert page.locator(".parting .number").all_inner_texts() == ["2", "2"]
    again = visit(tmp_path, "#" + page.url.partition("#")[2])
    assert again.locator(".parting .number").all_inner_texts() == ["2", "2"]


def test_other_wording_is_no_parting_and_later_steps_line_up_again(visit, tmp_path):
    find, thanks = Action("find_order", {"item": "lamp"}), Action("reply", {"text": "Done."})
    right, wrong = (Action("refund", {"order_id": order}) for order in ("A17", "B42"))
    hello, hi = (Action("reply", {"text": f"{word}, let me look that up for you."}) for word in ("Hello", "Hi"))
    agent = taking_turns([hello, find, wrong, wrong, find, thanks], [hi, find, right, find, thanks])
    envrig.evaluate(env=Refunds, agent=agent, task="lamp", rollouts=2, concurrency=1, out=tmp_path)
    page = visit(tmp_path)
    page.locator("#results").get_by_text("win vs loss").click()
    rows = [row.locator(".number").all_inner_texts() for row in page.locator(".both:has(.side)").all()]
    assert rows == [["start", "start"], ["1", "1"], ["2", "2"], ["3", "3"], ["4"], ["4", "5"], ["5", "6"]]
    assert page.locator(".parting .number").all_inner_texts() == ["3", "3"]


def test_further_replies_are_no_parting_while_the_calls_agree(visit, tmp_path):
    find, hello = Action("find_order", {"item": "lamp"}), Action("reply", {"text": "Let me look."})
    right, wrong = (Action("refund", {"order_id": order}) for order in ("A17", "B42"))
    agent = taking_turns([hello, hello, find, wrong], [find, hello, hello, right])
    envrig.evaluate(env=Refunds, agent=agent, task="lamp", rollouts=2, concurrency=1, out=tmp_path)
    page = visit(tmp_path)
    page.locator("#results").get_by_text("win vs loss").click()
    assert all("refund(" in action for action in page.locator(".parting .action").all_inner_texts())
    assert page.locator(".parting .number").all_inner_texts() == ["4", "4"]
