"""Input past the limits of docs/reference/formats.md."""

import json
import subprocess
import sys

import pytest
from corridor import Corridor

import envrig
from envrig import Observation

UNDER_A_CAP = """
import contextlib, importlib, io, json, re, resource, sys
from envrig.cli import main

commands = json.loads(sys.argv[1])
for name in {command[0] for command in commands}:
    importlib.import_module(f"envrig.cli.{name}_command")
held = int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (held + 200 * 10**6,) * 2)
for command in commands:
    with contextlib.redirect_stderr(io.StringIO()) as said:
        code = main(command)
    print(json.dumps([code, " ".join(said.getvalue().split())]))
"""
GAME = "json_2.1.1/train/a/b/game.tw-pddl"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
YAML_READERS = [
    ["check", "{}"],
    ["play", "--task", "move-bowl-desk-small", "--actions", "{}"],
    ["evolve", "--config", "{}"],
]
JSON_READERS = [
    ["diagnose", "{}"],
    ["rig", "--limit", "1", "--demos", "{}"],
    ["import", "{}", "--out", "out"],
    ["eval", "--limit", "1", "--agent", "learner:{}"],
    ["play", "--env", "alfworld:.", "--task", "train/a/b"],
]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize(
    ("content", "readers", "words"),
    [
        (None, YAML_READERS + JSON_READERS, ["limit"]),
        ("[" * 100_000, YAML_READERS + JSON_READERS, ["nested", "recursion"]),
        (ALIASES, YAML_READERS, ["limit"]),
    ],
    ids=["8 GB", "nested", "aliases"],
)
def test_a_file_past_a_limit_is_refused_in_little_memory(tmp_path, content, readers, words):
    (file := tmp_path / GAME).parent.mkdir(parents=True)
    with file.open("w") as stream:
        stream.write(content) if content else stream.truncate(8 * 10**9)  # sparse
    commands = [[word.format(GAME) for word in reader] for reader in readers]
    child = [sys.executable, "-c", UNDER_A_CAP, json.dumps(commands)]
    ran = subprocess.run(child, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    file.unlink()
    assert ran.returncode == 0, ran.stderr
    for command, (code, said) in zip(commands, map(json.loads, ran.stdout.splitlines()), strict=True):
        assert (code, "game.tw-pddl" in said, any(word in said for word in words)) == (2, True, True), (command, said)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no /dev/zero")
@pytest.mark.parametrize("read", [envrig.load_harness, envrig.diagnose])
def test_an_endless_device_is_refused(read):
    with pytest.raises(envrig.InputError, match="is a device"):
        read("/dev/zero")


@pytest.mark.parametrize(
    ("characters", "choices", "words"),
    [(2_000_000, 0, None), (0, 50_000, None), (2_000_001, 0, "limit is 2,000,000"), (0, 50_001, "limit is 50,000")],
)
def test_an_observation_past_the_limit_is_an_error_and_no_loss(characters, choices, words):
    class Wordy(Corridor):
        def step(self, action):
            return Observation("x" * characters, ["go"] * choices, done=True)

    result = envrig.evaluate(env=Wordy, task="1-a", agent="random")
    assert (result.episodes, result.errors) == ((0, 1) if words else (1, 0))
    if words:
        with pytest.raises(envrig.EnvrigError, match=words):
            envrig.play(["go"], env=Wordy, task="1-a")
