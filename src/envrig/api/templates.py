"""Templates in `eval`: reads them, pairs them with tasks, and certifies each pairing before it is played."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from envrig.api.progress import Reporter
from envrig.api.settings import HarnessArg
from envrig.certify import certify
from envrig.certify.inert import was_changed
from envrig.certify.live import live_win
from envrig.certify.parts import parts_of
from envrig.core.args import arg
from envrig.core.env import Env
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.playthrough import describe as describe_error
from envrig.core.threads import run_in_thread
from envrig.core.wording import did_you_mean
from envrig.harness.describe import describe
from envrig.harness.kit import changes_setup, shown_tools
from envrig.harness.spec import Harness
from envrig.harness.stock import STOCK, Template
from envrig.runtime.eval_result import stored_episodes
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import NamedAgent, Runner, all_of, harness_id
from envrig.runtime.tasks import read_harnesses
from envrig.runtime.template_result import CONTROL, NOT_APPLICABLE, LeftOut, Pairing, Pairings, stored_pairings

_RESETS = 40
"""For certifying one pairing."""
_TOOL_KITS = ("rename", "decoy_tools")
_NO_EFFECT = "It changes nothing in these tasks at this dial."
_NO_WIN = "The agent never won the bare task, and the environment has no solution() for it."


def read_templates(given: Sequence[HarnessArg], dial: float | None) -> tuple[list[Template], list[HarnessArg]]:
    """The templates among what was given, each under a name of its own, and the harnesses that have a task."""
    found: list[Template] = []
    others: list[HarnessArg] = []
    for item in given:
        if stock := _stock(item):
            found += stock
            continue
        read = read_harnesses([item], templates=True)
        found += [Template(Path(file).stem if file else describe(h), h, describe(h)) for file, h in read if not h.task]
        others += [file or harness for file, harness in read if harness.task]
    if dial is not None:
        if not found:
            raise InputError(f"{arg('dial')} sets the dial of templates, and {arg('harness')} gives none.")
        found = [replace(one, harness=one.harness.model_copy(update={"dial": dial})) for one in found]
    named: dict[str, Template] = {}
    for digest, template in {harness_id(one.harness): one for one in found}.items():
        name = f"{template.name}-{digest[:6]}" if template.name in named else template.name
        named[name] = replace(template, name=name)
    return list(named.values()), others


def _stock(item: HarnessArg) -> list[Template]:
    """`stock` is all of them and `stock:NAME` one, unless a file or folder has that name."""
    word, colon, name = item.lower().partition(":") if isinstance(item, str) else ("", "", "")
    if word != "stock" or Path(str(item)).exists():
        return []
    if colon and name not in STOCK:
        raise InputError(
            f"There is no stock template {name!r:.80}.{did_you_mean(name, STOCK)} Choose from {', '.join(STOCK)}."
        )
    return [STOCK[name]] if colon else list(STOCK.values())


def applied(template: Template, bare: Harness) -> Harness:
    """The template's components around the task. Its options count only for its own environment."""
    given = template.harness
    options = given.options | bare.options if given.env.lower() in ("", bare.env.lower()) else bare.options
    if options != bare.options or given.success_at not in (None, bare.success_at):
        raise InputError(
            f"The template {template.name} sets `options` or `success_at`, so its rate could not be compared with the "
            f"bare tasks'. Give the same to the run, as {arg('options')} or {arg('success_at')}."
        )
    return bare.model_copy(update={"components": given.components, "dial": given.dial})


class TemplateRun:
    """The templates of one run. The bare tasks are played first, since the agent's wins there serve as witnesses."""

    def __init__(
        self, templates: Sequence[Template], bares: Sequence[Harness], runner: Runner, player: NamedAgent, rollouts: int
    ) -> None:
        self._templates, self._bares, self._runner = templates, bares, runner
        self._player, self._rollouts = player, rollouts
        stored = stored_pairings(runner.store)
        self._notes = {t.name: stored.get(t.name) or Pairings(name=t.name, about=t.about) for t in templates}
        self._save()

    async def certified(self, reporter: Reporter) -> list[Harness]:
        """The pairings to play. A resumed run keeps them, and tries again after a crash or without a witness."""
        envs = self._runner.envs
        with reporter.counting("certifying", len(self._bares) * len(self._templates)):
            for bare in self._bares:
                key, recorded = harness_id(bare), self._episodes(bare)
                unmet = await run_in_thread(envs.inline, self._unmet_needs, bare)
                for template in self._templates:
                    note, harness = self._notes[template.name], applied(template, bare)
                    earlier = note.left_out.get(key)
                    if key not in note.certified and (earlier is None or earlier.kind in ("unsolved", "crash")):
                        async with self._runner.turn():
                            why = unmet.get(template.name) or await run_in_thread(
                                envs.inline, _refusal, harness, envs, recorded
                            )
                        note.left_out.pop(key, None)
                        if why:
                            note.left_out[key] = why
                        else:
                            note.certified[key] = Pairing(task=bare.task, harness=harness_id(harness))
                    reporter.advance()
                self._save()
        return [harness for harness, _ in self._pairings()]

    async def play_controls(self, reporter: Reporter) -> None:
        """Play the certified tasks bare again, if others were left out for want of a win.

        The first episodes then chose the tasks. As the bare rate they would count the agent's luck, and every template
        would seem to do harm.
        """
        notes = self._notes.values()
        unsolved = {key for note in notes for key, why in note.left_out.items() if why.kind == "unsolved"}
        bares = {harness_id(bare): bare for bare in self._bares}
        never_won = {key for key in unsolved if not any(episode.won for episode in self._episodes(bares[key]))}
        chosen = {key for note in notes if never_won & note.left_out.keys() for key in note.certified}

        async def play(bare: Harness) -> None:
            await self._runner.play(bare, self._player, CONTROL, range(self._rollouts))
            reporter.advance()

        if chosen:
            with reporter.counting("bare tasks again", len(chosen)):
                await all_of(play(bare) for key, bare in bares.items() if key in chosen)

    def count_changes(self) -> None:
        """Note how many episodes each template changed, so that one which never came up is not called harmless."""
        for harness, pairing in self._pairings():
            always = _acts_unseen(harness)
            pairing.changed = sum(always or _was_changed(episode) for episode in self._episodes(harness))
        self._save()

    def _pairings(self) -> Iterator[tuple[Harness, Pairing]]:
        for template in self._templates:
            for bare in self._bares:
                if pairing := self._notes[template.name].certified.get(harness_id(bare)):
                    yield applied(template, bare), pairing

    def _episodes(self, harness: Harness) -> list[Episode]:
        return list(stored_episodes(self._runner.store, [harness], self._player.variant, self._rollouts))

    def _unmet_needs(self, bare: Harness) -> dict[str, LeftOut]:
        with self._runner.envs.lease() as acquire:
            env = acquire(bare.env, bare.options)
            if env.tools_by_task:
                env.reset(bare.task, bare.seed)
            reasons = {template.name: _why_not_applicable(template, env) for template in self._templates}
        return {name: LeftOut(task=bare.task, kind=NOT_APPLICABLE, message=why) for name, why in reasons.items() if why}

    def _save(self) -> None:
        for note in self._notes.values():
            note.save(self._runner.store)


def _why_not_applicable(template: Template, env: Env) -> str | None:
    """What shows from the tools alone."""
    if template.needs and not template.needs.holds(env):
        return f"It needs {template.needs.what}."
    given = template.harness
    contracts = [part.contract for part in given.components if part.contract and part.contract.kit in _TOOL_KITS]
    same_tools = shown_tools(contracts, env.tools, env.reply_tool, given.dial) == tuple(env.tools)
    return _NO_EFFECT if same_tools and len(contracts) == len(given.components) else None


def _refusal(harness: Harness, envs: EnvPool, recorded: Sequence[Episode]) -> LeftOut | None:
    try:
        wins = live_win(harness, envs, recorded)
        check = certify(harness, envs, recorded=recorded, live_wins=wins, harder=False, resets=_RESETS, instances=1)
    except (InputError, RunStopped):
        raise
    except Exception as error:  # the environment's own, which must not cost the other pairings
        return LeftOut(task=harness.task, kind="crash", message=describe_error(error))
    if check.ok:
        return None
    fault = check.faults[0]
    if fault.kind == "inert":
        return LeftOut(
            task=harness.task,
            kind=NOT_APPLICABLE,
            message=_NO_EFFECT,
        )
    no_plan = "no plan to try" in fault.message
    return LeftOut(task=harness.task, kind=fault.kind, message=_NO_WIN if no_plan else fault.message)


def _acts_unseen(harness: Harness) -> bool:
    """Whether a component acts on every episode in a way that its steps do not show."""
    contracts = [part.component.contract for part in parts_of(harness)]
    return any(c is None or (c.kit is not None and changes_setup(c.kit)) for c in contracts)


def _was_changed(episode: Episode) -> bool:
    return episode.true_openings[:1] != (episode.first.text,) or any(map(was_changed, episode.steps))
