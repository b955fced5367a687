"""Chooses the viewer's episodes, and writes each as plain data: what the agent saw, and what lay behind it."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import chain, filterfalse

from envrig.core.args import arg
from envrig.core.episode import Episode, Step
from envrig.core.errors import InputError
from envrig.core.types import Action
from envrig.diagnosis.actions import Role
from envrig.harness.describe import describe
from envrig.report.changes import Change
from envrig.report.run import Json, Run, task_order
from envrig.report.sample import round_robin, take_within_budget
from envrig.report.texts import LONGEST_TEXT, MOST_CHOICES, TextTable
from envrig.runtime.store import Entry

_CHARACTERS_AN_EPISODE = 8000


def viewer(
    run: Run,
    linked: Collection[str],
    kept: Collection[str],
    labels: Mapping[str, Json],
    tasks: Collection[str],
    most: int,
) -> Json:
    """The viewer's data: up to `most` episodes, of `tasks` if any are given.

    The `linked` episodes, which other sections point to, come first. Then wins, losses and errors are taken
    round-robin from each `kept` harness and from each task's other drafts. `labels` adds keys to episodes, by id.
    """

    def task_of(entry: Entry) -> str:
        return str(labels.get(entry.id, {}).get("task", entry.task))

    wanted = [entry for entry in run.entries if not tasks or task_of(entry) in tasks]
    if unknown := set(tasks) - set(map(task_of, wanted)):
        raise InputError(f"{run.folder} holds no episode of {arg('task', min(unknown))}.")

    def group(entry: Entry) -> object:
        return entry.harness if entry.harness in kept else entry.task, entry.success

    first = list(_with_wins(run, linked))
    order = chain((e for e in first if not tasks or task_of(e) in tasks), round_robin(wanted, group), first)
    if secret := sum(map(run.hides, run.entries)):
        run.left_out.append(f"{secret:,} episodes play a solution that is or may be secret, and are not shown.")
    writer, shown = _EpisodeWriter(run), []
    for entry in take_within_budget(filterfalse(run.hides, order), most):
        if writer.texts.characters > most * _CHARACTERS_AN_EPISODE:
            break
        shown.append(writer.episode(entry) | {"kept": entry.harness in kept} | labels.get(entry.id, {}))
    if len(shown) < len(run.entries) - secret:
        run.left_out.append(
            f"The viewer holds {len(shown):,} of {len(run.entries):,} episodes: those that the page links to, then "
            f"each task's wins, losses and errors in turn. {run.how_to_see_others}"
        )
    if writer.texts.cut:
        run.left_out.append(
            f"{writer.texts.cut:,} texts are cut to {LONGEST_TEXT:,} characters or lists to {MOST_CHOICES} choices, "
            f"where it says so. {run.where_whole_texts_are}"
        )
    shown.sort(key=_order)
    return {"episodes": shown, "texts": list(writer.texts.indices), "lists": writer.texts.lists}


def _with_wins(run: Run, ids: Collection[str]) -> Iterator[Entry]:
    """Those episodes, and then a win under the harness of each loss among them, to compare it with."""
    entries = [entry for entry in run.entries if entry.id in ids]
    yield from entries
    for key in dict.fromkeys(entry.harness for entry in entries if not entry.success):
        yield from [entry for entry in run.by_harness[key] if entry.success and not entry.hunts_witness][:1]


def _order(episode: Json) -> tuple[object, ...]:
    harness = bool(episode["words"]), not episode["kept"], episode["harness"]
    name = episode["purpose"], len(episode["id"]), episode["id"]
    return task_order(episode["task"]), episode.get("cell", ""), *harness, *name


def _result(episode: Episode) -> str:
    if episode.verdict is None:
        return "no outcome" if episode.error is None else "error"
    return "won" if episode.won else "lost"


class _EpisodeWriter:
    """Writes episodes with their texts as indices into one table. assets/episodes.js reads them."""

    def __init__(self, run: Run) -> None:
        self.texts = TextTable()
        self._run = run
        self._describe = cache(lambda key: "" if run.is_bare(key) else describe(run.harness(key)))
        self._action_key = cache(self._key_of)
        self._keys: dict[str, int] = {}

    def episode(self, entry: Entry) -> Json:
        episode, texts = self._run.episode(entry), self.texts
        opening, *changes = self._run.changes(entry)
        start = Step(None, episode.first, episode.staged)
        return {
            "id": entry.id,
            "task": entry.task,
            "harness": entry.harness,
            "seed": self._run.harnesses.get(entry.harness, {}).get("seed", 0),
            "words": self._describe(entry.harness),
            "purpose": entry.purpose,
            "kind": entry.kind,
            "hunts": entry.hunts_witness,
            "result": _result(episode),
            "score": entry.score,
            "stop": episode.stop,
            "error": texts.optional(episode.error),
            "tokens": sum((call.input or 0) + (call.output or 0) for call in episode.tokens) or None,
            "instructions": texts.optional(episode.instructions or None),
            "start": self._step(start, opening, episode.goal),
            "steps": [self._step(s, change, s.shown.goal) for s, change in zip(episode.steps, changes, strict=True)],
        }

    def _step(self, step: Step, change: Change, goal: str | None) -> list[object]:
        texts = self.texts
        row: list[object] = [
            texts.optional(step.action),
            step.action and self._action_key(step.action),
            *texts.observation(step.shown),
            texts.effects(step.effects),
            change.marks,
            texts.choices(change.true_choices) if "choices_changed" in change.marks else None,
            texts.optional(goal),
            texts.optional(change.true_opening),
        ]
        while row[-1] is None:  # most steps have none of the last three
            row.pop()
        return row

    def _key_of(self, action: Action) -> int:
        """A number that is the same for actions that differ only in their prose. That of a reply is negative."""
        normal = self._run.profile.normalizer(action)
        if normal.role is Role.SPEAK:
            return -1 - self._keys.setdefault(normal.kind, len(self._keys))
        return self._keys.setdefault(normal.text if normal.is_script else normal.key, len(self._keys))
