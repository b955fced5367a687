"""envrig's exceptions."""


class EnvrigError(Exception):
    """Base of the errors that envrig raises on purpose."""


class InputError(EnvrigError):
    """Wrong use or bad input. The message says where, what and what next."""


class RunStopped(EnvrigError):
    """The run cannot go on (a wrong key, a spent budget). What finished is kept, and the same command resumes."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result
        """What the command had found so far, in the form that it returns."""


class EpisodeError(EnvrigError):
    """One episode broke for a reason that is not the agent's skill, so it stays out of every rate."""


class EnvLost(EpisodeError):
    """An environment hung or its process died, so the instance cannot be used again."""


class ContractError(EpisodeError):
    """A contract failed. `kind` is "invalid" if it did not load and "crash" if a hook went wrong."""

    def __init__(self, message: str, kind: str = "crash") -> None:
        super().__init__(message)
        self.kind = kind


class StageError(EpisodeError):
    """A Stage could not play all its actions. `solved` is true if it ended the episode by winning it."""

    def __init__(self, message: str, solved: bool = False) -> None:
        super().__init__(message)
        self.solved = solved
