import threading
from concurrent.futures import ThreadPoolExecutor

from envrig.envs._cached_shell import CachedShell
from envrig.sandbox.workspace import Result


class Clock:
    """Gives another output each time, and waits a little for a second call to overlap with the first."""

    def __init__(self):
        self.calls, self._second = 0, threading.Event()

    def run(self, command):
        self.calls = number = self.calls + 1
        self._second.set() if number > 1 else self._second.wait(0.1)
        return Result(str(number), 0)


def test_episodes_that_run_one_command_at_once_get_one_output():
    clock = Clock()
    with ThreadPoolExecutor(4) as pool:
        outputs = set(pool.map(lambda _: CachedShell(clock, clock, True).run("date").output, range(4)))
    assert (outputs, clock.calls) == ({"1"}, 1)
