import shutil

import pytest

import envrig

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_of_two_runs_gives_the_verdict_and_fits_the_screen(visit, layout_faults, tmp_path, width):
    a = envrig.evaluate(agent="idle", limit=5, rollouts=5, out=tmp_path / "a").run
    b = envrig.evaluate(agent="reference", limit=6, rollouts=5, out=tmp_path / "b").run
    result = envrig.compare(shutil.move(a, tmp_path / "<img src=x>"), b, report=tmp_path / "report.html")
    page = visit(tmp_path, viewport={"width": width, "height": 800})
    assert page.locator(".answers b").all_inner_texts()[:2] == ["B is better", "5 better, 0 worse"]
    assert "1 unpaired" in page.locator(".notice").inner_text()
    assert "<img src=x>" in page.locator("header").inner_text()
    assert layout_faults(page) == {}
    page.get_by_label("Search the tasks").fill(result.tasks[0].task)
    assert page.locator(".pairs tbody tr").count() == 1
