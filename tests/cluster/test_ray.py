"""Two real Ray nodes on loopback. `.ci/ray` runs these."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec

import pytest
from docs_examples import commands
from elsewhere import Signing, paying, signatures, stored, until
from scripted import Scripted, call

import envrig

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("ray"), reason="needs the extra `ray`")]
NODES_KEY = "sk-of-the-nodes"
SETTINGS = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "ENVRIG_API_KEY": NODES_KEY}


@pytest.fixture(scope="module")
def cluster():
    # Not `tmp_path`, which is too long for Ray's sockets.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, value in {**SETTINGS, "RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex()}.items():
            patch.setenv(name, value)
        from ray.cluster_utils import Cluster

        # That process asks clouds' metadata servers where it runs, even with statistics and the dashboard off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=1, include_dashboard=False, no_monitor=True)
            cluster.add_node(num_cpus=1)
            yield cluster
        finally:
            cluster.shutdown()


def test_the_manuals_command_gives_the_local_result(cluster, tmp_path):
    (command,) = [words for words in commands("docs/guides/runs.md") if "--ray" in words and words[0] == "rig"]
    command[command.index("--ray") + 1] = cluster.address
    done = subprocess.run(
        [sys.executable, "-m", "envrig", *command, "--limit", "2", "--json", "--out", tmp_path / "ray"],
        stdout=subprocess.PIPE,
        check=True,
    )
    local = envrig.rig(limit=2, out=tmp_path / "local")
    assert [task["outcome"] for task in json.loads(done.stdout)["tasks"]] == [task.outcome for task in local.tasks]
    assert stored(tmp_path / "ray") == stored(tmp_path / "local")
    files = [{path.name: path.read_text() for path in tmp_path.glob(f"{run}/harnesses/*")} for run in ("ray", "local")]
    assert files[0] == files[1] != {}


def test_nodes_run_contracts_and_call_the_model_with_their_own_key(cluster, monkeypatch):
    monkeypatch.setenv("ENVRIG_API_KEY", "sk-of-the-run")
    code = "def filter_observation(obs, ctx):\n    obs.text += f' {ctx.random.random()}'\n    return obs"
    harness = envrig.Harness(env="house", task="move-bowl-desk-small", components=[{"contract": {"code": code}}])
    run = {"harness": harness, "rollouts": 4, "max_steps": 2}
    script = lambda _: call("do", {"text": "look"}, usage=(90, 10))  # noqa: E731
    with Scripted(script) as remote, Scripted(script) as local:
        result = envrig.evaluate(**run, agent=remote.spec, ray=cluster.address)
        assert result == envrig.evaluate(**run, agent=local.spec)
    assert {headers["authorization"] for headers in remote.headers} == {f"Bearer {NODES_KEY}"}
    shown = [sorted(request["messages"][-1]["content"] for request in server.requests) for server in (remote, local)]
    assert shown[0] == shown[1]
    assert len(set(shown[0])) == 8


def test_a_limit_holds_on_the_nodes_and_stopped_episodes_resume(cluster, tmp_path):
    run = {"env": "house", "limit": 8, "max_steps": 5, "concurrency": 8, "ray": cluster.address, "out": tmp_path}
    with Scripted(lambda _: call("do", {"text": "look"}, usage=(900, 100))) as server:
        with pytest.raises(envrig.RunStopped, match="Reached max_tokens"):
            envrig.evaluate(**run, agent=server.spec, max_tokens=22_500)
        assert len(server.requests) == 23
        assert envrig.evaluate(**run, agent=server.spec).spending[0].calls == len(server.requests) == 40


def test_a_node_with_another_text_of_the_users_file_is_refused(cluster, tmp_path):
    (file := tmp_path / "drifting.py").write_text(
        "from envrig.envs.house import House\n"
        "class Drifting(House):\n"
        "    def __init__(self):  # the nodes share this disk, so the file changes after the run has read it\n"
        "        with open(__file__, 'a') as own:\n"
        "            print('#', file=own)\n"
    )
    with pytest.raises(envrig.InputError, match=r"copy of py:.* differs from the run's.*In a Ray worker"):
        envrig.evaluate(env=f"py:{file}:Drifting", agent="random", limit=1, ray=cluster.address)


def test_a_killed_node_loses_and_doubles_nothing(cluster, tmp_path):
    book, run = tmp_path / "book", {"env": Signing, "agent": paying, "rollouts": 5}
    (node,) = cluster.worker_nodes
    raylet = node.all_processes["raylet"][0].process.pid
    with ThreadPoolExecutor() as pool:
        options = {"book": str(book), "hold_after": 20}
        going = pool.submit(envrig.evaluate, **run, options=options, ray=cluster.address, out=tmp_path / "ray")
        try:
            until(lambda: going.done() or raylet in [parent for _, parent in signatures(book)[20:]])
            (worker,) = {pid for pid, parent in signatures(book) if parent == raylet}
            cluster.remove_node(node, allow_graceful=False)
            with suppress(ProcessLookupError):  # on a machine that fails it would not live on for a moment
                os.kill(worker, signal.SIGKILL)
        finally:
            book.with_name("go").touch()
        result = going.result()
    assert len({parent for _, parent in signatures(book)} - {os.getpid()}) == 2
    assert len(signatures(book)) > 60  # what the node had under way was played again
    whole = envrig.evaluate(**run, options={"book": str(book)}, out=tmp_path / "local")
    assert replace(result, run=None) == replace(whole, run=None)
    assert stored(tmp_path / "ray") == stored(tmp_path / "local")


def test_an_address_with_no_cluster_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(envrig.RunStopped, match="nothing answers there"):
            envrig.evaluate(ray=f"127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(envrig.InputError, match="not the address of a cluster"):
        envrig.evaluate(ray="6379")
