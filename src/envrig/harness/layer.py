"""What the components have in common."""

from collections.abc import Iterator, Sequence

from envrig.core.env import Env, Wrapper
from envrig.core.episode import Effect, Shown
from envrig.core.types import Observation


class Layer(Wrapper):
    """A wrapper in a harness. A Chain's legs may share an environment, so a stack is closed as a whole."""

    def close(self) -> None:
        for env in {id(env): env for env in _walk(self)}.values():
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


def blocked(answer: Observation) -> bool:
    return isinstance(answer, Shown) and answer.blocked


def joined(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


def _walk(env: Env) -> Iterator[Env]:
    yield env
    if isinstance(env, Layer):
        for inner in env._beneath():
            yield from _walk(inner)
