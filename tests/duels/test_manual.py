import pytest
from docs_examples import blocks, commands
from duels.players import model, specs
from scripted import Scripted

import envrig
from envrig.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_cache")]
NAMES = ("MODEL_A", "MODEL_B", "MODEL_C")


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Scripted(model()) as server:
        yield dict(zip(NAMES, specs(server, "a", "b", "c"), strict=True))


def test_the_commands_run(models, capsys):
    for command in commands("docs/guides/duels.md#Duels"):
        assert main([models.get(word, word) for word in command]) == 0
    printed = capsys.readouterr().out
    assert "Use them with --env authored:hotel" in printed
    assert "c@server (self)" in printed


def test_the_python_example_runs(models, capsys):
    exec(blocks("docs/guides/duels.md#Duels", "python")[0], {"envrig": envrig, **models})
    assert capsys.readouterr().out.startswith("1 [('a@server', 'a@server', 0.0)")


def test_the_generated_arm_runs(models, capsys):
    (command,) = (command for command in commands("docs/guides/train.md") if "--generated" in command)
    assert main(command) == 0
    assert "rigged - generated" in capsys.readouterr().out
