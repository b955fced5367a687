import json
import subprocess
import sys
from pathlib import Path

import pytest
from own.workshop import never_tests

import envrig
from envrig import InputError

HERE = Path(__file__).parent
slow = pytest.mark.slow
APART = (HERE / "workshop.py").read_text() + "\nclass Apart(Workshop):\n    runs_in = 'process'\n"


def evaluate(name, trouble, **options):
    env = f"py:{HERE / 'troubled.py'}:{name}"
    return envrig.evaluate(env=env, options={"trouble": trouble}, agent=never_tests, limit=3, concurrency=1, **options)


@pytest.mark.parametrize(
    ("name", "trouble", "message"),
    [
        ("Troubled", "hangs", "step() gave no answer in 2 s"),
        ("Troubled", "raises", 'raise KeyError("no such row")'),
        ("Troubled", "exits", "sys.exit(4)"),
        pytest.param("Apart", "hangs", "step() gave no answer in 2 s", marks=slow),
        pytest.param("Apart", "raises", 'raise KeyError("no such row")', marks=slow),
        pytest.param("Apart", "exits", "exit code 4", marks=slow),
        pytest.param("Apart", "dies", "step() ended its process, with exit code 9", marks=slow),
    ],
)
def test_an_environment_that_breaks_costs_one_episode_and_the_rest_are_played(name, trouble, message):
    result = evaluate(name, trouble, timeout=2 if trouble == "hangs" else 60)
    assert (result.episodes, result.errors, result.success_rate) == (2, 1, 1)
    assert message in result.error_messages[0]


@pytest.mark.parametrize("name", ["Troubled", pytest.param("Apart", marks=slow)])
def test_an_environment_that_cannot_be_made_is_bad_input(name):
    with pytest.raises(InputError, match="no database"):
        evaluate(name, "unmade")


def test_a_process_reports_its_tokens_and_prints_nothing_among_the_results(capfd):
    (row,) = evaluate("Apart", None).spending
    assert (row.role, row.calls, row.input_tokens) == ("environment", 9, 45)
    out, err = capfd.readouterr()
    assert (out, err.count("noise")) == ("", 9)


@slow
def test_a_script_with_no_main_guard_rigs_its_own_class_in_a_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"{APART}\nimport envrig\nprint('start')\n"
        "print(envrig.rig(env=Apart, agent=never_tests, limit=1, concurrency=1).tasks[0].outcome)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (done.stdout, done.stderr) == ("start\nrigged\n", "")


@slow
def test_a_notebook_calls_the_library_with_and_without_await(tmp_path, monkeypatch):
    pytest.importorskip("ipykernel")
    for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    kernel, client = pytest.importorskip("jupyter_client.manager").start_new_kernel(cwd=str(tmp_path))

    def cell(code):
        printed = []
        reply = client.execute_interactive(code, output_hook=lambda m: printed.append(m["content"]), timeout=300)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(part["text"] for part in printed if part.get("name") == "stdout")

    try:
        cell(f"{APART}\nimport envrig, json, time\nasync def stuck(session):\n    time.sleep(1000)")
        rigged = cell("r = envrig.rig(env=Workshop, agent=never_tests, limit=1); print(r.tasks[0].outcome)")
        apart = cell("print((await envrig.evaluate_async(env=Apart, agent=never_tests, limit=1)).success_rate)")
        hung = cell("print((await envrig.evaluate_async(env=Workshop, agent=stuck, limit=1, timeout=0.5)).errors)")
        agent = "async def a(session): {}\nprint(envrig.rig(env=Workshop, agent=a, limit=1, max_rollouts=1).agent)"
        assert cell(agent.format("pass")) != cell(agent.format("return"))
        checked = cell("print(json.dumps(envrig.check(r.harnesses[0], env=Workshop).ok))")
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert (rigged, apart, hung, json.loads(checked)) == ("rigged\n", "1.0\n", "1\n", True)
