import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from envrig.cli import main


def test_init_overwrites_nothing_and_writes_nothing_beside_a_clash(tmp_path, capsys):
    (tmp_path / "my_agent.py").write_text("mine")
    assert main(["init", str(tmp_path)]) == 2
    assert "my_agent.py exists" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"my_agent.py": "mine"}


def test_a_folder_that_cannot_be_made_is_bad_input(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["init", str(tmp_path / "file" / "new")]) == 2
    assert "Cannot write into" in capsys.readouterr().err


@pytest.mark.slow
def test_the_commands_that_init_prints_work(tmp_path, capsys):
    assert main(["init", str(tmp_path / "my project"), "--json"]) == 0
    commands = "\n".join(json.loads(capsys.readouterr().out)["next"])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["sh", "-ec", commands], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "4 rigged" in done.stdout
    assert "no_retry" in done.stdout
    assert "3 passed" in done.stdout
