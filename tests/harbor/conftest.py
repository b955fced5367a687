import pytest

SOLVE = "echo 42 > answer"
TESTS = '[ "$(cat answer)" = 42 ]; echo $(($? == 0)) > /logs/verifier/reward.txt'


@pytest.fixture
def make_task(tmp_path):
    """Writes a task under tmp_path/tasks. `files` adds or replaces files, and None leaves one out."""

    def make(name="answer", settings="", solve=SOLVE, tests=TESTS, files=None):
        folder = tmp_path / "tasks" / name
        usual = {
            "instruction.md": "Write 42 to the file named answer.\n",
            "task.toml": f'schema_version = "1.4"\n{settings}\n',
            "environment/Dockerfile": "FROM localhost/envrig-base\nWORKDIR /app\n",
            "solution/solve.sh": solve and f"#!/bin/bash\n{solve}\n",
            "tests/test.sh": f"#!/bin/bash\n{tests}\n",
        }
        for path, text in (usual | (files or {})).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            if text is not None:
                (folder / path).write_bytes(text.encode())
        return folder

    return make
