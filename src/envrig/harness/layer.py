"""The base class of Stage, Contract and Chain, and helpers for the observations that they pass on."""

from collections.abc import Iterator, Sequence

from envrig.core.env import Env, Wrapper
from envrig.core.episode import Effect, History, Shown
from envrig.core.types import Observation

_OPEN = "_envrig_to_close"


class Layer(Wrapper):
    """A wrapper in a harness. A Chain's legs may share an environment, so a stack is closed as a whole."""

    def close(self) -> None:
        stack = list(_walk(self))
        for env in stack:
            vars(env)[_OPEN] = True
        for env in stack:
            if not vars(env).pop(_OPEN, False):  # a shared environment comes up once for each leg
                continue
            if isinstance(env, Layer):
                env._release()
            else:
                env.close()

    def _beneath(self) -> Sequence[Env]:
        return (self._env,)

    def _release(self) -> None:
        """Free what this layer alone holds."""


def staged(opening: Observation) -> tuple[Effect, ...]:
    """What Stages played during the reset that gave this observation."""
    return opening.effects if isinstance(opening, Shown) else ()


def history_of(opening: Observation) -> History | None:
    return opening.history if isinstance(opening, Shown) else None


def true_openings(opening: Observation) -> tuple[str, ...]:
    """The original environment's text in the reset that gave this observation."""
    return opening.true_openings if isinstance(opening, Shown) else (opening.text,)


def legs_opened(answer: Observation) -> tuple[str, ...]:
    """The original opening text of each leg that a Chain opened during the step that gave this answer."""
    return answer.true_openings if isinstance(answer, Shown) else ()


def as_text(history: History) -> str:
    """A transcript, for agents that read only the observation."""
    turns = (joined(f"> {a}\n{seen.text}", f"New goal: {seen.goal}" if seen.goal else "") for a, seen in history.turns)
    return joined(history.opening.text, "Your turns so far:", *turns)


def blocked(answer: Observation) -> bool:
    return isinstance(answer, Shown) and answer.blocked


def joined(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


def _walk(env: Env) -> Iterator[Env]:
    yield env
    if isinstance(env, Layer):
        for inner in env._beneath():
            yield from _walk(inner)
