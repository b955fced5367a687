import asyncio
import json
import re

import pytest
from scripted import Raw, Scripted, error
from train.skills.lockers import Lockers, reader

import envrig
from envrig.train.skills.bank import SkillBank
from envrig.train.skills.folder import write_bank
from envrig.train.skills.merge import merged
from envrig.train.skills.skill import Skill
from envrig.train.skills.words import WordEmbedder

BRASS = Skill("Brass", "For a brass locker.", "brass at 0: oil; brass at 1: turn; brass at 2: pull")
OTHERS = [Skill(f"About {topic}", f"For {topic}.", "Be quick.") for topic in ("ants", "bees", "cats", "dogs", "eels")]
HEAT = Skill(
    "Heat at the microwave",
    "When the goal names a state for the object.",
    "Take the object, keep it in hand, go to the microwave and heat it there before placing it at the target.",
    ("heat an egg",),
    ("egg",),
)


def picked(skills, goal):
    return asyncio.run(SkillBank(skills, WordEmbedder()).pick(goal))


@pytest.fixture
def bank(tmp_path):
    write_bank(tmp_path / "bank", [*OTHERS, BRASS])
    return tmp_path / "bank"


def shown(bank, **options):
    """The skills that an agent finds for a brass locker, and the result."""
    seen = []

    async def agent(session):
        seen.append(session.skills)

    result = envrig.evaluate(env=Lockers, agent=agent, skills=bank, task="brass-test-0", **options)
    return seen[0] if seen else None, result


def test_five_are_picked_with_the_best_first_whatever_the_banks_order():
    found = picked([*OTHERS, BRASS], "Opening brass lockers")
    assert (len(found), found[0]) == (5, BRASS)
    assert found == picked([BRASS, *reversed(OTHERS)], "Opening brass lockers")


def test_a_skill_is_found_by_the_goal_that_it_came_from():
    assert picked([*OTHERS, Skill("Z", "Z", "Z", ("polish the boots",))], "polish shoes")[0].title == "Z"


def test_copies_of_the_best_skill_do_not_crowd_out_another_that_fits():
    copies = [Skill("Wash the mug", "Wash the mug well.", f"Copy {letter}.") for letter in "abcde"]
    other = Skill("Stow things", "For a drawer with many handles.", "Open it first.")
    assert picked([*copies, other], "wash the mug and put it in the drawer")[1] == other


def test_near_duplicates_become_the_fuller_one_with_both_sources():
    again = Skill("Heat with a microwave first", HEAT.description, HEAT.content + " Hurry.", ("heat a cup",), ("cup",))
    (kept,) = merged([HEAT], [again])
    assert (kept.text, kept.goals, kept.tasks) == (again.text, ("heat an egg", "heat a cup"), ("egg", "cup"))
    assert [skill.text for skill in merged([again], [HEAT])] == [again.text]


def test_skills_that_differ_only_in_the_words_that_matter_stay_apart():
    cool = Skill("Cool at the microwave", HEAT.description, HEAT.content.replace("heat", "cool"))
    same_title = Skill(HEAT.title, "When it is closed.", "No door needs opening.")
    assert merged([], [HEAT, cool, same_title]) == [HEAT, cool, same_title]


def test_eval_shows_an_own_agent_the_skills_for_its_goal(bank):
    result = envrig.evaluate(env=Lockers, agent=reader, skills=bank, split="test", rollouts=4)
    brass, steel = ([t for t in result.tasks if t.task.startswith(metal)] for metal in ("brass", "steel"))
    assert {(task.success_rate, task.mean_steps) for task in brass} == {(1, 3)}
    assert all(task.success_rate < 1 for task in steel)


def test_a_model_agent_finds_the_skills_in_its_system_prompt(bank):
    with Scripted(lambda _: "<finished/>") as server:
        envrig.evaluate(env=Lockers, agent=server.spec, action_format="text", skills=bank, limit=1)
    assert BRASS.text in server.requests[0]["messages"][0]["content"]


def test_a_run_does_not_resume_with_another_bank(bank, tmp_path):
    options = {"env": Lockers, "agent": reader, "skills": bank, "out": tmp_path / "run"}
    assert envrig.evaluate(**options) == envrig.evaluate(**options)
    write_bank(bank, OTHERS)
    with pytest.raises(envrig.InputError, match="skills: was"):
        envrig.evaluate(**options)


def test_rig_measures_the_agent_with_its_skills_and_says_so(bank, tmp_path):
    options = {"env": Lockers, "agent": reader, "task": ["brass-train-0", "steel-train-0"]}
    result = envrig.rig(**options, skills=bank)
    assert result.tasks[0].before == 1
    assert re.search(r"with skills #\w{12}$", result.agent)
    envrig.evaluate(**options, out=tmp_path / "plain")
    with pytest.raises(envrig.InputError, match="skills: was null"):
        envrig.rig(**options, skills=bank, baseline=tmp_path / "plain")


def test_eval_warns_of_tasks_that_the_skills_came_from(tmp_path):
    write_bank(tmp_path, [Skill("a", "b", "c", tasks=("brass-train-0",))])
    options = {"env": Lockers, "agent": reader, "skills": tmp_path}
    assert "no held-out result" in envrig.evaluate(**options).warnings[0]
    assert envrig.evaluate(**options, split="test").warnings == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "random"}, "an agent that reads"),
        ({"embedder": "glove"}, "give words, onnx"),
        ({"embedder": "anthropic/claude"}, "no embeddings"),
        ({"embedder": "e@http://127.0.0.1:1", "skills": None}, "needs skills="),
    ],
)
def test_options_that_could_have_no_effect_are_refused(bank, options, message):
    with pytest.raises(envrig.InputError, match=message):
        envrig.evaluate(**{"env": Lockers, "agent": reader, "skills": bank, **options})


def vectors(body):
    """Likens lockers to eels, which no comparison of words would. The rows come in reverse."""
    rows = [
        {"index": n, "embedding": [3.0, 0.0] if "eels" in text or "Open" in text else [0.0, 2.0]}
        for n, text in enumerate(body["input"])
    ]
    return Raw(200, {"data": rows[::-1], "usage": {"prompt_tokens": 10, "total_tokens": 10}})


def test_an_embeddings_endpoint_decides_the_pick_and_is_counted(bank, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-alone")
    replies = iter([lambda _: error(503), vectors, vectors])
    with Scripted(lambda body: next(replies)(body), name="embed", check=lambda _: None) as server:
        skills, result = shown(bank, embedder=server.spec, rollouts=3)
    assert skills[0] == OTHERS[-1].text
    assert set(server.paths) == {"/v1/embeddings"}
    assert "sk-for-openai-alone" not in json.dumps(server.headers)
    assert [(row.role, row.calls, row.input_tokens) for row in result.spending] == [("embedder", 2, 20)]


def test_a_resumed_run_pays_for_no_vector_again(bank, tmp_path):
    tries = []

    async def flaky(session):
        tries.append(session.skills)
        assert len(tries) > 1

    with Scripted(vectors, check=lambda _: None) as server:
        options = {"env": Lockers, "agent": flaky, "skills": bank, "embedder": server.spec, "limit": 1}
        assert [envrig.evaluate(**options, out=tmp_path / "run").errors for _ in range(2)] == [1, 0]
    assert (len(server.requests), tries[0]) == (2, tries[1])


@pytest.mark.parametrize(
    ("reply", "message"), [(error(401), "ENVRIG_API_KEY"), (Raw(200, {}), "a vector for each text")]
)
def test_a_failing_embedder_stops_the_run(bank, reply, message):
    with Scripted([reply], check=lambda _: None) as server, pytest.raises(envrig.RunStopped, match=message):
        shown(bank, embedder=server.spec)


@pytest.mark.slow
def test_an_onnx_model_finds_a_skill_that_shares_no_word_with_the_goal(tmp_path):
    pytest.importorskip("onnxruntime")
    cabinet = Skill("Unlocking metal cabinets", "For safes and padlocks.", "Oil it.")
    write_bank(tmp_path, [*OTHERS, cabinet])
    assert shown(tmp_path)[0][0] != cabinet.text
    assert shown(tmp_path, embedder="onnx:Xenova/all-MiniLM-L6-v2")[0][0] == cabinet.text
    with pytest.raises(envrig.InputError, match=r"needs tokenizer\.json"):
        shown(tmp_path, embedder=f"onnx:{tmp_path}")
