import runpy
import sys
from pathlib import Path

import pytest

pytest.importorskip("trl.trainer", reason="needs the trl extra; .ci/trl runs these tests")

EXAMPLE = Path(__file__).parents[2] / "examples/trl_grpo.py"


@pytest.mark.slow
def test_the_example_runs_on_a_tiny_model_with_qwen3s_template(tiny_model, tokenizer_for, tmp_path, monkeypatch):
    tiny_model().save_pretrained(tmp_path / "model")
    tokenizer_for("qwen3").save_pretrained(tmp_path / "model")
    options = "--model model --limit 2 --steps 1 --tokens 4 --out out"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), *options.split()])
    trainer = runpy.run_path(str(EXAMPLE))["trainer"]
    assert trainer.state.global_step == 1
    assert trainer.state.log_history[-1]["eval_envrig/errors"] == 0
    assert list(tmp_path.glob("out/envrig/*/run.sqlite"))
    assert (tmp_path / "out/model.safetensors").is_file()
