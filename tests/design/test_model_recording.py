"""Real replies of a small model. They are served whatever the prompt says, so its wording is free to change."""

import json
from pathlib import Path

import pytest
from design.model_fixtures import write

from envrig import Harness
from envrig.certify import certify, find_witness
from envrig.design.brief import Aim
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

RECORDING = json.loads(Path(__file__).with_name("model_replies.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(row, marks=[pytest.mark.slow] * (row["fault"] in ("inert", "unsolved")))
        for row in RECORDING["replies"]
    ],
    ids=lambda row: row["task"],
)
def test_a_real_reply_is_read_and_judged_at_full_strength_as_recorded(row):
    with EnvPool([Source.of("house")]) as envs:
        reference = tuple(find_witness(Harness(env="house", task=row["task"]), envs))
        draft, _, brief = write([row["reply"]], task=row["task"], aim=Aim(row["aim"]), reference=reference)
        assert draft.unreadable is None
        check = certify(brief.harness(draft).model_copy(update={"dial": float(brief.aim is Aim.HARDER)}), envs)
    assert {fault.kind for fault in check.faults} == {row["fault"]} - {None}
