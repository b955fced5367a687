"""What a kit contract is."""

from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from envrig.harness.rules import Rules

Message: TypeAlias = Annotated[str, Field(max_length=5_000)]


class Kit(BaseModel, Rules):
    """A ready contract. Its fields are its parameters; what it remembers is in `ctx`, so episodes share one."""

    model_config = ConfigDict(frozen=True, extra="forbid")
