import pytest
from refunds import Refunds

import envrig


@pytest.mark.slow
def test_the_chart_of_templates_puts_the_worst_first_and_says_which_were_not_tested(visit, tmp_path):
    async def never_retries(session):
        for action in (await session.privileged.solution())[1:]:
            await session.step(action)

    given = ["stock:noise", "stock:cut_off", "stock:timeout"]
    envrig.evaluate(env=Refunds, agent=never_retries, harness=given, out=tmp_path)
    page = visit(tmp_path)
    assert page.locator("#templates tbody td:first-child > b").all_inner_texts() == ["timeout", "noise", "cut_off"]
    assert page.locator("#templates tbody svg").first.get_attribute("aria-label") == "without 100%, timeout 0%"
    assert "Not tested" in page.locator("#templates tbody tr").last.inner_text()
    assert "not finished" not in page.locator("header").inner_text()
    page.locator("#templates").get_by_text("win vs loss").click()
    won, lost = page.locator(".parting .side").all_inner_texts()
    assert ("blocked" in won, "blocked" in lost) == (False, True)
