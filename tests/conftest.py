import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def _no_skipping(report):
    """With ENVRIG_TEST_ALL, as in CI, a test that lacks its data or its package fails."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("ENVRIG_TEST_ALL"):
        report.outcome, report.longrepr = "failed", f"ENVRIG_TEST_ALL forbids this: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skipping((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skipping((yield))


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    """Keeps the marks of passed audits out of the user's cache, and theirs out of the test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def cpython():
    """For tests of authored files that need real CPython."""
    from envrig.sandbox.cpython import why_unavailable

    if reason := why_unavailable():
        pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data and cases. CI must have it; elsewhere its tests skip."""
    folder = Path(os.environ.get("ENVRIG_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no outside data in {folder}")
    return folder


@pytest.fixture(scope="session")
def alfworld_dir(shared, tmp_path_factory):
    """The folder that holds json_2.1.1."""
    folder = tmp_path_factory.mktemp("alfworld")
    with tarfile.open(shared / "data/alfworld/alfworld-json_2.1.1-subset.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
