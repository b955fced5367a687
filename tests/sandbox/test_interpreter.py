import os
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from envrig.core.errors import EpisodeError
from envrig.sandbox.interpreter import MAX_WORKERS, CodeError, Interpreter

DRAW = "import random\ndraws.append((random.random(), hash('a'), list({'a', 'b', 'c'})))\nstr(draws)"


def begun(seed):
    interpreter = Interpreter(seed)
    interpreter.run("draws = []")
    return interpreter


def third_draw(seed):
    interpreter = begun(seed)
    return [interpreter.run(DRAW) for _ in range(3)][-1]


def test_interleaved_interpreters_share_a_few_workers_and_behave_as_if_alone():
    interpreters, pids = [begun(seed % 2) for seed in range(4 * MAX_WORKERS)], set()
    for _ in range(3):
        draws = [interpreter.run(DRAW) for interpreter in interpreters]
        pids |= {one._session.worker_pid for one in interpreters if one._session}
    assert draws == [third_draw(0), third_draw(1)] * (2 * MAX_WORKERS)
    assert len(pids) <= MAX_WORKERS


def test_more_threads_than_workers_all_finish():
    with ThreadPoolExecutor(4 * MAX_WORKERS) as threads:
        draws = list(threads.map(third_draw, [0] * 200, timeout=120))
    assert set(draws) == {third_draw(0)}


def test_an_error_names_its_call_and_line_even_after_a_snapshot():
    interpreter = begun(0)
    interpreter.run("def fail():\n    1 / 0")
    with pytest.raises(CodeError, match="ZeroDivisionError") as caught:
        Interpreter(0, interpreter.snapshot()).run("fail()")
    assert caught.value.frames == ((2, 1), (1, 2))


def test_failures_use_up_no_workers():
    for _ in range(2 * MAX_WORKERS):
        with pytest.raises(CodeError):
            Interpreter().run("1 / 0")
    assert Interpreter().run("1 + 1") == 2


@pytest.mark.parametrize("crowd", [0, MAX_WORKERS])
def test_a_killed_worker_breaks_only_its_own_episode(crowd):
    victim, other = begun(0), begun(0)
    os.kill(victim._session.worker_pid, signal.SIGKILL)
    for seed in range(crowd):
        begun(seed)
    with pytest.raises(EpisodeError, match="worker process died"):
        victim.run("draws")
    assert other.run("draws") == []


@pytest.mark.skipif(sys.platform != "linux", reason="waits on a pidfd")
@pytest.mark.parametrize("killed", [False, True])
def test_no_worker_outlives_its_process(killed):
    script = (
        "from envrig.sandbox.interpreter import Interpreter\n"
        "one = Interpreter(); one.run('1'); print(one._session.worker_pid, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        worker = os.pidfd_open(int(parent.stdout.readline()))
        if killed:
            parent.kill()
        parent.communicate(b"\n")
    assert parent.returncode == (-signal.SIGKILL if killed else 0)
    assert select.select([worker], [], [], 60)[0]
    os.close(worker)
