"""Real bubblewrap. The files, the keys and the server that a command must not reach are all made here."""

import gc
import random
import shlex
import socket
import subprocess
import sys
import tempfile
from functools import partial

import pytest
from docs_examples import blocks
from engines import children, eventually, require_bubblewrap, running
from hypothesis import given
from hypothesis import strategies as st

from envrig.core.errors import EpisodeError
from envrig.sandbox.workspace import Limits, Python, Workspace
from envrig.sandbox.workspace._shell import Answer

Bubbled = partial(Workspace, engine="bubblewrap")
PYTHON = f"{shlex.quote(sys.executable)} -IS -c"


@pytest.fixture(autouse=True)
def _leaves_nothing(tmp_path_factory, monkeypatch):
    require_bubblewrap()
    scratch, before = tmp_path_factory.mktemp("scratch"), children()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert children() <= before
    assert not list(scratch.iterdir())


def with_python(**limits):
    return Bubbled(read_only=Python.own().folders, limits=Limits(**limits))


def nap():
    """An argument for `sleep` that no other process has."""
    return f"600.{random.SystemRandom().getrandbits(48)}"


def test_files_last_between_commands_and_the_shell_does_not():
    with Bubbled() as workspace:
        first = workspace.run("mkdir a && cd a && echo kept > f; export X=1; echo out; echo err >&2; cat; exit 3")
        assert str(first) == "out\nerr\n[Exit code 3.]"
        assert workspace.run('cat a/f; pwd; echo "[$X]"').output == "kept\n/sandbox\n[]\n"
        assert str(workspace.run("true")) == "[No output.]"


def test_any_text_is_a_command_and_any_bytes_are_a_file():
    data = bytes(range(256)) * 2000
    with Bubbled() as workspace:
        assert workspace.run(f"echo '{'é' * 200_000}' | wc -c").output == "400001\n"
        assert workspace.run("echo a\0b \ud800; printf '\\xff'").output == "ab ?\n\ufffd"
        assert workspace.run("echo 'unclosed").exit_code == 2
        assert workspace.write("new/it's $(a) file", data)
        assert workspace.read("new/it's $(a) file") == data
        assert workspace.read("new/it's $(a) file", len(data) - 1) is None
        workspace.run("mkfifo pipe")
        assert [workspace.read(name) for name in ("missing", "new", "pipe")] == [None] * 3


def test_there_is_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server, Bubbled() as workspace:
        connect = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert subprocess.run(["bash", "-c", connect], check=False).returncode == 0
        assert "Connection refused" in workspace.run(connect).output
        assert workspace.run("tail -n +2 /proc/net/route").output == ""


def test_the_users_files_keys_and_processes_are_out_of_sight(tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("private")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    with with_python() as workspace:
        assert [workspace.run(f"test -e {path}").exit_code for path in (tmp_path / "notes", __file__)] == [1, 1]
        variables = workspace.run("env; cat /proc/*/environ /proc/*/cmdline").output
        assert "HOME=/tmp\n" in variables
        assert "made-up-key" not in variables
        assert len(workspace.run("ls -d /proc/[0-9]*").output.split()) < 10
        workspace.run(f"ln -s {tmp_path / 'notes'} link")
        assert workspace.read("link") is None
        assert workspace.write("link", b"changed")
    assert (tmp_path / "notes").read_text() == "private"


def test_what_is_shown_cannot_be_changed_and_its_private_parts_are_empty(tmp_path, monkeypatch):
    for name in "open", "gold.txt", "gold/a", "project/.env":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"text of {name}\n")
    monkeypatch.chdir(tmp_path / "project")
    with Bubbled(read_only={"/data": tmp_path}, private=[tmp_path / "gold", tmp_path / "gold.txt"]) as workspace:
        assert workspace.run("grep -rhs text /data").output == "text of open\n"
        assert workspace.run("touch /data/open /data/new /new").output.count("Read-only file system") == 3


def test_a_reset_returns_to_the_prepared_files(tmp_path):
    (tmp_path / "code").write_text("first")
    with Bubbled(prepared=tmp_path, setup="echo ready > made") as one, Bubbled(prepared=tmp_path) as other:
        assert one.run("echo second > code && rm made && touch new /tmp/new").exit_code == 0
        assert other.read("code") == b"first"
        one.reset()
        assert one.run("cat code made; ls; ls /tmp").output == "firstready\ncode\nmade\n"
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("code", "first")]


def test_a_setup_that_fails_is_an_error():
    with pytest.raises(EpisodeError, match="could not be set up: no such luck"):
        Bubbled(setup="echo no such luck; false").run("true")


def test_long_output_loses_its_middle():
    with Bubbled(limits=Limits(output=8)) as workspace:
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


def test_background_processes_end_with_their_command():
    seconds = nap()
    with Bubbled() as workspace:
        started = f"setsid nohup sleep {seconds} >/dev/null & until grep -q ^sleep /proc/$!/comm; do :; done"
        assert workspace.run(started).exit_code == 0
        eventually(lambda: not running(seconds))


@pytest.mark.slow
def test_a_forgotten_workspace_ends():
    before, workspace = children(), Bubbled()
    workspace.run("true")
    started = children() - before
    del workspace
    gc.collect()
    assert started
    assert not started & children()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["sleep 600", "yes", "trap '' TERM INT; sleep 600 & sleep 600"])
def test_a_command_is_stopped_when_its_time_is_up_and_the_files_stay(command):
    with Bubbled(limits=Limits(output=100)) as workspace:
        workspace.write("kept", b"work")
        result = workspace.run(command, seconds=0.3)
        assert str(result).endswith("[The command was stopped: it ran out of time.]")
        assert len(result.output) < 200
        assert workspace.run("cat kept").output == "work"


@pytest.mark.slow
def test_memory_is_limited_for_one_process_and_for_all_together():
    hold = f"{PYTHON} 'import time; x = b\"x\" * (%d << 20); time.sleep(%d)'"
    with with_python(memory_mb=100) as workspace:
        assert workspace.run(hold % (40, 0)).exit_code == 0
        assert "MemoryError" in workspace.run(hold % (120, 0)).output
        assert workspace.run(f"for n in 1 2 3; do {hold % (40, 600)} & done; wait").stopped == "memory"
        assert workspace.run("echo alive").output == "alive\n"


@pytest.mark.slow
def test_processes_and_disk_are_limited():
    with Bubbled(limits=Limits(processes=20, disk_mb=2)) as workspace:
        assert workspace.run("for n in {1..25}; do sleep 600 & done; wait").stopped == "processes"
        for folder in ".", "/tmp", "/dev/shm":
            filled = workspace.run(f"for n in 1 2 3; do head -c 1M /dev/zero > {folder}/$n; done")
            assert "No space left" in filled.output
        assert not workspace.write("more", b"x" * 100_000)
        assert workspace.run("rm 1 && echo alive").output == "alive\n"


@pytest.mark.slow
def test_a_workspace_ends_when_envrig_is_killed():
    seconds = nap()
    code = f"from envrig.sandbox.workspace import *; Workspace(engine='bubblewrap').run('sleep {seconds}', seconds=600)"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        try:
            eventually(lambda: running(seconds))
        finally:
            parent.kill()
    eventually(lambda: not running(seconds))


@pytest.mark.slow
def test_it_works_for_a_user_who_is_not_root():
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


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "project").mkdir()
    (tmp_path / "project/notes.txt").write_text("first")
    exec(blocks("docs/extending/parts.md#A workspace in your environment", "python")[0], {})
    assert capsys.readouterr().out == "42\n[Exit code 3.]\nb'first'\n"
