"""The commands sent to Docker and Podman, and the refusals. Each test makes a stand-in for the engine."""

import json
import shutil
import socketserver
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler

import pytest
from engines import StandIn, require_bubblewrap

from envrig import InputError
from envrig.core.errors import EpisodeError
from envrig.sandbox.workspace import Limits, Workspace

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins need Linux")
LIMITS = Limits(memory_mb=300, disk_mb=20, processes=50)


@pytest.fixture
def only(tmp_path, monkeypatch):
    """Leaves a stand-in as the one program on the PATH."""

    def install(name="docker", **faults):
        engine = StandIn(tmp_path / name, name, faults=faults)
        monkeypatch.setenv("PATH", str(engine.folder))
        return engine

    return install


def test_with_no_engine_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"needs bubblewrap, Docker or Podman\. .* sudo apt install bubblewrap\.$"):
        Workspace()
    with pytest.raises(InputError, match=r"needs Docker or Podman to run an image\. Install one"):
        Workspace(image="any")
    with pytest.raises(InputError, match="choose from auto, bubblewrap, docker, podman"):
        Workspace(engine="none")


def test_an_engine_that_does_not_start_is_named_with_its_complaint(only):
    bwrap = only(info="Cannot connect").folder / "bwrap"
    bwrap.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n")
    bwrap.chmod(0o755)
    with pytest.raises(InputError) as refusal:
        Workspace()
    assert "bubblewrap is installed but does not start: bwrap: No permissions" in str(refusal.value)
    assert "docker is installed but does not start: Cannot connect." in str(refusal.value)


def test_an_image_that_cannot_be_fetched_is_refused_with_the_command_to_try(only):
    only(image="No such image", pull="manifest unknown")
    with pytest.raises(InputError, match=r"lost:1 could not be fetched \(manifest unknown\)\. Try: .* pull lost:1"):
        Workspace(image="lost:1").run("true")


def test_a_container_that_fails_is_an_error_and_is_removed(only):
    engine = only(run="exec format error")
    with pytest.raises(EpisodeError, match="did not start: exec format error"):
        Workspace(image="any").run("true")
    assert engine.calls("rm") == [{"verb": "rm", "words": ["--force", engine.calls("run")[0]["name"]]}]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["docker", "podman"])
def test_a_container_is_cut_off_and_limited_and_a_reset_starts_another(only, name):
    require_bubblewrap()
    engine = only(name)
    with Workspace(image="some/image:1", limits=LIMITS, variables={"PATH": "/usr/bin:/bin"}) as workspace:
        assert workspace.run("touch made; ls").output == "made\n"
        workspace.reset()
        assert workspace.run("ls").output == ""
    first, second = engine.calls("run")
    assert first["name"] != second["name"]
    wanted = {"image": "some/image:1", "rm": True, "interactive": True, "network": "none", "mount": []}
    wanted |= {"memory": "300m", "memory_swap": "300m", "pids_limit": "100", "cap_drop": ["ALL"]}
    assert {key: first[key] for key in wanted} == wanted
    assert not engine.calls("pull")


class _Daemon(BaseHTTPRequestHandler):
    """Enough of the Engine API for the client to get as far as describing its container."""

    def do_GET(self):
        self._answer(200, {})

    def do_POST(self):
        self.server.created.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self._answer(500, {"message": "this daemon starts nothing"})

    do_DELETE = do_GET

    def do_HEAD(self):
        self._answer(200, None)

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Api-Version", "1.50")
        self.end_headers()
        self.wfile.write(b"" if body is None else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def created(tmp_path, monkeypatch):
    """The containers that Docker's real client asks a made-up daemon for."""
    if not shutil.which("docker"):
        pytest.skip("needs Docker's client")
    (tmp_path / "config.json").write_text('{"proxies": {"default": {"httpProxy": "http://me:made-up@proxy.invalid"}}}')
    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/s", _Daemon) as daemon:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/s")
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        for name in "DOCKER_CONTEXT", "DOCKER_TLS_VERIFY":
            monkeypatch.delenv(name, raising=False)
        daemon.created = []
        threading.Thread(target=daemon.serve_forever, args=(0.01,), daemon=True).start()
        yield daemon.created
        daemon.shutdown()


@pytest.mark.slow
def test_dockers_own_client_reads_the_command_as_meant(created, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    odd = tmp_path / 'a,b "c"'
    (odd / "gold").mkdir(parents=True)
    for image in "some/image:1", None:
        with pytest.raises(EpisodeError, match="this daemon starts nothing"):
            Workspace(
                engine="docker", image=image, limits=LIMITS, read_only={"/data": odd}, private=[odd / "gold"]
            ).run("true")
    assert [body["Image"] for body in created] == ["some/image:1", "docker.io/library/debian:stable-slim"]
    for body in created:
        host = body["HostConfig"]
        assert (body["OpenStdin"], body["StdinOnce"], body["Tty"], host["AutoRemove"]) == (True, True, False, True)
        assert (body["Entrypoint"], body["WorkingDir"], host["Init"]) == (["/bin/bash"], "/sandbox", False)
        assert (host["NetworkMode"], host["Privileged"], host["Binds"]) == ("none", False, None)
        assert (host["Memory"], host["MemorySwap"], host["PidsLimit"]) == (300 << 20, 300 << 20, 100)
        assert (host["CapDrop"], host["SecurityOpt"]) == (["ALL"], ["no-new-privileges"])
        assert (host["Tmpfs"]["/tmp"], host["Tmpfs"]["/data/gold"]) == ("rw,exec,size=20m", "ro")
        assert {"Type": "bind", "Source": str(odd), "Target": "/data", "ReadOnly": True} in host["Mounts"]
        assert all(mount["ReadOnly"] for mount in host["Mounts"])
        assert "made-up" not in json.dumps(body)
    assert [body["HostConfig"]["ReadonlyRootfs"] for body in created] == [False, True]
