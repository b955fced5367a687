"""The manual's links and examples. Pages on one feature have theirs run beside that feature's tests."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from docs_examples import ROOT, blocks, commands

import envrig
from envrig import Env, Observation, Tool, Verdict
from envrig.cli import main
from envrig.cli.parser import make_parser

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]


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
    for page in PAGES:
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
    page = runpy.run_path(str(ROOT / "docs/write_reference.py"))["page"]()
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == page, "run python docs/write_reference.py"


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
@pytest.mark.parametrize("page", ["docs/contracts.md", "docs/harnesses.md"])
def test_the_harness_file_shown_is_certified(page):
    Path("shown.yaml").write_text(blocks(page, "yaml")[0], encoding="utf-8")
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

    exec(blocks("docs/harnesses.md", "python")[-1], names := {"Tickets": Tickets})
    assert "Closed T1." in names["env"].reset("monday", 0).text


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("docs/concepts.md", "runs/mug/harnesses/wash-mug-table-large.yaml"),
        ("docs/report.md", "runs/look/report.html"),
    ],
)
def test_the_commands_of_a_walk_through_run(page, written):
    assert {main(arguments) for arguments in commands(page)} == {0}
    assert Path(written).is_file()


@pytest.mark.slow
def test_the_support_desk_is_rigged_as_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/support_desk", tmp_path / "desk"))
    rig, evaluate = commands("docs/your-environment.md")[-2:]
    assert (main([*rig, "--limit", "2"]), main(evaluate)) == (0, 0)


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
def test_the_loop_of_the_curriculum_page_runs():
    exec(blocks("docs/curriculum.md", "python")[0], {})
    assert not list(Path().iterdir()), "without `out`, a curriculum leaves no files"


@pytest.mark.slow
@pytest.mark.usefixtures("elsewhere")
def test_the_python_of_the_runs_page_runs(capsys):
    exec(blocks("docs/runs.md", "python")[0], {})
    assert 0.2 < float(capsys.readouterr().out) < 0.8
