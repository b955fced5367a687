"""Stores the progress of one arm's training, and reads its earlier formats."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.curriculum import state as curriculum_state
from envrig.design.brief import Aim
from envrig.runtime.store import Store
from envrig.train.config import Arm, Spent

FORMAT = 2
_LARGEST_BATCH = 8
_UNKNOWN_RATE = {"interval": (0, 1), "rollouts": 0}


class Progress(BaseModel):
    format: int = FORMAT
    trainer: Any = None
    curriculum: dict[str, Any] = {}
    groups: int = 0
    spent: Spent = Spent()
    trained: set[str] = set()
    """The ids of the harnesses that were trained on."""


def write_progress(store: Store, arm: Arm, seed: int, progress: Progress) -> None:
    store.put_note(
        "training", f"{arm}/{seed}", progress.model_dump(mode="json") | {"trained": sorted(progress.trained)}
    )


def read_progress(store: Store, arm: Arm, seed: int, tasks: Sequence[str]) -> Progress | None:
    key = f"{arm}/{seed}"
    if note := store.note("training", key):
        if note["format"] > FORMAT:
            raise InputError(
                f"The run's training has format {note['format']}, and this envrig reads {FORMAT}. Upgrade."
            )
        return Progress.model_validate(note)
    if note := store.note("trainee", key):
        return _from_weights_v1(note)
    if note := store.note("reader", key):
        return _from_skills_v1(note, sorted(tasks, key=lambda task: seed_of(seed, task)))
    return None


def _from_weights_v1(note: Mapping[str, Any]) -> Progress:
    """Convert format 1, which kept an assistance level of 0 to 4 for each task. Each gets a draft when next drawn."""
    old = note["curriculum"]
    tasks = {}
    for name, task in old["tasks"].items():
        aim = Aim.HARDER if task["mastered"] else Aim.EASIER if task["level"] != 0 and task["win"] else None
        tasks[name] = {
            "aim": aim,
            "rate": aim and {"rate": float(task["mastered"]), **_UNKNOWN_RATE},
            "reference": task["win"],
            "shortened": task["short"],
            "asked_for_solution": task["asked"],
            "harness": task["harness"],
        }
    shared = {key: old[key] for key in ("turn", "toured", "helped_steps")}
    shared |= {"steps": old["spent"]["agent_steps"], "usual_dial": (4 - old["usual_level"]) / 3, "offers_choices": True}
    curriculum = {"format": curriculum_state.FORMAT, "shared": shared, "tasks": tasks}
    known = {"groups": old["turn"], "spent": old["spent"], "trained": list(old["trained"])}
    return Progress.model_validate({"trainer": note["weights"], "curriculum": curriculum, **known})


def _from_skills_v1(note: Mapping[str, Any], order: Sequence[str]) -> Progress:
    """Convert format 1. The unfinished batch keeps its tasks, so that its stored episodes are reused."""
    visits = note["visits"]
    queue = [order[visit % len(order)] for visit in range(visits, visits + min(_LARGEST_BATCH, len(order)))]
    shared = {"turn": visits, "toured": visits, "queue": queue, "steps": note["spent"]["agent_steps"]}
    tasks = {name: {"harness": harness} for name, harness in note["settled"].items() if harness["components"]}
    curriculum = {"format": curriculum_state.FORMAT, "shared": shared, "tasks": tasks}
    known = {"groups": visits, "spent": note["spent"], "trained": note["environments"]}
    trainer = {"skills": note["skills"], "goals": note["goals"], "updates": visits}
    return Progress.model_validate({"trainer": trainer, "curriculum": curriculum, **known})
