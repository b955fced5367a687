"""The tasks, splits and verdicts of the `webarena-verified` package."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from envrig.core.errors import EpisodeError, InputError
from envrig.core.rates import seed_of
from envrig.envs.browser._sites import SITES

_TRAIN = 80


def changes_state(task: Any) -> bool:
    """Whether a task changes a site. An attempt that the site refuses counts too: the goods stay in the basket."""
    refused = task.expected_agent_response.status in ("ACTION_NOT_ALLOWED_ERROR", "PERMISSION_DENIED_ERROR")
    return bool(task.is_mutate_task or refused)


class Grader:
    def __init__(self, config: Any) -> None:
        from webarena_verified import WebArenaVerified

        # It logs the expected answers.
        for name in "WebArena-Verified", "webarena_verified":
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        self.api = WebArenaVerified(config=config)
        self.tasks: dict[str, Any] = {str(task.task_id): task for task in self.api.get_tasks()}

    def split(self, name: str) -> list[str]:
        """`train` or `held_out`, narrowed by any `/SITE` and `/read_only`."""
        side, *filters = name.split("/")
        if side not in ("train", "held_out") or not set(filters) <= {*SITES, "read_only"}:
            raise InputError(
                f"webarena has no split {name!r:.80}. Give train or held_out, and narrow it if you like with "
                f"/read_only or with sites ({', '.join(SITES)}), as in train/gitlab/read_only."
            )
        train, sites = self._train(), set(filters) - {"read_only"} or set(SITES)
        return [
            name
            for name in (train if side == "train" else [name for name in self.tasks if name not in train])
            if set(self.tasks[name].sites) <= sites and not ("read_only" in filters and changes_state(self.tasks[name]))
        ]

    def passes(self, task: Any, response: Mapping[str, Any], trace: Path | Sequence[Mapping[str, Any]]) -> bool:
        result = self.api.evaluate_task(task_id=task.task_id, agent_response=response, network_trace=trace)
        # A response that the grader cannot read is the agent's failure, and so is any part that was judged wrong.
        lost = any(
            part.status == "failure" or (part.status == "error" and part.evaluator_name == "AgentResponseEvaluator")
            for part in result.evaluators_results
        )
        if result.status == "error" and not lost:
            raise EpisodeError(f"webarena-verified could not grade task {task.task_id} from the recorded requests.")
        return bool(result.score == 1)

    def winning_response(self, task: Any) -> dict[str, Any] | None:
        """The expected response, if that alone wins."""
        expected = task.expected_agent_response.model_dump(mode="json", exclude_none=True)
        if "retrieved_data" in expected:  # an inner list holds alternatives
            expected["retrieved_data"] = [x[0] if isinstance(x, list) else x for x in expected["retrieved_data"]]
        no_requests = [{"request": {"url": "about:blank"}, "response": {}}]  # it refuses an empty trace
        wins = not task.network_event_evaluator_cfgs and self.passes(task, expected, no_requests)
        return expected if wins else None

    def _train(self) -> list[str]:
        """Whole templates, so that no held-out task is a training task in other words."""
        templates: dict[int, list[str]] = {}
        for name, task in self.tasks.items():
            templates.setdefault(task.intent_template_id, []).append(name)
        train: list[str] = []
        for template in sorted(templates, key=seed_of):
            if len(train) + len(templates[template]) <= _TRAIN:
                train += templates[template]
        return sorted(train, key=seed_of)
