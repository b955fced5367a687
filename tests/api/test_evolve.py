from dataclasses import replace
from pathlib import Path

import pytest
from post import Post, calls

import envrig
from envrig import InputError, Learner, RunStopped, Verdict

SMALL = {"env": Post, "seeds": 1, "steps": 800, "checkpoints": 2}


def evolve(**options):
    calls.clear()
    return envrig.evolve(**{**SMALL, **options})


def figures(result):
    return replace(result, run=None, learned={})


def weights(result, arm):
    return [Learner.load(agent.removeprefix("learner:")).fingerprint() for agent in result.learned[arm]]


def harnesses(result):
    return [envrig.load_harness(path) for path in sorted(Path(result.run, "harnesses").glob("*.yaml"))]


def kinds(result):
    parts = [part for harness in harnesses(result) for part in harness.components]
    return {kind for part in parts for kind in ("stage", "contract", "chain") if getattr(part, kind)}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return evolve(seeds=2, steps=2500, rollouts=3, out=tmp_path_factory.mktemp("run"))


@pytest.mark.slow
def test_both_arms_learn_what_carries_over_to_held_out_tasks(trained):
    rates = {arm: splits["test"].success_rate for arm, splits in trained.arms.items()}
    assert rates["none"] < 0.1
    assert min(rates["rigged"], rates["original"]) > 0.6
    assert trained.differences["rigged-none"]["test"].success_rate == pytest.approx(rates["rigged"] - rates["none"])
    assert trained.arms["rigged"]["test"].episodes == 2 * 12 * 3


def test_both_arms_take_exactly_the_budget(trained):
    assert [spent.agent_steps for spent in trained.spent.values()] == [0, 2500, 2500]
    assert (trained.spent["original"].replay_steps, trained.spent["original"].search_steps) == (0, 0)
    for arm, curve in trained.curves.items():
        assert [round(point.steps / 1250) for point in curve] == [0, 1, 2]
        assert curve[-1].splits == trained.arms[arm]
    assert trained.curves["original"][-1].environments == 16 < trained.curves["rigged"][-1].environments


def test_the_run_leaves_weights_that_play_and_harnesses_that_pass_check(trained):
    agent = trained.learned["rigged"][0]
    assert envrig.evaluate(env=Post, split="test", agent=agent, rollouts=3).success_rate > 0.5
    assert all(envrig.check(harness, env=Post).ok for harness in harnesses(trained))
    assert all(harness.witness and harness.task in Post().tasks("train") for harness in harnesses(trained))


@pytest.mark.slow
@pytest.mark.parametrize("components", [["stage"], ["stage", "contract", "chain"]])
def test_every_step_in_the_environment_is_accounted_for(components, tmp_path):
    result = evolve(checkpoints=1, components=components, out=tmp_path)
    taken = calls["step"]
    evolve(checkpoints=1, components=components, out=tmp_path)  # a finished run only tests the reset again
    examined = sum(splits["test"].mean_steps * splits["test"].episodes for splits in result.arms.values())
    training = sum(s.agent_steps + s.replay_steps + s.search_steps for s in result.spent.values())
    assert result.spent["rigged"].search_steps > 0
    assert taken - calls["step"] == pytest.approx(examined + training)


@pytest.mark.slow
def test_without_solutions_nobody_asks_for_one(tmp_path):
    result = evolve(solutions=False, steps=2000, out=tmp_path)
    assert calls["solution"] == 0
    assert harnesses(result)
    evolve(steps=100)
    assert calls["solution"] > 0


def test_a_secret_solution_reaches_no_harness(tmp_path):
    class Unwinnable(Post):
        secret_solution = True

        def _choices(self):
            return ["wait here", "wait there"]

    assert evolve(env=Unwinnable, steps=300, out=tmp_path).spent["rigged"].search_steps == 0
    assert not (tmp_path / "harnesses").exists()


@pytest.mark.slow
def test_a_harness_that_check_refuses_is_not_trained_on(tmp_path):
    class Downhill(Post):
        """Always taking the first choice wins, so that every harness is trivial."""

        def _choices(self):
            best = self.solution()[:1]
            return best + [choice for choice in super()._choices() if choice not in best]

    result = evolve(env=Downhill, steps=600, components=["stage"], out=tmp_path)
    assert result.spent["rigged"].search_steps > 0
    assert result.spent["rigged"].replay_steps == 0
    assert weights(result, "rigged") == weights(result, "original")


@pytest.mark.slow
def test_an_environment_that_cannot_be_replayed_is_certified_by_wins_through_the_harness(tmp_path):
    class Live(Post):
        deterministic = False

    result = evolve(env=Live, steps=3000, out=tmp_path)
    assert {harness.certificate.kind for harness in harnesses(result)} == {"live"}
    assert "stage" not in kinds(result)


@pytest.mark.slow
@pytest.mark.parametrize("components", [{"stage"}, {"contract"}, {"chain"}])
def test_only_the_chosen_components_are_used(components, tmp_path):
    assert kinds(evolve(components=list(components), steps=3000, out=tmp_path)) == components


@pytest.mark.slow
def test_without_rerigging_the_dials_stay_where_they_start(tmp_path):
    assert len({harness.dial for harness in harnesses(evolve(rerig=False, out=tmp_path / "fixed"))}) == 1
    assert len({harness.dial for harness in harnesses(evolve(out=tmp_path / "moving"))}) > 1


@pytest.mark.slow
@pytest.mark.parametrize("solutions", [True, False])
def test_a_stopped_run_resumes_to_the_same_result(solutions, tmp_path):
    stop_at = [0]

    class Stopping(Post):
        def step(self, action):
            if calls["step"] == stop_at[0] - 1:
                raise RunStopped("The power went.")
            return super().step(action)

    options = {"env": Stopping, "solutions": solutions, "steps": 2000, "checkpoints": 4}
    whole = evolve(**options, out=tmp_path / "whole")
    total = calls["step"]
    stop_at[0] = total - 700
    with pytest.raises(RunStopped, match="power"):
        evolve(**options, out=tmp_path / "broken")
    stop_at[0] = 0
    resumed = evolve(**options, out=tmp_path / "broken")
    assert calls["step"] < total / 2
    assert figures(resumed) == figures(whole)
    assert weights(resumed, "rigged") == weights(whole, "rigged")
    assert harnesses(resumed) == harnesses(whole)


@pytest.mark.slow
def test_a_seed_gives_the_same_result_whatever_seeds_run_beside_it(trained, tmp_path):
    alone = evolve(seed=1, steps=2500, checkpoints=1, out=tmp_path)
    assert weights(alone, "rigged") == weights(trained, "rigged")[1:]
    with pytest.raises(InputError, match="steps: was 2500, now 99"):
        evolve(seed=1, steps=99, checkpoints=1, out=tmp_path)


@pytest.mark.slow
def test_rewards_follow_the_metric_and_the_pass_mark(tmp_path):
    class NeverWon(Post):
        def evaluate(self):
            return Verdict(False, min(super().evaluate().score, 0.7))

    untrained = [Learner().fingerprint()]
    options = {"env": NeverWon, "steps": 500, "solutions": False}
    assert weights(evolve(**options, out=tmp_path / "a"), "original") == untrained
    assert weights(evolve(**options, metric="score", out=tmp_path / "b"), "original") != untrained
    marked = evolve(**options, success_at=0.3, out=tmp_path / "c")
    assert marked.arms["original"]["test"].success_rate > marked.arms["none"]["test"].success_rate


@pytest.mark.slow
def test_errors_are_in_no_rate_and_are_played_again(tmp_path):
    broken = {"kite-mill", "book-mill"}

    class Flaky(Post):
        def step(self, action):
            if f"{self.thing}-{self.place}" in broken:
                raise OSError("The counter is shut.")
            return super().step(action)

    result = evolve(env=Flaky, out=tmp_path)
    assert (result.errors, result.arms["rigged"]["test"].episodes) == (3, 11)
    assert result.spent["original"].errors > 0
    assert "The counter is shut." in result.error_messages[0]
    broken.clear()
    assert evolve(env=Flaky, out=tmp_path).arms["rigged"]["test"].episodes == 12


def test_an_environment_that_always_breaks_stops_the_run():
    class Broken(Post):
        def step(self, action):
            raise OSError("The counter is shut.")

    with pytest.raises(RunStopped, match="The counter is shut"):
        evolve(env=Broken)


@pytest.mark.parametrize("name", ["test", "dev"])
def test_a_held_out_split_of_a_usual_name_needs_no_declaring(name):
    class Undeclared(Post):
        splits, held_out = ("train",), None

        def tasks(self, split):
            return super().tasks({"train": "train", name: "test"}[split])

    result = evolve(env=Undeclared, steps=50, checkpoints=1)
    assert (list(result.arms["rigged"]), result.training_tasks) == ([name], 16)


def test_an_environment_that_ignores_the_split_has_none_to_hold_out():
    class Single(Post):
        splits, held_out = ("train",), None

        def tasks(self, split):
            return super().tasks("train")

    with pytest.raises(InputError, match="no split left to hold out"):
        evolve(env=Single)


def test_the_learner_is_refused_where_there_are_no_choices():
    class Mute(Post):
        def _choices(self):
            return None

    with pytest.raises(InputError, match="offers none"):
        evolve(env=Mute)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "test", "held_out": "test"}, "12 of the tasks to train on"),
        ({"task": ["book-mill", "kite-farm"]}, "such as 'kite-farm', are in the held-out split 'test'"),
        ({"split": ["train", "test"]}, "no split left to hold out"),
        ({"held_out": "train"}, "no split left to train on"),
        ({"agent": "random"}, "cannot learn"),
        ({"steps": 0}, "steps=0"),
        ({"components": ["hint"]}, "components='hint'"),
        ({"band": [0.7, 0.3]}, "band="),
    ],
)
def test_an_experiment_that_would_mean_nothing_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        evolve(**options)


@pytest.mark.slow
def test_alfworld_trains_on_both_training_splits_and_holds_out_the_two_others(alfworld_dir):
    result = evolve(env=f"alfworld:{alfworld_dir}", steps=50, checkpoints=1, held_out_sample=2)
    assert result.training_tasks == 254
    assert list(result.arms["rigged"]) == ["valid_seen", "valid_unseen"]


@pytest.mark.slow
def test_an_environment_on_its_own_thread_learns_the_same_weights(tmp_path):
    class Threaded(Post):
        runs_in = "thread"

    inline, threaded = evolve(out=tmp_path / "a"), evolve(env=Threaded, out=tmp_path / "b")
    assert weights(threaded, "original") == weights(inline, "original")
    assert threaded.spent["rigged"].agent_steps == 800


class Counting:
    """A trainer of a user's own: it counts the actions of wins, and favours them."""

    def __init__(self):
        self.counts = {}

    async def agent(self, session):
        while not session.done:
            choices = session.observation.choices
            weights = [self.counts.get(self._kind(choice, session.goal), 0) + 1 for choice in choices]
            await session.step(session.random.choices(choices, weights)[0])

    async def update(self, groups):
        for episode in (episode for group in groups for episode in group if episode.won):
            for kind in {self._kind(str(action), episode.goal) for action in episode.actions}:
                self.counts[kind] = self.counts.get(kind, 0) + 5 * kind.endswith("True")

    def state(self):
        return self.counts

    def restore(self, state):
        self.counts = state

    def save(self, path):
        path.write_text(str(self.counts))
        return str(path)

    def _kind(self, choice, goal):
        verb, noun = choice.split()
        return f"{verb} {noun in goal}"


@pytest.mark.slow
def test_a_trainer_of_your_own_starts_afresh_in_every_arm(tmp_path):
    # This trainer learns only from the steps that it takes itself, and a Stage would take the first.
    result = evolve(trainer=Counting(), seeds=2, rollouts=3, components="contract", out=tmp_path)
    assert result.method == "Counting"
    assert max(result.arms["none"]["test"].by_seed) < 0.15 < min(result.arms["rigged"]["test"].by_seed)
    assert "stamp True" in Path(result.learned["rigged"][1]).read_text()
    with pytest.raises(InputError, match="has no `agent`"):
        evolve(trainer=Post)
    with pytest.raises(InputError, match="brings its own agent"):
        evolve(trainer=Counting, agent="random")
