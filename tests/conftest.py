import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data and cases. CI must have it; elsewhere its tests skip."""
    folder = Path(os.environ.get("ENVRIG_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        (pytest.fail if os.environ.get("ENVRIG_TEST_ALL") else pytest.skip)(f"no outside data in {folder}")
    return folder


@pytest.fixture(scope="session")
def alfworld_dir(shared, tmp_path_factory):
    """The folder that holds json_2.1.1."""
    folder = tmp_path_factory.mktemp("alfworld")
    with tarfile.open(shared / "data/alfworld/alfworld-json_2.1.1-subset.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
