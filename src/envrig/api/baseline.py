"""An earlier `eval` run as the baseline of `rig`."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.harness.spec import Harness
from envrig.models.options import options_of_agent
from envrig.runtime.runner import harness_id
from envrig.runtime.store import Store, differences

_MUST_MATCH = (
    *("env", "options", "max_steps", "success_at"),
    *("agent", "action_format", "model_options", "skills", "embedder"),
)


def read_baseline(folder: Path, tasks: Sequence[Harness], settings: Mapping[str, Any]) -> dict[str, dict[str, Episode]]:
    """The episodes of these bare tasks in an earlier run of the same agent, by harness id."""
    with closing(Store.read(folder)) as store:
        theirs = store.note("run", "settings") or {}
        theirs, settings = _for_agent(theirs), _for_agent(settings)
        shared = [name for name in _MUST_MATCH if name in theirs and name in settings]
        if changes := differences({k: theirs[k] for k in shared}, {k: settings[k] for k in shared}):
            raise InputError(f"{arg('baseline', folder)} measured something else:\n  " + "\n  ".join(changes))
        found = {key: store.episodes(harness=key, purposes=["eval"]) for key in map(harness_id, tasks)}
    if not any(found.values()):
        raise InputError(f"{arg('baseline', folder)} holds no `envrig eval` episode of these tasks without a harness.")
    return found


def _for_agent(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings without the model options of other roles, such as the designer."""
    return {key: options_of_agent(value or {}) if key == "model_options" else value for key, value in settings.items()}
