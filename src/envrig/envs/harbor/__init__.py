"""Harbor's task folders: work in a container's shell, judged by the task's own tests."""

from envrig.envs.harbor._env import Harbor

__all__ = ["Harbor"]
