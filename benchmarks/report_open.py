"""How much CPU time a report takes to write and to open in Chromium, for 10,000 episodes against 100.

python benchmarks/report_open.py
"""

import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

import envrig

TASKS = 100
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def seconds_to_open(browser: Browser, report: Path) -> float:
    """The CPU time of a new tab's main thread, up to the first frame after the page is laid out."""
    with browser.new_context() as context:
        page = context.new_page()
        devtools = context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(report.as_uri())
        page.evaluate(PAINTED)
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return float(next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        written = {}
        for episodes in (100, 10_000):
            envrig.evaluate(limit=TASKS, rollouts=episodes // TASKS, out=(out := Path(folder, str(episodes))))
            start = time.process_time()
            written[episodes] = envrig.write_report(out), time.process_time() - start
        with sync_playwright() as playwright:
            program = shutil.which("chromium")
            browser = playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
            opened = []
            for episodes, (report, seconds) in written.items():
                opened.append(median(seconds_to_open(browser, report) for _ in range(5)))
                size = report.stat().st_size / 1e6
                print(f"{episodes:6} episodes: {size:.1f} MB, written in {seconds:.2f} s, opens in {opened[-1]:.2f} s")
    print(f"100 times the episodes take {opened[1] / opened[0]:.1f} times as long to open")


if __name__ == "__main__":
    main()
