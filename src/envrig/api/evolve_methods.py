"""The ways in which `evolve`'s agent can learn: the learner's weights, skills, or a trainer of the user's."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

from envrig.agents.learner import Learner
from envrig.api.agents import is_free, is_hf, names_model
from envrig.api.evolve_settings import MAX_ROLLOUTS, EvolveSettings
from envrig.api.rigger import ROUNDS, Rigger, RiggerSettings, designer_for
from envrig.api.run import RunContext
from envrig.api.settings import AgentArg, listed
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.curriculum.rules.staircase import Staircase
from envrig.runtime.play import most_steps
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.resolve import resolve
from envrig.runtime.runner import NamedAgent, Runner
from envrig.runtime.storable import code_digest
from envrig.runtime.store import Store
from envrig.train.config import Arm, ExperimentConfig
from envrig.train.direct import DirectPlayer
from envrig.train.loop import Method, TrainerFactory
from envrig.train.policy import ENTROPY, RATES, PolicyTrainer
from envrig.train.recorded import GROUP_SIZE
from envrig.train.skills.induction import MOST_SKILLS
from envrig.train.skills.trainer import SkillConfig, SkillTrainer
from envrig.train.trainer import GroupPlayer, Trainer


@dataclass(frozen=True, slots=True)
class _Learning:
    name: str
    folder: str
    stored: dict[str, Any]
    """What a resumed run must keep the same."""
    trainer: Callable[[Runner], TrainerFactory]
    max_rollouts: int | None


def method_for(
    ready: RunContext, settings: EvolveSettings, experiment: ExperimentConfig
) -> tuple[dict[str, Any], bool, Callable[[Runner], Method]]:
    """What a resumed run must keep the same, whether no model is called, and the method once the run is open."""
    if settings.trainer is not None:
        learning = _by_own_trainer(settings)
    elif is_hf(settings.agent):
        learning = _by_adapter(settings, settings.agent)
    else:
        player = ready.agents.player(_start(ready, settings, experiment))
        learning = (_by_weights if isinstance(player.agent, Learner) else _by_skills)(
            ready, settings, experiment, player
        )
    rigger = Rigger.of(settings.as_a(RiggerSettings), ready, experiment.train)
    stored = learning.stored
    if learning.name != "weights" or rigger.designer_name != "search":  # format 1 of the learner's runs names none
        stored |= {"designer": rigger.designer_name}
    limits = {"max_rollouts": learning.max_rollouts, "components": listed(settings.components)}

    def method(runner: Runner) -> Method:
        rule = Staircase(follows=settings.rerig)
        return Method(
            *(learning.name, learning.folder, learning.trainer(runner)),
            rigging=lambda envs: rigger.config(runner, envs, rule, stored["agent"], **limits),
        )

    return stored, learning.name in ("weights", "adapters") and rigger.is_free, method


def _start(ready: RunContext, settings: EvolveSettings, experiment: ExperimentConfig) -> Any:
    """Plain `learner` starts from no weights, or with given harnesses as `rig` saw it: after its practice."""
    if settings.agent != "learner":
        return settings.agent
    if not experiment.harnesses:
        return Learner()
    with ready.envs.lease() as acquire:
        env = acquire(ready.envs.main.name)
        split, practice = env.splits[0], set(env.tasks(env.splits[0]))
    if any(bare.task in practice for tasks in experiment.held_out.values() for bare in tasks):
        raise InputError(
            f"The learner has practised on the split {split!r}, which has held-out tasks. Give another "
            f"{arg('held_out')}, or {arg('agent', 'learner:FILE')}."
        )
    return settings.agent


def _by_weights(ready: RunContext, settings: EvolveSettings, experiment: ExperimentConfig, player: Any) -> _Learning:
    _refuse_unused(
        settings, "a model or your own agent, not for the learner", "inducer", "max_rollouts", "check_skills"
    )

    def trainer_at(rate: float, store: Store) -> Trainer:
        entropy = _default_entropy(store) if settings.entropy is None else settings.entropy
        return PolicyTrainer(player.agent, rate, settings.metric, entropy)

    rates, factory = _at_rates(settings, RATES, trainer_at)
    stored: dict[str, Any] = {"agent": player.name, "learning_rate": rates}
    stored |= {} if settings.entropy is None else {"entropy": settings.entropy}
    return _Learning("weights", "learners", stored, factory, None)


def _default_entropy(store: Store) -> float:
    """A run keeps the default that it began with. One that trained before there was a bonus has none."""
    if (note := store.versioned("run", "entropy")) is None:
        note = {"weight": 0.0 if store.notes("training") or store.notes("trainee") else ENTROPY}
        store.put_versioned("run", "entropy", note)
    return float(note["weight"])


def _by_adapter(settings: EvolveSettings, agent: str) -> _Learning:
    from envrig.train.hf import trainer as hf
    from envrig.train.hf.agent import HfAgent

    _refuse_unused(settings, "an agent that learns by skills", "inducer", "max_rollouts", "check_skills")
    start, entropy = HfAgent.load(agent.removeprefix("hf:")), settings.entropy or 0.0
    rates, factory = _at_rates(settings, hf.RATES, lambda r, _: hf.HfTrainer(start, r, settings.metric, entropy))
    stored = {"agent": start.name, "learning_rate": rates, "entropy": entropy}
    return _Learning("adapters", "adapters", stored, factory, None)


def _at_rates(
    settings: EvolveSettings, rates: Mapping[Arm, float], trainer_at: Callable[[float, Store], Trainer]
) -> tuple[Mapping[Arm, float], Callable[[Runner], TrainerFactory]]:
    """The learning rates, by default `rates`, and what makes each arm's trainer at its rate."""
    if given := listed(settings.learning_rate):
        rates = {"original": given[0], "rigged": given[-1]}

    def factory(runner: Runner) -> TrainerFactory:
        def make(arm: Arm, seed: int) -> tuple[Trainer, GroupPlayer]:
            trainer = trainer_at(rates.get("rigged" if arm == "untargeted" else arm, rates["original"]), runner.store)
            return trainer, DirectPlayer(runner, trainer, seed)

        return make

    return rates, factory


def _by_own_trainer(settings: EvolveSettings) -> _Learning:
    others = ("agent", "skills", "learning_rate", "entropy", "inducer", "check_skills")
    _refuse_unused(settings, f"envrig's own trainers, and {arg('trainer')} brings its own agent", *others)
    trainer: Trainer = resolve(settings.trainer, Trainer, "trainer")
    name = type(trainer).__name__
    try:
        first = json.dumps(trainer.state())
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}.state() must return JSON data: {error}.") from None

    def factory(runner: Runner) -> TrainerFactory:
        def make(arm: Arm, seed: int) -> tuple[Trainer, GroupPlayer]:
            trainer.restore(json.loads(first))
            return trainer, DirectPlayer(runner, trainer, seed)

        return make

    stored = {"agent": name + code_digest(trainer), "max_rollouts": settings.max_rollouts}
    return _Learning(name, "trained", stored, factory, settings.max_rollouts)


def _by_skills(
    ready: RunContext, settings: EvolveSettings, experiment: ExperimentConfig, player: NamedAgent
) -> _Learning:
    if is_free(settings.agent):
        raise InputError(
            f"{arg('agent', player.name)} cannot learn. Give learner, learner:FILE, hf:NAME, a model or py:FILE:NAME."
        )
    _refuse_unused(settings, f"the learner, and {player.name} learns by skills", "learning_rate", "entropy")
    inducer, source = ready.agents.model(_inducer(settings), "inducer"), ready.skill_source
    rollouts, pairs = settings.max_rollouts or MAX_ROLLOUTS, settings.check_skills or 0
    longest = max(most_steps(bare, ready.envs) for bare in (experiment.train[0], *experiment.generated[:1]))
    if experiment.steps < (least := (1 + (1 + MOST_SKILLS) * pairs) * longest):
        raise InputError(f"{arg('steps', settings.steps)} may not cover one task's episodes. Give at least {least}.")
    if seen := source.sources_among(bare.task for tasks in experiment.held_out.values() for bare in tasks):
        raise InputError(
            f"{arg('skills')} came in part from held-out tasks, such as {seen[0]!r}. Start from other skills."
        )

    def factory(runner: Runner) -> TrainerFactory:
        writer = RecordedModel(inducer, runner, "inducer")
        config = SkillConfig(
            player, source.skills, source.embedder(runner), writer, pairs, settings.metric, ready.reporter.warn
        )

        def make(arm: Arm, seed: int) -> tuple[Trainer, GroupPlayer]:
            trainer = SkillTrainer(config, runner, experiment.tasks_of(arm), seed)
            return trainer, trainer.player

        return make

    stored = {"agent": player.name, "inducer": inducer.name, "max_rollouts": rollouts, "check_skills": pairs}
    return _Learning("skills", "skills", stored, factory, rollouts)


def learning_calls(settings: EvolveSettings, max_steps: int) -> list[tuple[str, AgentArg, tuple[int, int]]]:
    """For a dry run: the calls of each role, from episodes that use all their steps to ones that use a quarter."""
    groups = ceil(settings.seeds * settings.steps / max_steps / GROUP_SIZE)
    designer = designer_for(settings.agent, settings.designer)
    calls = [("designer", designer, (0, 4 * groups * ROUNDS))] if names_model(designer) else []
    if is_free(settings.agent):
        return calls
    fewest = settings.trained_arms * groups
    return [("inducer", _inducer(settings), (fewest, 4 * fewest)), *calls]


def _inducer(settings: EvolveSettings) -> AgentArg:
    if settings.inducer is None and not names_model(settings.agent):
        raise InputError(f"Your own agent learns by skills, which a model must write. Give {arg('inducer', 'MODEL')}.")
    return settings.inducer or settings.agent


def _refuse_unused(settings: EvolveSettings, meant_for: str, *names: str) -> None:
    for name in names:
        if getattr(settings, name) not in (type(settings).model_fields[name].default, []):
            raise InputError(f"{arg(name)} is for {meant_for}.")
