"""Saves as a template each draft that `rig` had accepted on several tasks."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median_low

from envrig.curriculum.outcome import Outcome
from envrig.harness.file import save_harness
from envrig.harness.spec import Component, Harness, Target
from envrig.runtime.runner import harness_id

FOLDER = "templates"
_FEWEST_TASKS = 2
_FROM_A_WIN = ("keep", "calls", "tools")
"""Kit parameters that hold one task's solution."""


def save_templates(outcomes: Iterable[Outcome], folder: Path | None) -> None:
    """Each gets the median of the dials at which it was accepted. They lie apart from the run's harnesses."""
    accepted: defaultdict[str, list[Harness]] = defaultdict(list)
    for harness in (outcome.harness for outcome in outcomes if outcome.harness):
        if harness.components and all(map(_fits_any_task, harness.components)):
            accepted[harness_id(Harness(env=harness.env, components=harness.components))].append(harness)
    for digest, harnesses in accepted.items():
        if folder and len(harnesses) >= _FEWEST_TASKS:
            first = harnesses[0]
            template = Harness(
                env=first.env,
                dial=median_low(harness.dial for harness in harnesses),
                components=first.components,
                weakness=first.weakness and Target(name=first.weakness.name),
            )
            kits = "-".join(part.contract.kit or "code" for part in first.components if part.contract)
            (folder / FOLDER).mkdir(exist_ok=True)
            save_harness(template, folder / FOLDER / f"{re.sub('[^a-z0-9_-]', '', kits)[:60]}-{digest[:6]}.yaml")


def _fits_any_task(component: Component) -> bool:
    return component.contract is not None and not any(component.contract.params.get(name) for name in _FROM_A_WIN)
