import json
import re
import shutil
from pathlib import Path

import pytest
from corridor import Corridor, careless

import envrig

V1 = Path(__file__).parents[1] / "formats/v1"
FAULTS = """() => {
  for (const fold of document.querySelectorAll("details.card")) fold.setOpen(true);
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());
  const texts = (nodes) => nodes.map((node) => node.textContent);
  const isOff = (node) => node.getBoundingClientRect().left < 0 || node.getBoundingClientRect().right > innerWidth;
  const fontSize = (node) => parseFloat(getComputedStyle(node).fontSize) * node.getScreenCTM().a;
  const isCut = (node) => node.scrollWidth > node.clientWidth + 1;
  return {
    checked: Math.min(shown("td").length, shown("svg text").length),
    offScreen: texts(shown("td, svg text, nav a, pre").filter(isOff)),
    tiny: texts(shown("svg text").filter((node) => fontSize(node) < 11)),
    cut: texts(shown("html, .weakness li, .weakness li div, .scroll, td, .episode").filter(isCut)),
  };
}"""


@pytest.fixture(scope="session")
def data_of():
    """What a report's page is laid out from."""

    def read(folder):
        page = (folder / "report.html").read_text(encoding="utf-8")
        return json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])

    return read


@pytest.fixture(scope="session")
def layout_faults():
    """By kind of fault, a page's texts that are off the screen, too small or cut off."""

    def find(page):
        faults = page.evaluate(FAULTS)
        assert faults.pop("checked") > 0
        return {kind: texts for kind, texts in faults.items() if texts}

    return find


@pytest.fixture(scope="session")
def rigged(tmp_path_factory):
    """A `rig` run's folder and result."""
    out = tmp_path_factory.mktemp("rigged")
    return out, envrig.rig(env=Corridor, agent=careless, task=["8-a", "9-b", "2-c"], max_rollouts=60, out=out)


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The runs of the first release, with reports."""
    folder = Path(shutil.copytree(V1, tmp_path_factory.mktemp("stored") / "v1"))
    for command in ("rig", "evolve", "duel"):
        envrig.write_report(folder / command)
    return folder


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

    def open_report(folder, place="", **settings):
        contexts.append(browser.new_context(offline=True, **settings))
        page, address = contexts[-1].new_page(), (folder / "report.html").as_uri()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.partition("#")[0] == address or troubles.append(request.url))
        page.goto(address + place)
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert troubles == []
