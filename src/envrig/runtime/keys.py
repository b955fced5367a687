"""The key under which a run stores an episode."""

from typing import NamedTuple, Self


class EpisodeKey(NamedTuple):
    """Identifies an episode within a run. Stored runs and seeds depend on the text of `id`, so it must not change."""

    harness: str
    """A `harness_id`."""
    purpose: str
    number: int | str
    variant: str = ""
    """See `NamedAgent.variant`."""

    @property
    def id(self) -> str:
        return f"{self.harness}/{self.stored_purpose}/{self.number}"

    @property
    def stored_purpose(self) -> str:
        """The value of the store's `purpose` column."""
        return f"{self.purpose}@{self.variant}" if self.variant else self.purpose

    @classmethod
    def parse(cls, episode_id: str) -> Self:
        """Read a stored `id`. The number stays text, since a server's episodes are numbered like "2.15"."""
        harness, stored_purpose, number = episode_id.split("/", 2)
        purpose, _, variant = stored_purpose.partition("@")
        return cls(harness, purpose, number, variant)
