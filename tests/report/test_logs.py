"""The page of `diagnose --report`, in real Chromium."""

import json

import pytest
from scripted import Scripted

import envrig
from envrig import InputError
from envrig.cli import main

MARKUP = "</script><img id=injected src=x>"


def write_log(path, *outcomes, task="t"):
    """A conversation for each outcome, in which the agent looks three times."""
    turn = [{"role": "assistant", "content": "Action: look"}, {"role": "user", "content": MARKUP}]
    messages = [{"role": "user", "content": "First line.\nSecond line."}, *turn * 3]
    path.write_text("".join(json.dumps({"task": task, "messages": messages, **one}) + "\n" for one in outcomes))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 390])
def test_gpt_4os_losses_can_be_read_beside_its_wins(width, shared, visit, layout_faults, tmp_path):
    log = shared / "data/agent-logs/tau-bench-gpt-4o-airline.json.xz"
    result = envrig.diagnose(log, report=tmp_path / "report.html")
    page = visit(tmp_path, viewport={"width": width, "height": 800})
    assert page.locator(".answers b").all_inner_texts()[1] == "42% success"
    assert page.locator(".weakness > div > p").all_inner_texts() == [finding.summary for finding in result.findings]
    assert page.locator("#results td > a").all_inner_texts() == [f"task {number}" for number in range(50)]
    evidence = result.findings[1].evidence[0]
    page.locator(".weakness").nth(1).locator("li a").first.click()
    assert page.url.endswith(f"/{evidence.episode.removeprefix(log.name + ':')}&step={evidence.step}")
    assert evidence.text.partition(" -> ")[0][:40] in page.locator(".cited").inner_text()
    page.locator(".episode").get_by_text("Compare with a win").click()
    assert page.locator(".heads .tag").all_inner_texts() == ["won", "lost"]
    assert page.locator(".parting").count() == 1
    assert layout_faults(page) == {}


@pytest.mark.slow
def test_an_episode_without_an_outcome_is_neither_a_win_nor_an_error(visit, tmp_path, capsys):
    log = write_log(tmp_path / "log.jsonl", {}, task=f"{MARKUP} \ud800")
    assert main(["diagnose", str(log), "--report", str(tmp_path / "report.html")]) == 0
    assert f"Report: {tmp_path / 'report.html'}" in capsys.readouterr().out.replace("\n", "")
    page = visit(tmp_path, bypass_csp=True)
    assert page.locator(".answers b").all_inner_texts() == ["Unknown", "No rate"]
    assert "no outcome that envrig knows" in page.locator("header .notice").inner_text()
    assert "First line.\nSecond line." in page.locator(".goal").inner_text()
    assert (MARKUP in page.locator(".episode").inner_text(), page.locator("#injected").count()) == (True, 0)
    write_log(log, {}, {"success": True}, {"success": False}, {"error": "down"})
    envrig.diagnose(log, report=tmp_path / "report.html")
    page = visit(tmp_path)
    assert page.locator(".list .tag").all_inner_texts() == ["no outcome", "won", "lost", "error"]
    assert page.locator(".weakness").first.locator(".share .figure").all_inner_texts() == ["1 of 1 (100%)"] * 2


@pytest.mark.slow
def test_a_models_claim_is_called_untested(visit, tmp_path):
    cited = [{"episode": "E1", "step": 1, "quote": "look"}]
    claims = {"findings": [{"citations": cited, "summary": "It gives up.", "weakness": "stops_early"}]}
    with Scripted([json.dumps(claims)]) as server:
        log = write_log(tmp_path / "log.jsonl", {"success": False})
        envrig.diagnose(log, model=server.spec, report=tmp_path / "report.html")
    card = visit(tmp_path).locator(".weakness", has_text="It gives up.")
    assert card.locator(".support").inner_text() == "Read by the model, and not tested"


def test_a_wrong_name_or_a_run_is_refused(tmp_path):
    log = write_log(tmp_path / "log.jsonl", {})
    with pytest.raises(InputError, match=r"ends in \.html"):
        envrig.diagnose(log, report=log)
    run = envrig.evaluate(agent="idle", limit=1, out=tmp_path / "run").run
    with pytest.raises(InputError, match=r"is for logs\. `envrig report"):
        envrig.diagnose(run, report=tmp_path / "report.html")
