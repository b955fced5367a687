import json

import pytest

from envrig.envs.alfworld import open_alfworld


@pytest.fixture
def env(alfworld_dir):
    return open_alfworld(alfworld_dir)


@pytest.fixture(scope="session")
def mug():
    """Put a clean mug in the coffee machine."""
    return "valid_unseen/pick_clean_then_place_in_recep-Mug-None-CoffeeMachine-10/trial_T20190907_221208_560499"


@pytest.fixture
def edited(alfworld_dir, mug, tmp_path):
    """Saves the mug game in a folder of its own, with fields replaced by values or by functions of the old ones."""

    def edit(**changes):
        game = json.loads((alfworld_dir / "json_2.1.1" / mug / "game.tw-pddl").read_text())
        game |= {key: change(game[key]) if callable(change) else change for key, change in changes.items()}
        path = tmp_path / "json_2.1.1" / mug / "game.tw-pddl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(game))
        return path

    return edit
