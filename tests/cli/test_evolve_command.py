import json
from pathlib import Path

import post
import pytest

from envrig.cli import main

POST = ["--env", f"py:{post.__file__}:Post"]
RECIPES = sorted((Path(__file__).parents[2] / "recipes").glob("*.yaml"))
CONFIG = "format: 1\nseeds: 2\nsteps: 200\nheld_out: [test]\nsolutions: false\ncheckpoints: 1\n"


@pytest.fixture
def evolve(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*args):
        code = main(["evolve", *map(str, args)])
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in args and out else out, err

    return run


@pytest.mark.slow
def test_the_command_line_wins_over_the_file(evolve):
    Path("c.yaml").write_text(CONFIG)
    code, result, _ = evolve(*POST, "--config", "c.yaml", "--steps", 100, "--json")
    assert (code, result["seeds"], result["solutions"], result["spent"]["rigged"]["agent_steps"]) == (0, 2, False, 100)
    for arm in ("none", "original", "rigged"):
        standing = result["arms"][arm]["test"]
        assert standing["interval"][0] <= standing["success_rate"] < standing["interval"][1]
        assert standing["mean_steps"] > 0
    code, table, _ = evolve(*POST, "--config", "c.yaml", "--solutions")
    assert "rigged - original" in table
    assert "help is cut from solution()" in table


def test_a_file_as_people_save_it_means_the_same(evolve):
    Path("clean.yaml").write_text(CONFIG)
    typed = (
        "Format: 1\r\n\r\nSEEDS: '2'\r\nsteps: 200\r\nheld-out: test\r\nsolutions: No\r\ncheckpoints: 1\r\nlimit:\r\n"
    )
    Path("typed.yaml").write_bytes(typed.encode("utf-8-sig"))
    assert evolve(*POST, "--config", "typed.yaml", "--json")[1] == evolve(*POST, "--config", "clean.yaml", "--json")[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds: 2", "line 1: `format` is missing"),
        ("format: 2", "Upgrade"),
        ("format: 1\nstep: 2", "line 2: `step` is no setting. Did you mean `steps`?"),
        ("format: 1\n\nsteps: many", "line 3: `steps` is 'many'"),
        ("format: 1\nsteps: true", "line 2: `steps` is True"),
        ("format: 1\nheld-out: a\nheld_out: b", "line 3: `held_out` is given twice"),
        ("- format", "holds no settings"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(evolve, text, message):
    Path("c.yaml").write_text(text)
    code, _, err = evolve("--config", "c.yaml")
    assert code == 2
    assert "c.yaml" in err
    assert message in err


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_runs_on_an_environment_of_the_users_own(evolve, recipe):
    smaller = ["--held-out", "test", "--steps", 60, "--max-steps", 6]
    code, result, _ = evolve(*POST, "--config", recipe, *smaller, "--json")
    assert (code, result["seeds"], result["solutions"]) == (0, 3, False)


def test_a_dry_run_trains_nothing(evolve):
    code, estimate, _ = evolve(*POST, "--dry-run", "--json")
    assert (code, estimate["tasks"], estimate["roles"]) == (0, 28, [])
    assert not Path("runs").exists()


@pytest.mark.slow
def test_with_no_options_rigging_wins_on_house(evolve):
    code, result, _ = evolve("--json")
    assert code == 0
    assert result["differences"]["rigged-original"]["held_out"]["interval"][0] > 0
