"""The agent loop that verl runs for each episode."""

import atexit
import json
from functools import cache
from typing import Any

from omegaconf import OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from envrig.api.keywords import Settings
from envrig.api.remote_curriculum import RemoteCurriculum, Rollout
from envrig.api.settings import Count, FreeActionFormat
from envrig.core.errors import EpisodeError
from envrig.harness.spec import Harness
from envrig.verl.datasets import HELD_OUT
from envrig.verl.policy import Transcript


class _Turns(Settings):
    action_format: FreeActionFormat = "tools"
    max_turn_tokens: Count | None = None


class AgentLoop(AgentLoopBase):
    """Plays one episode of the harness that the curriculum draws for verl's group, and reports it.

    `curriculum` holds the arguments of `envrig.RemoteCurriculum`. `max_turn_tokens` limits one reply.
    """

    def __init__(
        self,
        *args: Any,
        curriculum: Any,
        action_format: str = "tools",
        max_turn_tokens: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._curriculum = _client(json.dumps(OmegaConf.to_container(OmegaConf.create(curriculum), resolve=True)))
        self._turns = _Turns.of({"action_format": action_format, "max_turn_tokens": max_turn_tokens})

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput:
        transcript = Transcript(self, sampling_params, self._turns.action_format, self._turns.max_turn_tokens)
        if held_out := (row.get("extra_info") or {}).get(HELD_OUT):
            played = await self._curriculum.play(Harness.model_validate_json(held_out), transcript.play)
        else:
            played = await self._curriculum.rollout(str(row["uid"]), transcript.play, group_size=self.rollout_config.n)
        usable = played.reward is not None and transcript.completion
        # Only the V1 trainer passes `session_id`, and only it can leave a failed episode out of the group's baseline.
        if not usable and "session_id" in row:
            raise EpisodeError(played.episode.error or f"{played.episode.task}: the harness has no certificate.")
        return self._output(played, transcript, bool(usable), bool(sampling_params.get("logprobs")))

    def _output(self, played: Rollout, transcript: Transcript, usable: bool, with_logprobs: bool) -> AgentLoopOutput:
        """An episode that may not be trained on becomes one masked token, with a reward of 0."""
        episode, filler = played.episode, [self.tokenizer.eos_token_id]
        reward = played.reward or 0.0
        measures = {"reward": reward, "success": float(usable and episode.won), "masked": float(not usable)}
        return AgentLoopOutput(
            prompt_ids=transcript.prompt if usable else filler,
            response_ids=transcript.completion if usable else filler,
            response_mask=transcript.sampled if usable else [0],
            response_logprobs=(transcript.logprobs if usable else [0.0]) if with_logprobs else None,
            reward_score=reward,
            num_turns=2 * len(episode.tokens),
            metrics={"generate_sequences": transcript.seconds},
            extra_fields={**transcript.server_fields, "task": episode.task, "reward_extra_info": measures},
        )


@cache
def _client(settings: str) -> RemoteCurriculum:
    """One for each process, since verl makes an agent loop for each episode and environments should be reused."""
    client = RemoteCurriculum(**json.loads(settings))
    atexit.register(client.close)
    return client
