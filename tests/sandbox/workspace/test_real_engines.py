"""Real bubblewrap and Podman. The files, the keys and the server that a command must not reach are all made here."""

import gc
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest
from docs_examples import blocks
from engines import children, containers, eventually, require_bubblewrap, require_podman, running
from hypothesis import given
from hypothesis import strategies as st

from envrig.core.errors import EpisodeError, InputError
from envrig.sandbox.workspace import Limits, Python, Workspace
from envrig.sandbox.workspace._shell import Answer

PYTHON = f"{shlex.quote(sys.executable)} -IS -c"


PODMAN = pytest.param("podman", marks=[pytest.mark.slow, pytest.mark.podman])
only_bubblewrap = pytest.mark.parametrize("engine", ["bubblewrap"], indirect=True)
only_podman = pytest.mark.parametrize("engine", [PODMAN], indirect=True)


@pytest.fixture(params=["bubblewrap", PODMAN])
def engine(request, tmp_path_factory, monkeypatch):
    """The name of an engine, which must leave nothing behind."""
    require_podman(monkeypatch) if request.param == "podman" else require_bubblewrap()
    scratch, before = tmp_path_factory.mktemp("scratch"), children()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield request.param
    if request.param == "podman":
        eventually(lambda: not containers())
    assert children() <= before
    assert not list(scratch.iterdir())


def with_python(engine, **limits):
    return Workspace(engine=engine, read_only=Python.own().folders, limits=Limits(**limits))


def nap():
    """An argument for `sleep` that no other process has."""
    return f"600.{random.SystemRandom().getrandbits(48)}"


def test_files_last_between_commands_and_the_shell_does_not(engine):
    with Workspace(engine=engine) as workspace:
        first = workspace.run("mkdir a && cd a && echo kept > f; export X=1; echo out; echo err >&2; cat; exit 3")
        assert str(first) == "out\nerr\n[Exit code 3.]"
        assert workspace.run('cat a/f; pwd; echo "[$X]"').output == "kept\n/sandbox\n[]\n"
        assert str(workspace.run("true")) == "[No output.]"


def test_any_text_is_a_command_and_any_bytes_are_a_file(engine):
    data = bytes(range(256)) * 2000
    with Workspace(engine=engine) as workspace:
        assert workspace.run(f"echo '{'é' * 200_000}' | wc -c").output == "400001\n"
        assert workspace.run("echo a\0b \ud800; printf '\\xff'").output == "ab ?\n\ufffd"
        assert workspace.run("echo 'unclosed").exit_code == 2
        assert workspace.write("new/it's $(a) file", data)
        assert workspace.read("new/it's $(a) file") == data
        assert workspace.read("new/it's $(a) file", len(data) - 1) is None
        workspace.run("mkfifo pipe")
        assert [workspace.read(name) for name in ("missing", "new", "pipe")] == [None] * 3


def test_there_is_no_network(engine):
    with socket.create_server(("127.0.0.1", 0)) as server, Workspace(engine=engine) as workspace:
        connect = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert subprocess.run(["bash", "-c", connect], check=False).returncode == 0
        assert "Connection refused" in workspace.run(connect).output
        assert workspace.run("tail -n +2 /proc/net/route").output == ""


def test_the_users_files_keys_and_processes_are_out_of_sight(engine, tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("private")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    with with_python(engine) as workspace:
        assert [workspace.run(f"test -e {path}").exit_code for path in (tmp_path / "notes", __file__)] == [1, 1]
        variables = workspace.run("env; cat /proc/*/environ /proc/*/cmdline").output
        assert "HOME=/tmp\n" in variables
        assert "made-up-key" not in variables
        assert len(workspace.run("ls -d /proc/[0-9]*").output.split()) < 10
        workspace.run(f"ln -s {tmp_path / 'notes'} link")
        assert workspace.read("link") is None
        assert workspace.write("link", b"changed")
    assert (tmp_path / "notes").read_text() == "private"


def test_what_is_shown_cannot_be_changed_and_its_private_parts_are_empty(engine, tmp_path, monkeypatch):
    for name in "open", "gold.txt", "gold/a", "project/.env":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"text of {name}\n")
    monkeypatch.chdir(tmp_path / "project")
    with Workspace(
        engine=engine, read_only={"/data": tmp_path}, private=[tmp_path / "gold", tmp_path / "gold.txt"]
    ) as workspace:
        assert workspace.run("grep -rhs text /data").output == "text of open\n"
        assert workspace.run("touch /data/open /data/new /new").output.count("Read-only file system") == 3


def test_a_reset_returns_to_the_prepared_files(engine, tmp_path):
    (tmp_path / "code").write_text("first")
    with (
        Workspace(engine=engine, prepared=tmp_path, setup="echo ready > made") as one,
        Workspace(engine=engine, prepared=tmp_path) as other,
    ):
        assert one.run("echo second > code && rm made && touch new /tmp/new").exit_code == 0
        assert other.read("code") == b"first"
        one.reset()
        assert one.run("cat code made; ls; ls /tmp").output == "firstready\ncode\nmade\n"
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("code", "first")]


def test_a_setup_that_fails_is_an_error(engine):
    with pytest.raises(EpisodeError, match="could not be set up: no such luck"):
        Workspace(engine=engine, setup="echo no such luck; false").run("true")


def test_long_output_loses_its_middle(engine):
    with Workspace(engine=engine, limits=Limits(output=8)) as workspace:
        result = workspace.run("printf head; head -c 5000000 /dev/zero; printf tail")
        assert (result.output, result.cut) == ("head\n[5000000 bytes left out]\ntail", True)


@given(st.lists(st.binary(max_size=20)), st.integers(1, 40))
def test_the_ends_of_the_output_are_kept_however_it_arrives(chunks, limit):
    answer, whole = Answer(limit), b"".join(chunks)
    for chunk in chunks:
        answer.add(chunk)
    assert whole.startswith(answer.head)
    assert whole.endswith(answer.tail)
    assert len(answer.head + answer.tail) == min(limit, len(whole)) == len(whole) - answer.left_out


def test_background_processes_end_with_their_command(engine):
    seconds = nap()
    with Workspace(engine=engine) as workspace:
        started = f"setsid nohup sleep {seconds} >/dev/null & until grep -q ^sleep /proc/$!/comm; do :; done"
        assert workspace.run(started).exit_code == 0
        eventually(lambda: not running(seconds))


@pytest.mark.slow
def test_a_forgotten_workspace_ends(engine):
    before, workspace = children(), Workspace(engine=engine)
    workspace.run("true")
    started = children() - before
    del workspace
    gc.collect()
    assert started
    assert not started & children()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["sleep 600", "yes", "trap '' TERM INT; sleep 600 & sleep 600"])
def test_a_command_is_stopped_when_its_time_is_up_and_the_files_stay(engine, command):
    with Workspace(engine=engine, limits=Limits(output=100)) as workspace:
        workspace.write("kept", b"work")
        result = workspace.run(command, seconds=0.3)
        assert str(result).endswith("[The command was stopped: it ran out of time.]")
        assert len(result.output) < 200
        assert workspace.run("cat kept").output == "work"


@pytest.mark.slow
@only_bubblewrap
def test_memory_is_limited_for_one_process_and_for_all_together(engine):
    hold = f"{PYTHON} 'import time; x = b\"x\" * (%d << 20); time.sleep(%d)'"
    with with_python(engine, memory_mb=100) as workspace:
        assert workspace.run(hold % (40, 0)).exit_code == 0
        assert "MemoryError" in workspace.run(hold % (120, 0)).output
        assert workspace.run(f"for n in 1 2 3; do {hold % (40, 600)} & done; wait").stopped == "memory"
        assert workspace.run("echo alive").output == "alive\n"


@pytest.mark.slow
@only_bubblewrap
def test_a_command_that_starts_too_many_processes_is_stopped(engine):
    with Workspace(engine=engine, limits=Limits(processes=20)) as workspace:
        assert workspace.run("for n in {1..25}; do sleep 600 & done; wait").stopped == "processes"
        assert workspace.run("echo alive").output == "alive\n"


@only_podman
def test_a_container_limits_memory_and_processes_and_the_agent_plays_on(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with with_python(engine, memory_mb=100, processes=10) as workspace:
        workspace.write("kept", b"work")
        assert workspace.run(f"{PYTHON} 'b\"x\" * (40 << 20)'").exit_code == 0
        assert workspace.run(f"{PYTHON} 'b\"x\" * (120 << 20)'").exit_code == 137
        assert "fork: retry" in workspace.run("for n in {1..25}; do sleep 600 & done; wait", seconds=3).output
        assert workspace.run("cat kept").output == "work"
    assert not list(tmp_path.iterdir())


@only_podman
def test_an_image_is_cut_off_and_a_reset_drops_what_was_written(engine):
    with Workspace(engine=engine, image="localhost/envrig-base", workdir="/home") as workspace:
        assert workspace.run("touch /etc/new && ls /sys/class/net; ulimit -c").output == "lo\n0\n"
        assert workspace.run("grep CapEff /proc/self/status").output.split() == ["CapEff:", f"{2:016}"]
        workspace.reset()
        assert workspace.read("/etc/new") is None


@only_podman
def test_podman_under_the_name_of_docker_is_refused_before_it_shows_a_hidden_folder(engine, tmp_path, monkeypatch):
    (tmp_path / "gold").mkdir()
    (tmp_path / "gold/answer").touch()
    (tmp_path / "docker").symlink_to(shutil.which("podman"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(InputError, match="leaves hidden folders visible"):
        Workspace(engine="docker", read_only={"/data": tmp_path}, private=[tmp_path / "gold"]).run("true")


@pytest.mark.slow
def test_the_disk_is_limited(engine):
    with Workspace(engine=engine, limits=Limits(disk_mb=2)) as workspace:
        for folder in ".", "/tmp", "/dev/shm":
            filled = workspace.run(f"for n in 1 2 3; do head -c 1M /dev/zero > {folder}/$n; done")
            assert "No space left" in filled.output
        assert not workspace.write("more", b"x" * 100_000)
        assert workspace.run("rm 1 && echo alive").output == "alive\n"


@pytest.mark.slow
def test_a_workspace_ends_when_envrig_is_killed(engine):
    seconds = nap()
    code = f"from envrig.sandbox.workspace import *; Workspace(engine='{engine}').run('sleep {seconds}', seconds=600)"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        try:
            eventually(lambda: running(seconds))
        finally:
            parent.kill()
    eventually(lambda: not running(seconds))


@pytest.mark.slow
@only_bubblewrap
def test_it_works_for_a_user_who_is_not_root(engine):
    code = """
import os
from envrig.sandbox.workspace import Limits, Workspace
if os.geteuid() == 0:
    os.chdir("/"), os.setgroups([]), os.setgid(65534), os.setuid(65534)
with Workspace(engine="bubblewrap", limits=Limits(processes=20)) as workspace:
    print(workspace.run("echo kept > f; id -un; grep CapEff /proc/self/status"))
    print(workspace.run("for n in {1..25}; do sleep 600 & done; wait").stopped, workspace.read("f"))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["agent", "CapEff:", "0" * 16, "processes", "b'kept\\n'"], done.stderr


@only_bubblewrap
def test_the_manuals_example_runs(engine, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "project").mkdir()
    (tmp_path / "project/notes.txt").write_text("first")
    exec(blocks("docs/extending/parts.md#A workspace in your environment", "python")[0], {})
    assert capsys.readouterr().out == "42\n[Exit code 3.]\nb'first'\n"
