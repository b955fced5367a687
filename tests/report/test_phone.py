"""The page at a width of 390 pixels, in real Chromium."""

import pytest

pytestmark = pytest.mark.slow
PHONE = {"viewport": {"width": 390, "height": 800}}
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


@pytest.mark.parametrize("command", ["rig", "evolve", "duel"])
def test_nothing_is_cut_off_off_screen_or_too_small(command, rigged, stored, visit):
    faults = visit(rigged[0] if command == "rig" else stored / command, **PHONE).evaluate(FAULTS)
    assert faults.pop("checked") > 0
    assert faults == {"offScreen": [], "tiny": [], "cut": []}


def test_a_comparison_opens_in_view(rigged, visit):
    page = visit(rigged[0], **PHONE)
    page.locator("#results").get_by_text("win vs loss").first.click()
    box = page.locator(".parting").bounding_box()
    assert page.locator("nav").bounding_box()["height"] < box["y"] < 800 - box["height"]
    assert page.evaluate(FAULTS)["cut"] == []
