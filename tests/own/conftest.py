from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_desk"


@pytest.fixture
def desk():
    return f"py:{EXAMPLE / 'desk.py'}:Desk"


@pytest.fixture
def example():
    """The `py:` address of an object in the support desk's folder."""
    return lambda file, name: f"py:{EXAMPLE / file}:{name}"


@pytest.fixture
def clerk(example):
    return lambda name: example("clerks.py", name)
