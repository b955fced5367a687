import json
import re
import shutil

import pytest


@pytest.fixture(scope="session")
def data_of():
    """What a report's page is laid out from."""

    def read(folder):
        page = (folder / "report.html").read_text(encoding="utf-8")
        return json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])

    return read


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Opens a run's report. A script's error, a dialog or a request for anything but the file fails the test."""
    contexts, troubles = [], []

    def open_report(folder, **settings):
        contexts.append(browser.new_context(offline=True, **settings))
        page, address = contexts[-1].new_page(), (folder / "report.html").as_uri()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == address or troubles.append(request.url))
        page.goto(address)
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert troubles == []
