"""The page at a width of 390 pixels, in real Chromium."""

import pytest

pytestmark = pytest.mark.slow
PHONE = {"viewport": {"width": 390, "height": 800}}


@pytest.mark.parametrize("command", ["rig", "evolve", "duel"])
def test_nothing_is_cut_off_off_screen_or_too_small(command, rigged, stored, visit, layout_faults):
    assert layout_faults(visit(rigged[0] if command == "rig" else stored / command, **PHONE)) == {}


def test_a_comparison_opens_in_view(rigged, visit, layout_faults):
    page = visit(rigged[0], **PHONE)
    page.locator("#results").get_by_text("win vs loss").first.click()
    box = page.locator(".parting").bounding_box()
    assert page.locator("nav").bounding_box()["height"] < box["y"] < 800 - box["height"]
    assert "cut" not in layout_faults(page)
