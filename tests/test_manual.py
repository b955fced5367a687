"""The manual's links and examples. Pages on one feature have theirs run beside that feature's tests."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from docs_examples import ROOT, blocks, commands, text_of

import envrig
from envrig import Env, Observation, Tool, Verdict
from envrig.cli import main
from envrig.cli.parser import make_parser

PAGES = ["README.md", *sorted(page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md"))]


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prose(path):
    return re.sub(r"^ *```.*?^ *```$", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s#]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", prose(ROOT / page)))


def anchors(path):
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"\n#+ (.*)", prose(path))]


def test_every_link_leads_somewhere():
    for page in [*PAGES, "CONTRIBUTING.md"]:
        for file, anchor in links(page):
            target = (ROOT / page).parent / file if file else ROOT / page
            assert target.exists(), (page, file)
            assert not anchor or anchor in anchors(target), (page, file, anchor)


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links("README.md")}


def test_every_command_shown_has_options_that_exist():
    parser, shown = make_parser(), [arguments for page in PAGES for arguments in commands(page)]
    for arguments in shown:
        parser.parse_args(arguments[: next((i for i, word in enumerate(arguments) if word in "&|>"), None)])
    assert len(shown) > 30


def test_the_reference_is_what_its_script_writes():
    pages = runpy.run_path(str(ROOT / "docs/write_reference.py"))["pages"]()
    kept = {name: text_of(f"docs/reference/{name}") for name in pages}
    assert kept == pages, "run python docs/write_reference.py"


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
def test_the_readme_shows_a_real_weakness_with_its_harness_and_effect():
    readme = " ".join(text_of("README.md").split())
    result = envrig.rig(task=re.search(r"On `([\w-]+)`, it finds", readme)[1], out="run")
    assert envrig.diagnose("run").findings[0].summary == blocks("README.md", "text")[0].strip()
    (harness,) = result.harnesses
    for shown, real in zip(yaml.safe_load(blocks("README.md", "yaml")[0]), harness.components, strict=True):
        params, real_params = shown["contract"]["params"], dict(real.contract.params)
        assert set(params.pop("keep", ())) - {"..."} <= set(real_params.pop("keep", ()))
        assert (shown["contract"]["kit"], params) == (real.contract.kit, real_params)
    before, after = harness.measured.before, harness.measured.after
    assert f"**{before.rate:.0%}** ({before.rollouts} episodes) to **{after.rate:.0%}** ({after.rollouts} " in readme
    blind = envrig.evaluate(harness="run", agent="random", rollouts=200)
    assert f"{blind.success_rate:.0%} for random play" in readme


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
def test_the_tutorial_goes_from_logs_to_a_gate_that_only_the_fixed_agent_passes():
    diagnose, shop, *steps, gate = blocks("docs/tutorial.md", "python")
    shutil.copy(ROOT / "examples/refund_logs.jsonl", ".")
    Path("shop.py").write_text(shop, encoding="utf-8")
    Path("steps.py").write_text("".join([diagnose, *steps]), encoding="utf-8")
    done = subprocess.run([sys.executable, "steps.py"], capture_output=True, text=True)
    assert done.stdout.split() == "".join(blocks("docs/tutorial.md", "text")).split(), done.stderr
    for agent, outcome in ("new_agent", "1 passed"), ("old_agent", ">= 0.95"):
        Path(file := f"test_{agent}.py").write_text(gate.replace("new_agent", agent), encoding="utf-8")
        done = subprocess.run([sys.executable, "-m", "pytest", "-q", file], capture_output=True, text=True)
        assert (done.returncode == 0, outcome in done.stdout) == (agent == "new_agent", True), done.stdout


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
@pytest.mark.parametrize("text", blocks("docs/guides/harnesses.md", "yaml"), ids=["kit", "code"])
def test_the_harness_file_shown_is_certified(text):
    Path("shown.yaml").write_text(text, encoding="utf-8")
    assert envrig.check("shown.yaml").faults == ()


def test_the_components_shown_stack():
    class Tickets(Env):
        tools = (Tool("close", "Close a ticket.", {"type": "object", "properties": {"id": {"type": "string"}}}),)

        def tasks(self, split):
            return ["monday", "tuesday"]

        def reset(self, task, seed):
            return Observation(task, goal="Close the tickets.")

        def step(self, action):
            return Observation(f"Closed {action.args['id']}.")

        def evaluate(self):
            return Verdict(False, 0)

    exec(blocks("docs/guides/harnesses.md", "python")[-1], names := {"Tickets": Tickets})
    assert "Closed T1." in names["env"].reset("monday", 0).text


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("docs/index.md", "runs/mug/harnesses/wash-mug-table-large.yaml"),
        ("docs/guides/report.md", "runs/look/report.html"),
    ],
)
def test_the_commands_of_a_walk_through_run(page, written):
    assert {main(arguments) for arguments in commands(page)} == {0}
    assert Path(written).is_file()


@pytest.mark.slow
def test_the_support_desk_is_rigged_as_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/support_desk", tmp_path / "desk"))
    rig, evaluate = commands("docs/extending/environment.md#A larger example")
    assert (main([*rig, "--limit", "2"]), main(evaluate)) == (0, 0)


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
def test_harnesses_are_rigged_for_training_and_trained_on(capsys):
    assert list(map(main, commands("docs/guides/train.md#Fixed harnesses"))) == [0, 0]
    assert "harnessed - original" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
def test_the_loop_of_the_training_page_runs():
    exec(blocks("docs/guides/train.md", "python")[0], {})
    assert not list(Path().iterdir()), "without `out`, a curriculum leaves no files"


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
def test_the_python_of_the_runs_page_runs(capsys):
    exec(blocks("docs/guides/runs.md", "python")[0], {})
    assert 0.2 < float(capsys.readouterr().out) < 0.8
