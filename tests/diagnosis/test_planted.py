import asyncio

import pytest

BOTH = ("loops", "refused_actions", "no_retry", "wandering", "skipped_prerequisite", "stops_early", "out_of_steps")
GAME = (*BOTH, "parting_point")
DESK = (*BOTH, "unchecked_finish", "wrong_arguments", "unwanted_action", "missing_action", "false_claim")
CASES = [*(("house", name) for name in GAME), *(("desk", name) for name in DESK)]


@pytest.fixture(scope="module")
def benches(planted):
    return {"house": planted.Bench("house", "held_out"), "desk": planted.Bench(planted.Desk, "held_out")}


@pytest.mark.parametrize(("env", "weakness"), CASES)
def test_a_planted_weakness_ranks_first(planted, benches, env, weakness):
    for firsts in asyncio.run(planted.firsts(benches[env], weakness, range(500, 510), (1, 8))):
        assert firsts[weakness] >= 9, firsts


@pytest.mark.parametrize("env", ["house", "desk"])
def test_a_sound_agent_gets_no_strong_finding(planted, benches, env):
    for shape in planted.SHAPES.values():
        assert asyncio.run(planted.firsts(benches[env], None, range(5), shape)) == ({None: 5}, {None: 5})


@pytest.mark.slow
@pytest.mark.parametrize("weakness", GAME)
def test_a_planted_weakness_ranks_first_over_alfworld_tasks(planted, alfworld_dir, weakness):
    bench = planted.Bench(f"alfworld:{alfworld_dir}", "valid_unseen")
    for firsts in asyncio.run(planted.firsts(bench, weakness, range(500, 510), (20, 1))):
        assert firsts[weakness] >= 9, firsts
