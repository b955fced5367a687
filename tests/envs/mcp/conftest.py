import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from envrig.envs.mcp import Mcp

SERVER = Path(__file__).with_name("notes_server.py")
NOTES = """\
command: ${PYTHON} -S ${NOTES_SERVER} .
folder: start
tasks:
  - id: eggs
    goal: Add eggs to the list.
    check: test "$(cat list)" = milk,eggs
    reference:
      - {tool: peek, args: {path: list}}
      - {tool: notes.put, args: {path: /episode/list, text: ",eggs"}}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The current folder, with a list of notes in `start`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setenv("NOTES_SERVER", str(SERVER))
    Path("start").mkdir()
    Path("start/list").write_text("milk")


@pytest.fixture
def write():
    """Writes mcp.yaml: NOTES with `more` at the end, and with each pair of texts replaced."""

    def write(more="", *replacements):
        text = NOTES + more
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        Path("mcp.yaml").write_text(text)
        return "mcp.yaml"

    return write


@pytest.fixture
def opened():
    pytest.importorskip("mcp")
    with ExitStack() as stack:
        yield lambda file: stack.enter_context(closing(Mcp(file)))


@pytest.fixture
def fixtures():
    return Path(__file__).parents[2] / "formats/mcp-v1"


@pytest.fixture
def listening(tmp_path, monkeypatch):
    """The notes server at an address, with the variables that mcp-v1/url.yaml refers to."""
    pytest.importorskip("mcp")
    (folder := tmp_path / "remote").mkdir()
    with subprocess.Popen([sys.executable, SERVER, folder, "--http"], stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("NOTES_PORT", server.stdout.readline().strip())
        monkeypatch.setenv("NOTES_FOLDER", str(folder))
        monkeypatch.setenv("NOTES_TOKEN", "open-sesame")
        yield server
        server.kill()
