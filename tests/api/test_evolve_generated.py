import json
from pathlib import Path

import pytest
from duels.players import GOLD, JAMMED, SILVER
from post import Post
from scripted import Scripted
from train.skills.lockers import Lockers, record, skills

import envrig
from envrig import InputError
from envrig.cli import main

pytestmark = pytest.mark.usefixtures("own_cache")
SMALL = {"env": Post, "seeds": 1, "steps": 150, "checkpoints": 1, "held_out_sample": 3}


@pytest.fixture
def written(tmp_path):
    (folder := tmp_path / "written").mkdir()
    (folder / "gold.py").write_text(GOLD)
    (folder / "silver.py").write_text(SILVER.replace("MAX_STEPS = 4", "MAX_STEPS = 9"))
    return folder


@pytest.mark.slow
def test_the_fourth_arm_learns_from_the_files_and_leaves_the_others_as_they_were(written, tmp_path):
    three = envrig.evolve(**SMALL)
    four = envrig.evolve(**SMALL, generated=written, out=tmp_path / "run")
    for figures in ("arms", "differences", "curves", "spent"):
        assert getattr(three, figures).items() < getattr(four, figures).items()
    assert four.differences.keys() - three.differences == {"rigged-generated", "generated-original", "generated-none"}
    assert (four.spent["generated"].agent_steps, four.spent["generated"].errors) == (150, 0)
    assert four.arms["generated"].keys() == four.arms["original"].keys()
    assert envrig.evolve(**SMALL, generated=written, out=tmp_path / "run") == four
    (written / "gold.py").unlink()
    with pytest.raises(InputError, match="generated: was"):
        envrig.evolve(**SMALL, generated=written, out=tmp_path / "run")


@pytest.mark.slow
def test_what_is_learned_on_generated_files_carries_over_to_a_like_environment(written):
    options = {"env": f"authored:{written / 'silver.py'}", "options": {"choices": True}, "components": "stage"}
    result = envrig.evolve(**options, generated=written / "gold.py", seeds=1, steps=400, checkpoints=1, limit=8)
    assert result.differences["generated-none"]["held_out"].success_rate > 0.3
    with pytest.raises(InputError, match="the train seeds of silver are held out"):
        envrig.evolve(**options, generated=written, split="held_out", held_out="train")


@pytest.mark.slow
def test_skills_of_that_arm_come_from_the_files_alone_within_the_budget(written, tmp_path):
    async def guesser(session):
        while not session.done:
            choices = session.observation.choices
            assert bool(choices) == ("locker" in session.goal)
            await session.step(choices[0] if choices else envrig.Action("sign"))

    def inducer(body):
        subject = "doors" if "door" in record(body) else "lockers"
        return skills((f"On {subject}", f"For {subject}.", f"Mind the {subject}."))

    with Scripted(inducer) as server:
        options = {"env": Lockers, "agent": guesser, "inducer": server.spec, "seeds": 1, "checkpoints": 1}
        result = envrig.evolve(**options, steps=70, max_rollouts=5, generated=written, out=tmp_path / "run")
    banks = {arm: [path.name for path in Path(bank).glob("on-*")] for arm, (bank,) in result.learned.items()}
    assert (banks["generated"], banks["original"]) == (["on-doors"], ["on-lockers"])
    assert 70 - 9 < result.spent["generated"].agent_steps <= 70
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    weaknesses = page.partition('"findings":')[2].partition('"meanings":')[0]
    assert ("oil" in weaknesses, "sign()" in weaknesses) == (True, False)


@pytest.mark.slow
def test_a_dry_run_prices_the_arm(written, capsys):
    def episodes(*more):
        assert main(["evolve", "--agent", "openai/gpt-4o-mini", "--dry-run", "--json", *more]) == 0
        return json.loads(capsys.readouterr().out)["episodes"][1]

    assert 1.4 < episodes("--generated", str(written / "gold.py")) / episodes() < 1.6


def test_an_unsound_file_stops_the_run_before_it_begins(tmp_path):
    (tmp_path / "jammed.py").write_text(JAMMED)
    with pytest.raises(InputError, match="jammed: unsolvable"):
        envrig.evolve(**SMALL, generated=tmp_path, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("declared", [None, ("test",)])
def test_of_all_train_and_test_it_trains_on_train_and_holds_out_test(declared):
    class Published(Post):
        splits = ("all", "train", "test", "hard")
        held_out = declared

        def tasks(self, split):
            return [task for own in ("train", "test") if split in (own, "all", "hard") for task in Post().tasks(own)]

    result = envrig.evolve(**{**SMALL, "env": Published, "steps": 10})
    assert (result.training_tasks, list(result.arms["none"])) == (len(Post().tasks("train")), ["test"])
