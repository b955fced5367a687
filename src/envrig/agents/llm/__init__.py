"""A chat model as an agent."""

from envrig.agents.llm.agent import ActionFormat, LlmAgent

__all__ = ["ActionFormat", "LlmAgent"]
