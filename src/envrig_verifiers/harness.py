"""Plays an episode inside verifiers' own process, with every model call going through its interception server.

What verifiers calls a harness is the agent's program. It is no envrig `Harness`.
"""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import verifiers.v1 as vf
from verifiers.v1.runtimes import ProgramResult, SubprocessConfig

import envrig
from envrig.agents.llm import LlmAgent
from envrig.api.remote_curriculum import RemoteCurriculum
from envrig.core.errors import EpisodeError, InputError
from envrig.models.chat import ContextFull, Message, Reply
from envrig.models.endpoints import SERVER, Endpoint, Spec
from envrig.models.openai_chat import OpenAIChat
from envrig_verifiers.taskset import EnvrigConfig

_RETRIES = 2
_playing: ContextVar[tuple[RemoteCurriculum, EnvrigConfig]] = ContextVar("playing")
"""verifiers gives a harness neither the environment nor the taskset's config."""


class EnvrigEnvConfig(vf.EnvConfig):
    player: vf.AgentConfig = vf.AgentConfig(runtime=SubprocessConfig())  # the default runtime is a hosted sandbox


class EnvrigEnv(vf.Env[EnvrigEnvConfig]):
    """Holds the process's client of the curriculum, and so its environment instances."""

    def __init__(self, config: EnvrigEnvConfig) -> None:
        super().__init__(config)
        self._curriculum = RemoteCurriculum(**config.taskset.model_dump(include={"url", "env", "options", "patience"}))

    async def run(self, task: Any, agents: Any) -> None:
        _playing.set((self._curriculum, self.config.taskset))
        await agents.player.run(task)

    async def stop(self) -> None:
        self._curriculum.close()


class EnvrigHarness(vf.Harness[vf.HarnessConfig]):
    """envrig's model agent, so the prompts are those of `envrig eval`."""

    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Any
    ) -> ProgramResult:
        if (playing := _playing.get(None)) is None:
            raise InputError("The harness envrig-verifiers plays only its own taskset, with no other env.id.")
        curriculum, config = playing
        model = _InterceptedModel(ctx.model, endpoint, secret, trace)
        try:
            agent = LlmAgent(model, config.action_format)
            if data.held_out:
                played = await curriculum.play(envrig.Harness.model_validate(data.held_out), agent)
            else:
                played = await curriculum.rollout(data.group, agent, group_size=config.group_size)
        finally:
            await model.close()
        episode = played.episode
        trace.info["envrig"] = {"task": episode.task, "stop": episode.stop.value}
        if played.reward is None:  # a failed trace is left out of its group's baseline
            raise EpisodeError(episode.error or f"{episode.task}: the harness has no certificate.")
        trace.record_reward("verdict", played.reward)
        trace.record_metrics({"success": float(episode.won), "steps": len(episode.steps)})
        return ProgramResult(0, "", "")


class _InterceptedModel(OpenAIChat):
    """The model in training. Only the trainer's settings decide how it samples."""

    def __init__(self, name: str, endpoint: str, secret: str, trace: Any) -> None:
        options = {"stream": False, "seed": None}
        super().__init__(Spec(SERVER, name), [Endpoint(endpoint, key=secret)], 3600, _RETRIES, options)
        self._trace = trace

    async def complete(self, messages: Sequence[Message], **options: Any) -> Reply:
        try:
            return await super().complete(messages, **options)
        except EpisodeError:
            if self._trace.stop_condition is None:
                raise
            # A limit such as `max_turns` refused the call, so the episode is judged as it stands.
            raise ContextFull(f"verifiers stopped the rollout: {self._trace.stop_condition}") from None

    def _read(self, completion: Any, body: Mapping[str, Any]) -> Reply:
        """Keep the message as it was sampled. Any other wording would split the episode into several sequences."""
        message = completion.choices[0].message.model_dump(exclude_none=True)
        return replace(super()._read(completion, body), message={"role": "assistant", "content": None, **message})
