"""The search, in real Chromium."""

import pytest
from corridor import Corridor, Drafting, walker

import envrig
from envrig import Component, Draft

pytestmark = pytest.mark.slow
HIGHLIGHTED = """() => [...CSS.highlights.get("found")].map((found) => {
  const range = new Range();
  range.setStart(found.startContainer, found.startOffset);
  range.setEnd(found.endContainer, found.endOffset);
  const { top, bottom, left } = range.getBoundingClientRect();
  const isSeen = found.startContainer.parentNode.contains(document.elementFromPoint(left + 2, (top + bottom) / 2));
  return isSeen ? range.toString() : null;
}).filter(Boolean)"""
"""The highlighted texts that can be seen on the screen."""


@pytest.fixture(scope="module")
def drafted(tmp_path_factory):
    """A run with one refused draft and one harness."""
    out = tmp_path_factory.mktemp("drafted")
    refused = Draft([Component(stage={"actions": ["climb the chimney"]})], "no_retry")
    flaky = {"kit": "fail_first_try", "params": {"share": {"easy": 0, "hard": 0.5}}}
    kept = Draft([Component(contract=flaky)], "no_retry")
    options = {"designer": Drafting(refused, kept), "max_rollouts": 60, "out": out}
    assert envrig.rig(env=Corridor, agent=walker(1, retries=False), task="3-a", **options).harnesses
    return out


def search(page, text):
    """The titles of the groups of hits."""
    page.get_by_label("Search the report").fill(text)
    return [title.split()[0] for title in page.locator(".hits h4").all_text_contents()]


@pytest.mark.parametrize(
    "text",
    ["climb the chimney", "had no effect", "stage failed", "easy: 0", "kit: fail first try"],
    ids=["refused draft", "its fault", "the fault's kind", "folded file", "with underscores"],
)
def test_a_hit_in_a_harness_opens_its_card_at_the_highlighted_words(text, drafted, visit):
    page = visit(drafted)
    assert search(page, text) == ["Harnesses"]
    page.keyboard.press("Enter")
    assert text in [found.replace("_", " ") for found in page.evaluate(HIGHLIGHTED)]


def test_it_finds_components_evidence_and_audit_faults(rigged, stored, data_of, visit):
    page = visit(rigged[0])
    quoted = data_of(rigged[0])["diagnosis"]["findings"][0]["evidence"][0]["text"]
    assert search(page, quoted) == ["Weaknesses"]
    assert search(page, "ACTIONS are played") == ["Harnesses"]
    page = visit(stored / "duel")
    assert search(page, "none of its calls changes") == ["Audits"]
    page.keyboard.press("Enter")
    assert set(page.evaluate(HIGHLIGHTED)) == {"None of its calls changes"}


def test_a_mark_leads_to_its_step_and_the_list_goes_from_match_to_match(drafted, visit):
    page = visit(drafted)
    assert "Episodes" in search(page, "blocked")
    page.locator(".hits a", has_text="(episode").first.click()
    assert "blocked" in page.locator(".cited .tag").all_inner_texts()
    assert "blocked" in page.evaluate(HIGHLIGHTED)
    first = page.url
    page.locator('.list [aria-current="true"]').press("ArrowDown")
    assert page.url != first
    assert "blocked" in page.locator(".cited .tag").all_inner_texts()


def test_words_are_tried_apart_only_if_no_text_has_the_phrase(rigged, visit):
    page = visit(rigged[0])
    search(page, "room 1. sign")
    assert set(page.locator(".hits mark").all_inner_texts()) == {"Room 1. Sign"}
    assert search(page, "pit 9-b fall")[-1] == "Episodes"
    assert "Nothing has that phrase" in page.locator(".hits").inner_text()
    assert set(page.locator(".list button > div:first-child").all_inner_texts()) == {"9-b"}
    assert search(page, '"pit fall"') == search(page, "(.*[") == []
    assert page.locator(".hits").inner_text() == "Nothing in this page matches."


def test_slash_and_escape_keep_the_place(rigged, visit):
    page = visit(rigged[0], viewport={"width": 1280, "height": 600})
    page.locator("#harnesses summary").first.click()
    page.locator(".list button").nth(5).click()
    page.locator(".episode").evaluate("node => node.scrollTop = 30")

    def place():
        scrolled = page.locator(".episode").evaluate("node => [scrollY, node.scrollTop]")
        return page.url, scrolled, page.locator(".episode h3").inner_text(), page.locator(".card[open]").count()

    before = place()
    page.keyboard.press("/")
    page.keyboard.type("9-b")
    assert place() == before
    page.keyboard.press("Escape")
    assert place() == before
    assert page.locator(".list button").nth(5).evaluate("node => node === document.activeElement")
    search(page, "9-b pit")
    page.locator(".hits a", has_text="(episode").first.click()
    at_hit = place()
    page.keyboard.press("Escape")
    assert (place()[0], page.evaluate(HIGHLIGHTED)) == (at_hit[0], [])
    assert place()[1][0] == at_hit[1][0]
    assert "pit" in page.locator(".cited").inner_text()
