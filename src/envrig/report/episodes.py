"""Episodes for the viewer: what the agent and the environment saw at each step, with each text written once."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, filterfalse

from envrig.core.args import arg
from envrig.core.episode import Effect, Episode, Step
from envrig.core.errors import InputError
from envrig.core.types import NEXT_LEG, Choice, Observation
from envrig.harness.describe import describe
from envrig.report.run import Json, Run
from envrig.report.sample import round_robin, take_within_budget
from envrig.runtime.store import Entry

_LONGEST_TEXT = 6000
_MOST_CHOICES = 200
_CHARACTERS_AN_EPISODE = 8000


def viewer(
    run: Run,
    cited: Collection[str],
    kept: Collection[str],
    cells: Mapping[str, Json],
    tasks: Collection[str],
    most: int,
) -> Json:
    """The viewer's data: up to `most` episodes, of `tasks` if any are given.

    The `cited` episodes come first. Then wins, losses and errors are taken round-robin from each `kept` harness and
    from each task's other drafts. `cells` holds a tournament's labels for its episodes.
    """

    def task_of(entry: Entry) -> str:
        return str(cells[entry.id]["task"]) if entry.id in cells else entry.task

    wanted = [entry for entry in run.entries if not tasks or task_of(entry) in tasks]
    if unknown := set(tasks) - set(map(task_of, wanted)):
        raise InputError(f"{run.folder} holds no episode of {arg('task', min(unknown))}.")

    def group(entry: Entry) -> object:
        return entry.harness if entry.harness in kept else entry.task, entry.success

    evidence = [entry for entry in run.entries if entry.id in cited]
    order = chain((e for e in evidence if not tasks or task_of(e) in tasks), round_robin(wanted, group), evidence)
    if secret := sum(map(run.hides, run.entries)):
        run.left_out.append(f"{secret:,} episodes play a solution that is or may be secret, and are not shown.")
    texts, shown = _TextTable(), []
    words: dict[str, str] = {}
    for entry in take_within_budget(filterfalse(run.hides, order), most):
        if texts.characters > most * _CHARACTERS_AN_EPISODE:
            break
        if entry.harness not in words:
            words[entry.harness] = "" if run.is_bare(entry.harness) else describe(run.harness(entry.harness))
        named = {"words": words[entry.harness], **cells.get(entry.id, {})}
        shown.append(_episode(entry, run.episode(entry), texts) | named)
    if len(shown) < len(run.entries) - secret:
        run.left_out.append(
            f"The viewer holds {len(shown):,} of {len(run.entries):,} episodes: those that the weaknesses cite, then "
            "each task's wins, losses and errors in turn. `envrig report RUN --task T --episodes N` picks others."
        )
    if texts.cut:
        run.left_out.append(
            f"{texts.cut:,} texts are cut to {_LONGEST_TEXT:,} characters or lists to {_MOST_CHOICES} choices, where "
            "it says so. `envrig export` writes what the agent saw in full."
        )
    shown.sort(key=_order)
    return {"episodes": shown, "texts": list(texts.indices), "lists": texts.lists}


def _order(episode: Json) -> tuple[object, ...]:
    group = episode["task"], episode.get("cell", ""), bool(episode["words"]), episode["harness"], episode["purpose"]
    return *group, len(episode["id"]), episode["id"]


class _TextTable:
    """Stores each distinct text and list of choices once. Episodes refer to them by index."""

    def __init__(self) -> None:
        self.indices: dict[str, int] = {}
        self.lists: list[list[int]] = []
        self._listed: dict[tuple[Choice, ...], int] = {}
        self.characters = self.cut = 0

    def index(self, thing: object) -> int:
        text, half = str(thing), _LONGEST_TEXT // 2
        if long := len(text) > _LONGEST_TEXT:
            text = f"{text[:half]}\n[… {len(text) - _LONGEST_TEXT:,} characters left out …]\n{text[-half:]}"
        if text not in self.indices:
            self.indices[text] = len(self.indices)
            self.characters += len(text)
            self.cut += long
        return self.indices[text]

    def observation(self, seen: Observation) -> list[int | None]:
        """The indices of its text and of its choices."""
        if seen.choices is None:
            return [self.index(seen.text), None]
        if (choices := tuple(seen.choices)) not in self._listed:
            more = [f"[… {len(choices) - _MOST_CHOICES:,} more …]"] * (len(choices) > _MOST_CHOICES)
            self.cut += len(more)
            self._listed[choices] = len(self.lists)
            self.lists.append(list(map(self.index, [*choices[:_MOST_CHOICES], *more])))
        return [self.index(seen.text), self._listed[choices]]

    def effects(self, effects: Sequence[Effect]) -> list[object]:
        return [[self.index(action), self.observation(answer), answer.refused] for action, answer in effects]


def _episode(entry: Entry, episode: Episode, texts: _TextTable) -> Json:
    counted = [(call.input or 0) + (call.output or 0) for call in episode.tokens]
    return {
        "id": entry.id,
        "task": entry.task,
        "harness": entry.harness,
        "purpose": entry.purpose,
        "kind": entry.kind,
        "hunts": entry.hunts_witness,
        "result": "error" if episode.verdict is None else "won" if episode.won else "lost",
        "score": entry.score,
        "stop": episode.stop,
        "error": episode.error and texts.index(episode.error),
        "tokens": sum(counted) or None,
        "goal": texts.index(episode.goal),
        "staged": texts.effects(episode.staged),
        "first": texts.observation(episode.first),
        "steps": [_step(step, texts) for step in episode.steps],
    }


def _step(step: Step, texts: _TextTable) -> list[object]:
    action = None if step.action is None else texts.index(step.action)
    goal = None if step.shown.goal is None else texts.index(step.shown.goal)
    return [action, texts.observation(step.shown), texts.effects(step.effects), _marks(step), goal]


def _marks(step: Step) -> list[str]:
    """Labels for what the harness did to a step. They are computed here, before the texts are shortened."""
    if step.slip:
        return [step.slip.value]
    if not step.effects:
        return ["blocked"] if step.blocked else []
    if step.action == NEXT_LEG:  # its effects are the next leg's Stage
        return ["followed"]
    done, true = step.effects[0].action, step.effects[-1].observation
    same = true.text == step.shown.text and list(true.choices or ()) == list(step.shown.choices or ())
    marks = {
        "blocked": step.blocked,
        "rewritten": done != step.action,
        "followed": len(step.effects) > 1,
        "altered": not same and step.shown.goal is None,
        "refused": step.refused,
    }
    return [mark for mark, holds in marks.items() if holds]
