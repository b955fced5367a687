"""The address, Back and Reload, in real Chromium."""

import pytest

pytestmark = pytest.mark.slow
SCREEN = {"viewport": {"width": 1280, "height": 600}}
PLACE = """() => ({
  scroll: scrollY,
  pane: document.querySelector(".episode").scrollTop,
  episode: document.querySelector(".episode h3 a").hash,
  step: document.querySelector(".cited")?.dataset.step,
  open: [...document.querySelectorAll("details[open] > summary")].map((node) => node.textContent),
  filters: [...document.querySelectorAll("select, input")].map((node) => node.value),
})"""


def fragment(page):
    return "#" + page.url.partition("#")[2]


def test_the_address_follows_the_list_and_the_keys_and_opens_the_same_step(rigged, visit):
    page = visit(rigged[0])
    page.get_by_label("Result", exact=True).select_option("lost")
    assert set(page.locator(".list .tag:first-child").all_inner_texts()) == {"lost"}
    page.locator(".list button").nth(2).press("Enter")
    third = fragment(page)
    page.keyboard.press("ArrowDown")
    assert page.locator('.list [aria-current="true"]').evaluate("n => n === document.activeElement")
    assert page.locator(".list button").nth(3).get_attribute("aria-current") == "true"
    assert third != fragment(page) == page.evaluate(PLACE)["episode"]
    page.locator('[data-step="1"] .number').click()
    copy = visit(rigged[0], fragment(page)).evaluate(PLACE)
    assert (copy["episode"], copy["step"]) == (page.evaluate(PLACE)["episode"], "1")


def test_the_link_to_the_section_becomes_that_of_the_open_episode(rigged, visit):
    page = visit(rigged[0])
    page.locator(".list button").nth(4).click()
    episode = fragment(page)
    for section in ("Cost", "Episodes"):
        page.locator("nav").get_by_text(section).click()
    assert fragment(page) == episode


@pytest.mark.parametrize("start", ["", "#harnesses"])
def test_back_forward_and_reload_keep_the_place(start, rigged, visit):
    page = visit(rigged[0], start, **SCREEN)
    page.get_by_label("Filter the tasks").fill("9-")
    page.locator("#harnesses details.card > summary").first.click()
    page.get_by_text("As code").first.click()
    watch = page.get_by_text("Watch it act")
    watch.evaluate("node => node.scrollIntoView({block: 'center'})")
    at_card = page.evaluate(PLACE)
    page.reload()
    assert page.evaluate(PLACE) == at_card
    watch.click()
    page.locator(".episode").evaluate("node => node.scrollTop = 40")
    at_episode = page.evaluate(PLACE)
    assert (at_episode["pane"], len(at_episode["open"])) == (40, 2)
    assert at_episode["episode"] != at_card["episode"]
    page.reload()
    assert page.evaluate(PLACE) == at_episode
    page.go_back()
    assert page.evaluate(PLACE) == at_card
    page.go_forward()
    assert page.evaluate(PLACE) == at_episode


def test_a_link_to_what_is_missing_says_so_and_opens_nothing_else(rigged, data_of, visit):
    page = visit(rigged[0], "#episode=0123/eval/9&step=2")
    assert "“0123/eval/9”, which is not in this page" in page.get_by_role("alert").inner_text()
    assert page.locator(".episode").inner_text() == "No episode is open."
    page.locator(".list button").first.click()
    assert page.get_by_role("alert").count() == 0
    episode = data_of(rigged[0])["episodes"][0]["id"]
    for rest, said in (("step=99", "step “99”, which this episode does not have"), ("versus=x", "the episode “x”")):
        assert said in visit(rigged[0], f"#episode={episode}&{rest}").get_by_role("alert").inner_text()
