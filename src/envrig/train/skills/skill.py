"""The `Skill` type, and a hash of a set of skills."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Skill:
    """A piece of advice. `description` says when it applies, and `content` what to do."""

    title: str
    description: str
    content: str
    goals: tuple[str, ...] = ()
    """The goals of the tasks that it came from. They are used for retrieval, and the agent is not shown them."""
    tasks: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """What the agent finds in `session.skills`."""
        return f"{self.title}: {self.description}\n{self.content}".strip()


def digest_of(skills: Iterable[Skill]) -> str:
    """A hash of everything that affects what an agent is shown. The order of the skills does not."""
    data = sorted([skill.title, skill.description, skill.content, *skill.goals] for skill in skills)
    return hashlib.blake2b(json.dumps(data).encode(), digest_size=6).hexdigest()
